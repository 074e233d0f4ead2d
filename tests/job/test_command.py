"""The command as cron and a terminal see it: exit codes, logs, signals, workers and sockets."""

import argparse
import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest

from spanloom_beam.cli import COMMANDS
from tests.job import dumps
from tests.job.dumps import command, conversations, jsonl, said, spanloom, trace, traces, write

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "spanloom_beam", "convert", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--overwrite" in result.stdout
    assert not any(name in result.stderr for name in ("apache_beam", "pydantic"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help(name):
    parser = argparse.ArgumentParser()
    COMMANDS[name].add_arguments(parser)
    assert [action.dest for action in parser._actions if len((action.help or "").split()) < 3] == []
    assert parser.format_help()


def test_a_night_its_summary_its_logs_and_its_replay(tmp_path):
    cut = dumps.call("cut", 1, '[{"role": "user", "content": "SECRET', "SECRET")
    source, out = write(tmp_path / "a.jsonl", [*traces(3), cut, *trace("big", turns=20)]), tmp_path / "out"
    config = write(tmp_path / "c.toml", b"[limits]\ntrace_mb = 0.01")
    result = spanloom("convert", source, "--out", out, "--config", config, "--to", "chat,atif")
    assert result.returncode == 3
    assert result.stdout.splitlines()[0].split() == ["Content", "lost:", "input_cut", "1"]
    assert "gates.max_rejected_traces" in result.stdout
    assert [json.loads(line)["message"] for line in result.stderr.splitlines()] == [
        "started",
        "published",
        "gate failed",
    ]
    assert "SECRET" not in result.stdout + result.stderr
    assert spanloom("convert", source, "--out", out).returncode == 2
    assert spanloom("convert", source, "--out", tmp_path / "again", "--rejected-in", out).returncode == 0
    assert conversations(tmp_path / "again") == {"big": said("big", 20)}


@pytest.mark.parametrize(
    "arguments", [["--to", "csv"], ["--since", "soon"], ["--out", "{date}"], ["--runner", "spark"]]
)
def test_a_wrong_call_exits_with_2(tmp_path, arguments):
    result = spanloom("convert", write(tmp_path / "a.jsonl", trace("t")), "--out", "out", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n"), dumps.files_in(tmp_path)) == (2, 1, ["a.jsonl"])


def test_workers_give_the_same_rows_and_nothing_opens_a_socket(tmp_path):
    source = write(tmp_path / "a.jsonl", traces(2500, turns=1))
    dumps.convert(source, tmp_path / "one")
    guarded = (
        "import os, sys, grpc; from spanloom_beam.cli import run;"
        "grpc.server = grpc.insecure_channel = grpc.secure_channel = None;"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and os._exit(99)); run()"
    )
    arguments = [sys.executable, "-c", guarded, "convert", source, "--out", tmp_path / "two", "--workers", "3"]
    assert subprocess.run(arguments, capture_output=True, check=False, timeout=120).returncode == 0
    assert dumps.lines(tmp_path / "two") == dumps.lines(tmp_path / "one")


@pytest.fixture
def stalled(tmp_path):
    """A job with two workers, one of which is waiting for the rest of its input."""
    os.mkfifo(tmp_path / "pipe")
    arguments = command("convert", tmp_path / "pipe", "--out", tmp_path / "out", "--workers", "2")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as job:
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            pipe.write(jsonl(trace("t")))
            job.workers = list(map(int, Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()))
            yield job
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


def wait_for_exit(pids):
    def alive(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"

    for _ in range(600):
        if not any(map(alive, pids)):
            return True
        time.sleep(0.05)
    return False


@on_linux
@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_stops_the_job_and_cleans_up(stalled, tmp_path, send, number):
    send(stalled.pid, number)
    assert stalled.wait(60) == 1
    assert json.loads(stalled.stderr.readlines()[-1])["cause"] == f"stopped by {number.name}"
    assert wait_for_exit(stalled.workers) and not (tmp_path / "out").exists()


@on_linux
def test_a_dead_worker_fails_the_job(stalled, tmp_path):
    os.kill(stalled.workers[0], signal.SIGKILL)
    assert stalled.wait(60) == 1
    assert "a worker process died" in stalled.stderr.read() and not (tmp_path / "out").exists()


KILLED_WHILE_SENDING = """
import os, pickle, signal
from spanloom_beam.cli import run
from spanloom_beam.runners import pool

def send_half(connection, value):
    data = pickle.dumps(value)
    if len(data) > %d:
        connection.sendall(data[: len(data) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    connection.sendall(data)

pool._send = send_half
run()
"""


@pytest.mark.parametrize("larger_than", [200, 50_000], ids=["reading", "converting"])
def test_a_worker_killed_while_it_sends_a_result_fails_the_job(tmp_path, larger_than):
    source = write(tmp_path / "a.jsonl", traces(200))
    arguments = ["-c", KILLED_WHILE_SENDING % larger_than, "convert", source, "--out", tmp_path / "out", "--workers=2"]
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, timeout=60)
    assert result.returncode == 1
    assert "a worker process died" in result.stderr and not (tmp_path / "out").exists()


@on_linux
def test_nothing_listens_and_workers_do_not_outlive_a_killed_job(stalled):
    assert len(stalled.workers) == 2
    tables = "".join(
        Path(f"/proc/net/{name}").read_text() for name in ("tcp", "tcp6") if os.path.exists(f"/proc/net/{name}")
    )
    network = {f"socket:[{line.split()[9]}]" for line in tables.splitlines()}
    held = {os.readlink(path) for pid in (stalled.pid, *stalled.workers) for path in Path(f"/proc/{pid}/fd").iterdir()}
    assert not held & network
    stalled.kill()
    assert wait_for_exit(stalled.workers)


def test_the_command_leaves_out_the_packages_of_beams_connectors(tmp_path):
    code = "import sys; from spanloom_beam.cli import main; print(main(), {'pandas', 'pymongo'} & set(sys.modules))"
    arguments = ["-c", code, "convert", write(tmp_path / "a.jsonl", trace("t")), "--out", tmp_path / "out"]
    result = subprocess.run([sys.executable, *arguments, "--to=parquet"], capture_output=True, text=True, check=True)
    assert result.stdout.endswith("0 set()\n")


def test_calibrate_says_nothing_of_beams_connectors(tmp_path):
    said = spanloom("calibrate", write(tmp_path / "a.jsonl", trace("t"))).stderr.splitlines()
    assert said and all(line.startswith("spanloom calibrate: ") for line in said)


def test_a_redirected_error_has_no_colours():
    result = spanloom("convert", "--to", env=os.environ | {"FORCE_COLOR": "1"})
    assert (result.returncode, "usage:" in result.stderr, "\x1b" in result.stderr) == (2, True, False)


def test_a_terminal_gets_progress_bars_and_no_json(tmp_path):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    arguments = command("convert", write(tmp_path / "a.jsonl", trace("t")), "--out", tmp_path / "out")
    subprocess.run(arguments, stderr=terminal, stdout=subprocess.DEVNULL, check=True, timeout=120)
    os.close(terminal)
    shown = ""
    with suppress(OSError):  # To the end, which comes only when any process that the command started has gone too.
        while piece := os.read(screen, 1 << 16):
            shown += piece.decode(errors="replace")
    assert ("reading" in shown, "converting" in shown, "{" in shown) == (True, True, False)
