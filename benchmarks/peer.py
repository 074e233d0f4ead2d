"""evaluatorq, in an environment of its own: it is only ever run, to compare with."""

import argparse
import subprocess
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

# With openai 3, evaluatorq raises on any step that has token usage.
PACKAGES = ("evaluatorq==1.82.0", "openai==2.30.0", "apache-beam==2.79.0", "orjson")


def add_peer_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peer-python", type=Path, help=f"a Python with {', '.join(PACKAGES)} (default: install them)")


@contextmanager
def peer_python(options: argparse.Namespace) -> Iterator[Path]:
    if options.peer_python:
        yield options.peer_python
        return
    with TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "bin", "python")
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        yield python
