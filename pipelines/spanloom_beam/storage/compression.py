"""Compressed files. Reading raises on a cut or corrupt one, which Beam's own readers do not."""

import bz2
import gzip
import lzma
import re
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from io import BufferedIOBase, BufferedReader
from typing import IO, cast

import zstandard

from spanloom_beam.config import Compression

SUFFIXES: dict[Compression | None, str] = {None: "", "gzip": ".gz", "zstd": ".zst"}
CHUNK = 1 << 18


class Corrupt(Exception):
    """Damage that a library reports only as an `OSError`, or not at all."""


DAMAGE = (Corrupt, gzip.BadGzipFile, zlib.error, zstd.ZstdError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
"""What reading a corrupt archive raises. A cut one raises `EOFError`."""

_GZIP = b"\x1f\x8b"
_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)")
_MOST_HELD = 16 << 20


class _Contexts(threading.local):
    """Making a zstd context costs as much as using it on a trace, and only the `zstandard` package can reuse both."""

    def __init__(self) -> None:
        self.compressors: dict[int, zstandard.ZstdCompressor] = {}
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress_quickly(data: bytes, level: int = 1) -> bytes:
    """zstd for the shuffle. The window is long because each span repeats the history of the span before it."""
    if level not in _contexts.compressors:
        options = zstandard.ZstdCompressionParameters(compression_level=level, window_log=22)
        _contexts.compressors[level] = zstandard.ZstdCompressor(compression_params=options)
    return _contexts.compressors[level].compress(data)


def decompress(data: bytes) -> bytes:
    """The inverse of `compress_quickly`."""
    return _contexts.decompressor.decompress(data)


def compress(data: bytes, compression: Compression | None) -> bytes:
    """One member or frame. Files made of several in a row are valid."""
    if compression == "gzip":
        return gzip.compress(data, compresslevel=4, mtime=0)
    return zstd.compress(data) if compression else data


def inflating(stream: IO[bytes]) -> BufferedIOBase | None:
    """A reader of the archive in `stream`, known by the bytes it starts with; None if it is not one."""
    start = cast(BufferedReader, stream).peek(4)
    if start.startswith(_GZIP):
        return gzip.GzipFile(fileobj=stream)
    if start.startswith(b"\x28\xb5\x2f\xfd") or start[1:4] == b"\x2a\x4d\x18":
        return zstd.ZstdFile(stream, options={zstd.DecompressionParameter.window_log_max: 31})
    return None


def unpacking(stream: IO[bytes], *, can_seek: bool) -> Iterator[bytes] | None:
    """The content of an input file, a piece at a time; None if it is not compressed."""
    start = cast(BufferedReader, stream).peek(10)
    if start.startswith(_GZIP) and can_seek:
        return _gunzipped(stream)
    if archive := inflating(stream):
        return _pieces(archive)
    if _BZIP2.match(start):
        return _streams(stream, bz2.BZ2Decompressor)
    if start.startswith(b"\xfd7zXZ\0"):
        return _streams(stream, lzma.LZMADecompressor)
    return _zstd_messages(stream) if start[4:8] == b"\x28\xb5\x2f\xfd" else None


def _pieces(archive: BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(archive.read1, CHUNK), b"")


def _gunzipped(stream: IO[bytes]) -> Iterator[bytes]:
    """ISA-L is four times as fast as zlib, but drops more of what precedes damage. So zlib takes over at any fault."""
    from isal import igzip, isal_zlib  # Only a run that meets gzip pays for importing it.

    start, done = stream.tell(), 0
    try:
        for piece in _pieces(igzip.GzipFile(fileobj=stream)):  # type: ignore[no-untyped-call]
            done += len(piece)
            yield piece
    except EOFError, gzip.BadGzipFile, isal_zlib.error, zlib.error:  # type: ignore[misc]  # Its stubs are wrong.
        stream.seek(start)
        for piece in _pieces(gzip.GzipFile(fileobj=stream)):
            if len(piece) > done:
                yield piece[done:]
            done = max(done - len(piece), 0)


def _streams(stream: IO[bytes], begin: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]) -> Iterator[bytes]:
    """`BZ2File` and `LZMAFile` would take a damaged second stream for padding, and stop without a word."""
    data = b""
    while data or (data := stream.read(CHUNK)):
        if not (data := data.lstrip(b"\0")):
            continue
        reader = begin()
        while not reader.eof:
            if reader.needs_input and not data and not (data := stream.read(CHUNK)):
                raise EOFError
            try:
                piece, data = reader.decompress(data, CHUNK), b""
            except OSError as error:
                raise Corrupt(error) from None
            if piece:
                yield piece
        data = reader.unused_data


def _zstd_messages(stream: IO[bytes]) -> Iterator[bytes]:
    """The collector's file exporter compresses each request by itself, and writes it after a 4-byte length.

    A corrupt request is left out, and raised once the others have been read.
    """
    damaged = 0
    while length := stream.read(4):
        size = int.from_bytes(length)
        data = b"".join(stream.read(min(_MOST_HELD, size - at)) for at in range(0, size, _MOST_HELD))
        is_cut = len(length) < 4 or len(data) < size
        reader, held, is_whole = zstd.ZstdDecompressor(), bytearray(), True
        try:
            while not reader.eof and (data or not reader.needs_input):
                held += reader.decompress(data, _MOST_HELD)
                data = b""
                if len(held) >= _MOST_HELD:
                    yield bytes(held)
                    held, is_whole = bytearray(), False
            if not is_cut and (not reader.eof or reader.unused_data):
                raise zstd.ZstdError("a length does not match its request")
        except zstd.ZstdError:
            if not is_whole:
                raise
            damaged, held = damaged + 1, bytearray()
        if held:
            yield bytes(held)
        if is_cut:
            raise EOFError
    if damaged:
        raise Corrupt(f"{damaged} of its requests cannot be unpacked")
