"""Starting and stopping the servers that these tests use, and running the command against them."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from tests.job import dumps

TOTALS = ("counts", "rows", "losses", "rejected", "excluded", "training", "splits")


def installed(name):
    """The path of something that `.ci/services` installs and names in the environment."""
    return os.environ.get(name) or pytest.skip(f"{name} is not set; run .ci/services")


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def wait_for(find, *, seconds=120, retrying=OSError):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(retrying):
            if found := find():
                return found
        time.sleep(0.1)
    raise TimeoutError(f"{find} found nothing in {seconds} s")


@contextmanager
def running(command, log, **options):
    """A process in a group of its own, so that its children end with it."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def events(log):
    """The command's log lines, by message."""
    lines = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    return {event["message"]: event for event in lines}


def assert_same_run(out, reference, *, but=()):
    """The same totals, and in each folder the same lines, byte for byte."""
    found, expected = (json.loads((folder / "manifest.json").read_bytes()) for folder in (out, reference))
    assert [found.get(name) for name in TOTALS] == [expected.get(name) for name in TOTALS]
    assert dumps.files_in(out) == dumps.listed(found)
    assert expected["counts"]["traces_converted"]
    for folder in {entry["path"].rpartition("/")[0] for entry in expected["files"] + found["files"]} - set(but):
        assert dumps.lines(out, folder) == dumps.lines(reference, folder), folder


def upload(bucket, folder, url):
    for name in dumps.files_in(folder):
        bucket.store.write(f"{url}/{name}", (folder / name).read_bytes())
    return url


def download(bucket, url, folder):
    for file in bucket.store.walk(url):
        dumps.write(folder / file.path.removeprefix(f"{url}/"), bucket.store.read(file.path))
    return folder
