"""Object stores: a few requests each, on a client with the settings of Beam's options.

Beam's own file systems are not used. They open a new session for each call, retry a missing object for hours, cannot
write an empty one, treat names as globs, and leave an upload open when a bundle fails.

obstore is not used either. Once a process has made a request with it, a forked worker's first request hangs; and it
refuses keys with an empty segment, such as `a//b`.
"""

import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple, Protocol

_BYTES_PER_REQUEST = 8 << 20
_AT_ONCE = 8


class Entry(NamedTuple):
    key: str
    size: int
    version: int


class Client(Protocol):
    """A failed request is an `OSError`, with the URL as `filename` only if it is the object's own fault."""

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]: ...
    def stat(self, bucket: str, key: str) -> Entry | None: ...
    def get(self, bucket: str, key: str, start: int, length: int) -> bytes: ...
    def put(self, bucket: str, key: str, content: IO[bytes]) -> None: ...
    def get_tagged(self, bucket: str, key: str) -> tuple[bytes, str] | None: ...
    def put_if(self, bucket: str, key: str, content: bytes, tag: str | None) -> bool: ...
    def copy(self, bucket: str, key: str, target: str) -> None: ...
    def delete(self, bucket: str, key: str) -> None: ...


def for_each(request: Callable[..., None], *arguments: list[str]) -> None:
    """Make the requests several at a time, since publishing a large run takes thousands."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(pool.map(request, *arguments))
    finally:
        pool.shutdown(cancel_futures=True)


def open_object(client: Client, bucket: str, key: str) -> IO[bytes]:
    return io.BufferedReader(_ObjectFile(client, bucket, key), _BYTES_PER_REQUEST)


class _ObjectFile(io.RawIOBase):
    """An object as a file. A range that comes back short marks its end, so its size is never asked for."""

    def __init__(self, client: Client, bucket: str, key: str) -> None:
        self._client, self._bucket, self._key = client, bucket, key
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
        data = b"" if self._ended else self._client.get(self._bucket, self._key, self._at, len(buffer))
        buffer[: len(data)] = data
        self._at, self._ended = self._at + len(data), len(data) < len(buffer)
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_BYTES_PER_REQUEST), b""))
