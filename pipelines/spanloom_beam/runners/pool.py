"""More cores for the direct runner.

Beam's own multi-process mode listens on every interface, hangs when a worker dies, and imports Beam in each worker.
Instead the pipeline runs in one process, and its two heavy steps hand their work to forked processes over pipes.
"""

import gc
import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from spanloom_beam.errors import RunFailed

T = TypeVar("T")

_executor: ProcessPoolExecutor | None = None
_depth = 0
_early: deque[tuple[tuple[Any, ...], Future[list[Any]]]] = deque()


def available_cores() -> int:
    """The cores this process may use, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def collect_rarely() -> None:
    """Conversion makes millions of short-lived objects and few cycles, so frequent collection is only a cost."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    collect_rarely()
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def local_workers(count: int) -> Iterator[None]:
    """Enter it before Beam is imported or a thread started: the workers are forked here, and stay small."""
    global _executor, _depth
    if count < 2:
        yield
        return
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker)
    try:
        executor.submit(int).result()
        _executor, _depth = executor, 4 * count
        yield
    finally:
        _executor = None
        _early.clear()
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        executor.shutdown(wait=False, cancel_futures=True)


def _run(work: Callable[..., Iterable[T]], *arguments: Any) -> list[T]:
    return list(work(*arguments))


def start_early(work: Callable[..., Iterable[Any]], calls: Iterable[tuple[Any, ...]]) -> None:
    """Give the workers something to do while Beam is imported. `Offload` finds these calls begun, in this order."""
    if _executor:
        with _alive():
            _early.extend(((work, *call), _executor.submit(_run, work, *call)) for call in islice(calls, 8 * _depth))


class Offload(Generic[T]):
    """Runs `work` on the local workers if there are any, else in place. Results come back in order."""

    def __init__(self, work: Callable[..., Iterable[T]]) -> None:
        self._work = work
        self._pending: deque[Future[list[T]]] = deque()

    def submit(self, *arguments: Any) -> Iterator[T]:
        """Yields whatever must be taken first to keep the work in flight, and so the memory, bounded."""
        if _executor is None:
            yield from self._work(*arguments)
            return
        with _alive():
            begun = _early and _early[0][0] == (self._work, *arguments)
            self._pending.append(_early.popleft()[1] if begun else _executor.submit(_run, self._work, *arguments))
        yield from self.drain(keep=_depth)

    def drain(self, *, keep: int = 0) -> Iterator[T]:
        while len(self._pending) > keep:
            with _alive():
                results = self._pending.popleft().result()
            yield from results


@contextmanager
def _alive() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise RunFailed("a worker process died, perhaps killed for lack of memory") from None
