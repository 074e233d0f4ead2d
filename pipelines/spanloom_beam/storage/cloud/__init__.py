"""Object stores: six requests each, on the client that Beam makes from its options.

Beam's own file systems are not used. They open a new session for each call, retry a missing object for hours, cannot
write an empty one, treat names as globs, and leave an upload open when a bundle fails.
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import IO, Any, NamedTuple, Protocol

_WINDOW = 8 << 20
_AT_ONCE = 8


class Entry(NamedTuple):
    key: str
    size: int
    version: int


class Store(Protocol):
    """A failed request is an `OSError`, with the URL as `filename` only if it is the object's own fault."""

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]: ...
    def stat(self, bucket: str, key: str) -> Entry | None: ...
    def get(self, bucket: str, key: str, start: int, length: int) -> bytes: ...
    def put(self, bucket: str, key: str, content: IO[bytes]) -> None: ...
    def copy(self, bucket: str, key: str, target: str) -> None: ...
    def delete(self, bucket: str, key: str) -> None: ...


@cache
def _connect(scheme: str, beam_options: tuple[str, ...], _process: int) -> Store:
    """One for each process, as a forked worker must not share its parent's connections."""
    from apache_beam.options.pipeline_options import PipelineOptions

    store: Store = import_module(f"{__name__}.{scheme}").Store(PipelineOptions(list(beam_options)))
    return store


def locate(url: str, beam_options: Iterable[str]) -> tuple[Store, str, str]:
    """The store, bucket and key."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    return _connect(scheme, tuple(beam_options), os.getpid()), bucket, key


def for_each(request: Callable[..., None], *arguments: list[str]) -> None:
    """Several at once: publishing a large run takes thousands."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(pool.map(request, *arguments))
    finally:
        pool.shutdown(cancel_futures=True)


def open_object(store: Store, bucket: str, key: str) -> IO[bytes]:
    return io.BufferedReader(_Ranges(store, bucket, key), _WINDOW)


class _Ranges(io.RawIOBase):
    """An object as a file. A range that comes back short marks its end, so its size is never asked for."""

    def __init__(self, store: Store, bucket: str, key: str) -> None:
        self._store, self._bucket, self._key = store, bucket, key
        self._at, self._ended = 0, False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            raise io.UnsupportedOperation("the end of an object is not known")
        at = offset + (self._at if whence == os.SEEK_CUR else 0)
        self._at, self._ended = at, self._ended and at == self._at
        return at

    def readinto(self, buffer: Any) -> int:
        data = b"" if self._ended else self._store.get(self._bucket, self._key, self._at, len(buffer))
        buffer[: len(data)] = data
        self._at, self._ended = self._at + len(data), len(data) < len(buffer)
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_WINDOW), b""))
