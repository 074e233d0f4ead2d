from typing import NamedTuple

import pytest

from spanloom_beam.cli import main
from spanloom_beam.pull import client
from tests.pull.orq_server import KEY, OrqServer


class Result(NamedTuple):
    code: int
    text: str
    """Standard output, then standard error."""


@pytest.fixture
def orq(monkeypatch):
    """An empty server. A pull that names no host goes to it too."""
    with OrqServer() as server:
        monkeypatch.setenv("ORQ_API_KEY", KEY)
        monkeypatch.setenv("ORQ_SERVER", server.url)
        yield server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dump"


@pytest.fixture
def pull(orq, out, capsys, monkeypatch):
    """Runs the command in this process, with short waits between attempts."""
    monkeypatch.setattr(client, "_backoff", lambda failures: 0.001)
    monkeypatch.setattr("logging.root.handlers", [])

    def run(*flags, date="2026-12-01"):
        code = main(["pull", "--date", date, "--out", str(out), "--host", orq.url, "--rate", "inf", *map(str, flags)])
        return Result(code, "".join(capsys.readouterr()))

    return run
