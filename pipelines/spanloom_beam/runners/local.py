"""What the steps of a run on this machine share: worker processes and progress bars. Importing it loads no Beam."""

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from spanloom_beam.config import Config
from spanloom_beam.monitoring.progress import ProgressBars, progress_bars
from spanloom_beam.read.ranges import FileRange, json_bytes
from spanloom_beam.runners.pool import WorkerPool

_BYTES_PER_WORKER = 16 << 20
_NOT_NEEDED = ("apache_beam.io.gcp.bigquery", "bson", "dill", "pandas", "pyarrow", "pymongo")


@dataclass
class LocalResources:
    """On a cluster, and in a pipeline that a user made, the steps get an empty one."""

    pool: WorkerPool | None = None
    bars: ProgressBars | None = None
    scratch: str | None = None
    """The run's scratch folder, for a step that is not given one."""


class SharedPool:
    """One pool for several runs in turn. It is forked for the first of them, before that one imports Beam."""

    def __init__(self) -> None:
        self._pool: WorkerPool | None = None

    @contextmanager
    def lent(self, config: Config) -> Iterator[WorkerPool | None]:
        if self._pool is None and (size := config.workers or _available_cores()) > 1:
            self._pool = WorkerPool(size)
        try:
            yield self._pool
        finally:
            if self._pool and not self._pool.is_ready():  # The next run forks a new one.
                self.close()

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None


@contextmanager
def local_resources(
    config: Config, files: list[FileRange], shared: SharedPool | None = None
) -> Iterator[LocalResources]:
    """Enter it before Beam is imported, as the workers are forked here."""
    local = LocalResources()
    # Once glibc has freed a block this large, it keeps smaller ones for reuse, and their pages need not fault again.
    bytes(8 << 20)
    with ExitStack() as held:
        if config.runner == "direct":
            pool = held.enter_context(shared.lent(config)) if shared else None
            if (workers := worker_count(config, files) or 1) > 1:
                local.pool = pool or held.enter_context(closing(WorkerPool(workers)))
            local.bars = held.enter_context(progress_bars(sum(part.size for part in files)))
        del files  # The list can be long, and this frame lives as long as the run.
        yield local


def import_beam_leanly() -> None:
    """Import Beam as if the optional packages behind its connectors were not installed, which halves the time.

    Those connectors then do not work in this process, so it is only for the command.
    """
    if "apache_beam" in sys.modules:
        return
    gc.disable()  # A collection would find nothing, and would copy every page that is shared with the workers.
    hidden = [name for name in _NOT_NEEDED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail.
    try:
        import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()


def worker_count(config: Config, files: list[FileRange]) -> int | None:
    """None leaves the number to a cluster's runner."""
    if config.workers or config.runner != "direct":
        return config.workers
    return max(min(_available_cores(), sum(map(json_bytes, files)) // _BYTES_PER_WORKER), 1)


def _available_cores() -> int:
    """The cores this process may use, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
