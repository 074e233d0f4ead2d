"""gzip and zstd. Both are read through file classes that raise on a cut archive, which Beam's own do not."""

import gzip
import sys
import zlib
from io import BufferedIOBase, BufferedReader
from typing import IO, cast

from spanloom_beam.config import Compression

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES: dict[Compression | None, str] = {None: "", "gzip": ".gz", "zstd": ".zst"}
DAMAGE = (gzip.BadGzipFile, zlib.error, zstd.ZstdError)
"""What reading a corrupt archive raises. A cut one raises `EOFError`."""


def compress_quickly(data: bytes) -> bytes:
    """zstd for the shuffle. The window is long because each span repeats the history of the span before it."""
    options = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.window_log: 22}
    return zstd.compress(data, options=cast(dict[int, int], options))


decompress = zstd.decompress


def compress(data: bytes, compression: Compression | None) -> bytes:
    """One member or frame. Files made of several in a row are valid."""
    if compression == "gzip":
        return gzip.compress(data, compresslevel=4, mtime=0)
    return zstd.compress(data) if compression else data


def inflating(stream: IO[bytes]) -> BufferedIOBase | None:
    """A reader of the archive in `stream`, known by the bytes it starts with; None if it is not one."""
    start = cast(BufferedReader, stream).peek(4)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream)
    if start.startswith(b"\x28\xb5\x2f\xfd") or start[1:4] == b"\x2a\x4d\x18":
        return zstd.ZstdFile(stream, options={zstd.DecompressionParameter.window_log_max: 31})
    return None
