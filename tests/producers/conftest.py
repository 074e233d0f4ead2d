from pathlib import Path

import pytest

from tests.producers.scoring import capture_of, read_archive

HERE = Path(__file__).parent


@pytest.fixture(scope="package")
def files():
    """The files of each capture, by its name."""
    lab = {f"lab/{name}": own for name, own in read_archive(HERE / "lab.tar.xz").items()}
    return read_archive(HERE / "captures.tar.xz") | lab


@pytest.fixture(scope="package")
def captures(files):
    """Those in OTLP/JSON. The others are the same spans in other encodings."""
    return {name: capture_of(own) for name, own in files.items() if not name.startswith("encoding-")}
