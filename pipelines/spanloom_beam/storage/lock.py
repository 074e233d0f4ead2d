"""Keeping two runs out of one output folder, in such a way that a killed run never keeps the next one out."""

import fcntl
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from loguru import logger

from spanloom_beam import storage
from spanloom_beam.errors import UsageError
from spanloom_beam.storage import Storage

NAME = ".spanloom-lock"
RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 60.0


def locked(folder: str, store: Storage) -> AbstractContextManager[None]:
    """Raises `UsageError` if another run holds the lock."""
    return _locked_in_store(folder, store) if storage.is_url(folder) else _locked_locally(folder)


@contextmanager
def _locked_locally(folder: str) -> Iterator[None]:
    """The lock is on the folder itself and ends with the process. A folder that was made for nothing is removed."""
    made = not os.path.exists(folder)
    try:
        os.makedirs(folder, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        raise UsageError(f"{folder} is not a folder") from None
    with storage.opened_folder(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {folder}") from None
        try:
            yield
        finally:
            if made:
                with suppress(OSError):
                    os.rmdir(folder)


@contextmanager
def _locked_in_store(folder: str, store: Storage) -> Iterator[None]:
    lock, done = _LockObject(storage.join(folder, NAME), store), threading.Event()
    if not lock.acquire():
        raise UsageError(f"another run is writing to {folder}")
    renewing = threading.Thread(target=lock.renew_until, args=(done,), daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        with suppress(OSError):  # A lock that is left behind expires.
            lock.release()


class _LockObject:
    """An object that is only ever written on condition that nobody else has written it since it was read.

    Its holder rewrites it every few seconds. Another run watches for that, so no two clocks are ever compared. A holder
    that only stalled, and so lost the lock, cannot publish: the run that took over has deleted its work folder.
    """

    def __init__(self, url: str, store: Storage) -> None:
        self._url, self._store = url, store
        self._holder = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(8)} ".encode()

    def acquire(self) -> bool:
        if self._write(None):
            return True
        found = self._store.read_tagged(self._url)
        if found and not self._is_ours(found[0]) and not _has_died(found[0]):
            logger.info("waiting to see whether the run that holds the lock is alive", lock=self._url)
            deadline = time.monotonic() + EXPIRY_SECONDS
            while found and time.monotonic() < deadline:
                time.sleep(RENEW_SECONDS / 5)
                if (now := self._store.read_tagged(self._url)) not in (found, None):
                    return False
                found = now
        # If the answer to a write is lost, the client repeats it, and the write's own result then fails the condition.
        return self._write(found[1] if found else None) or self._own_tag() is not None

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(OSError):
                if (tag := self._own_tag()) is None:
                    return
                self._write(tag)

    def release(self) -> None:
        if self._own_tag() is not None:
            self._store.delete([self._url])

    def _write(self, tag: str | None) -> bool:
        """The content differs each time, because S3's tag is a hash of it."""
        return self._store.write_if(self._url, self._holder + secrets.token_hex(8).encode(), tag)

    def _is_ours(self, content: bytes) -> bool:
        return content.startswith(self._holder)

    def _own_tag(self) -> str | None:
        found = self._store.read_tagged(self._url)
        return found[1] if found and self._is_ours(found[0]) else None


def _has_died(content: bytes) -> bool:
    """Whether the lock's holder was a process of this machine that is gone, so that there is no need to wait."""
    host, _, rest = content.partition(b" ")
    try:
        if host == socket.gethostname().encode():
            os.kill(int(rest.partition(b" ")[0]), 0)
    except (OSError, ValueError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False
