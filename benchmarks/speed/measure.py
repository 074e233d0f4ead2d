"""A command's wall time, and the peak memory of all its processes together."""

import subprocess
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def _resident(process: psutil.Process) -> int:
    """Pages that forked workers share are counted once for each, so this errs on the high side."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total


def measure(*command: object, repeats: int = 1) -> Cost:
    """The quickest of some runs. Exit code 3, a failed gate, is not a failure here."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as log:
            began, peak = time.perf_counter(), 0
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
            watched, due = psutil.Process(process.pid), began
            while process.poll() is None:
                if time.perf_counter() > due:
                    peak, due = max(peak, _resident(watched)), due + 0.2
                time.sleep(0.005)
            costs.append(Cost(time.perf_counter() - began, peak / 1e6))
            if process.returncode not in (0, 3):
                log.seek(0)
                raise SystemExit(f"{command} exited with {process.returncode}:\n{log.read()[-2000:].decode()}")
    return min(costs)
