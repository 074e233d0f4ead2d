"""Worker processes that give the direct runner more than one core.

Beam's own multi-process mode listens on every network interface, hangs when a worker dies, and imports Beam in each
worker. So the pipeline runs in one process, and its heavy steps send their tasks to forked processes instead.

Each worker has a connection of its own, which closes when the worker dies. `ProcessPoolExecutor` shares one pipe among
its workers, and waits forever if one of them is killed halfway through sending a result.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import socket
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any

from spanloom_beam.errors import RunFailed

_Task = tuple[Callable[..., Iterable[Any]], tuple[Any, ...]]
"""A function and its arguments."""


class WorkerPool:
    """Forks `size` workers. Make it before Beam is imported or a thread is started, so that the workers stay small."""

    def __init__(self, size: int) -> None:
        self.most_in_flight = 4 * size
        self._processes: list[BaseProcess] = []
        self._has_failed = False
        self._idle: SimpleQueue[socket.socket] = SimpleQueue()
        self._started_early: deque[tuple[_Task, Future[list[Any]]]] = deque()
        self._threads = ThreadPoolExecutor(size)  # Each sends a task to an idle worker, and waits.
        # One thread receives all results, because malloc keeps the memory that each thread has ever used.
        self._receiver = ThreadPoolExecutor(1)
        for _ in range(size):
            ours, theirs = socket.socketpair()
            process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs,), daemon=True)
            process.start()
            theirs.close()
            self._processes.append(process)
            self._idle.put(ours)

    def start_early(self, work: Callable[..., Iterable[Any]], calls: Iterable[tuple[Any, ...]]) -> None:
        """Start the first calls now, while Beam is still being imported. `submit` must be given them in this order."""
        for arguments in islice(calls, 8 * self.most_in_flight):
            self._started_early.append(((work, arguments), self._threads.submit(self._call, (work, arguments))))

    def submit[T](self, work: Callable[..., Iterable[T]], arguments: tuple[Any, ...]) -> Future[list[T]]:
        """The future raises what `work` raised, or `RunFailed` if any worker has died."""
        if self._started_early and self._started_early[0][0] == (work, arguments):
            return self._started_early.popleft()[1]
        return self._threads.submit(self._call, (work, arguments))

    def _call(self, task: _Task) -> list[Any]:
        request, deaths = pickle.dumps(task), [process.sentinel for process in self._processes]
        connection = self._idle.get()
        try:
            if wait(deaths, timeout=0):
                raise EOFError
            connection.sendall(request)
            if wait([connection, *deaths]) != [connection]:
                raise EOFError
            results: list[Any] | Exception = self._receiver.submit(_receive, connection).result()
        except EOFError, OSError, pickle.UnpicklingError:
            self._has_failed = True
            raise RunFailed("a worker process died, perhaps killed for lack of memory") from None
        finally:
            self._idle.put(connection)
        if isinstance(results, Exception):
            raise results
        return results

    def is_ready(self) -> bool:
        """Whether every worker is alive and idle, and no call is left over, so that another run can use the pool."""
        is_idle = not self._started_early and self._idle.qsize() == len(self._processes)
        return is_idle and not self._has_failed and all(process.is_alive() for process in self._processes)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        self._receiver.shutdown()
        self._started_early.clear()
        while not self._idle.empty():
            self._idle.get().close()


class TaskQueue[T]:
    """Calls `work` on a pool, or in this process if there is none, and yields its results in the order of the calls."""

    def __init__(self, pool: WorkerPool | None, work: Callable[..., Iterable[T]]) -> None:
        self._pool, self._work = pool, work
        self._pending: deque[Future[list[T]]] = deque()

    def submit(self, *arguments: Any) -> Iterator[T]:
        """Add a call. If too many are in flight, wait for the oldest and yield its results, which bounds memory."""
        if self._pool is None:
            yield from self._work(*arguments)
            return
        self._pending.append(self._pool.submit(self._work, arguments))
        yield from self.drain(keep=self._pool.most_in_flight)

    def drain(self, *, keep: int = 0) -> Iterator[T]:
        """Yield results until only `keep` calls are in flight."""
        while len(self._pending) > keep:
            yield from self._pending.popleft().result()


def _receive(connection: socket.socket) -> Any:
    """Pickle moves large values straight between the socket and their own memory. `Connection` copies them thrice."""
    with connection.makefile("rb") as stream:
        return pickle.load(stream)


def _send(connection: socket.socket, value: object) -> None:
    with connection.makefile("wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)


def _serve(connection: socket.socket) -> None:
    """A worker's whole life. The parent kills it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Conversion makes millions of short-lived objects and few cycles, so frequent collection would only cost time.
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    with suppress(OSError):  # With room for a whole result, neither side waits for the other.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 << 20)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        _send(connection, _run(*_receive(connection)))


def _run[T](work: Callable[..., Iterable[T]], arguments: tuple[Any, ...]) -> list[T] | Exception:
    try:
        return list(work(*arguments))
    except Exception as error:  # noqa: BLE001 - The parent raises it again.
        error.add_note("".join(["In a worker process:\n", *traceback.format_tb(error.__traceback__)]))
        return error


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
