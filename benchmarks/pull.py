"""CPU time and peak memory of `spanloom pull`, against the tests' stand-in for Orq on loopback."""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.speed.dumps import write_dump
from tests.pull.orq_server import KEY, OrqServer


def timed_pull(host: str, day: str, out: Path) -> tuple[float, float]:
    """CPU seconds and megabytes. The server's own work is not counted."""
    flags = ["--date", day, "--out", str(out), "--host", host, "--rate", "inf"]
    before, peak = os.times(), 0
    command = [sys.executable, "-m", "spanloom_beam", "pull", *flags]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, env=os.environ | {"ORQ_API_KEY": KEY}, **quiet) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"the pull exited with {process.returncode}")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pull", description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[1000, 10_000], help="the sizes of day to pull")
    parser.add_argument("--mix", default="nightly", help="nightly, small or long traces")
    options = parser.parse_args()
    print("| Traces | Spans | Pull | Requests | CPU s | CPU ms a span | Peak MB |\n|---|---|---|---|---|---|---|")
    for traces in options.traces:
        with TemporaryDirectory() as scratch:
            (source := Path(scratch, "spans")).mkdir()
            write_dump(source, options.mix, traces, 1)
            spans = [json.loads(line) for path in source.iterdir() for line in path.read_bytes().splitlines()]
            day = min(span["started_at"] for span in spans)[:10]
            with OrqServer(spans) as server:
                for which in ("first", "unchanged"):
                    server.calls.clear()
                    seconds, megabytes = timed_pull(server.url, day, Path(scratch, "dump"))
                    cells = [traces, len(spans), which, server.calls.total(), f"{seconds:.1f}"]
                    cells += [f"{1000 * seconds / len(spans):.2f}", f"{megabytes:.0f}"]
                    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
