"""Reading one file or byte range: decompressing it, cutting it into records, and noticing damage to the file."""

from collections.abc import Callable, Iterator
from typing import IO

from spanloom.errors import Reason, Rejected
from spanloom.rows.options import Limits
from spanloom.spans.framing import Frame, Framer, Streams
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import File, Storage, compression

_CHUNK = 1 << 18
BOM = b"\xef\xbb\xbf"
_BLANK = BOM + b" \t\r\n"
_UNSUPPORTED = {
    (b"\xff\xfe", b"\xfe\xff", b"{\0", b"[\0", b"\0{", b"\0["): "UTF-16 text, as a PowerShell redirect writes; "
    "save it as UTF-8",
    (b"PK\x03\x04",): "a zip archive; unpack it first",
    (b"BZh", b"\xfd7zXZ"): "compressed with bzip2 or xz; use gzip or zstd",
}


def check_unchanged(file: File, store: Storage) -> None:
    now = store.find(file.path) if file.version is not None else file
    if now != file:
        raise Rejected(Reason.FILE_CHANGED, "The file was changed or removed while the job was reading it.")


class FileReader:
    """The bytes of a file range, decompressed. If the file is damaged they end early, and `fault` says why."""

    def __init__(self, stream: IO[bytes], part: FileRange, limits: Limits) -> None:
        if part.start:
            stream.seek(part.start - 1)
        archive = None if part.start else compression.inflating(stream)
        self.is_archive = archive is not None
        self.fault: Rejected | None = None
        self._next: Callable[[int], bytes] = archive.read1 if archive else stream.read
        self._limits, self._inflated = limits, 0
        self._consumed = stream.tell if archive and stream.seekable() else None
        self._started = False
        self.start = self._read()

    def _read(self) -> bytes:
        try:
            data = b"" if self.fault else self._next(_CHUNK)
        except EOFError:
            self.fault = Rejected(Reason.FILE_CUT, "The archive is cut short. What precedes the cut was read.")
            return b""
        except compression.DAMAGE as error:
            detail = f"The archive is corrupt ({str(error).partition(' (b')[0]}). What precedes the damage was read."
            self.fault = Rejected(Reason.FILE_UNREADABLE, detail)
            return b""
        self._inflated += len(data)
        is_large = self._inflated > 4e6 * self._limits.record_mb
        if is_large and self._consumed and self._inflated > self._limits.inflation * self._consumed():
            detail = "The archive inflates to more than limits.inflation times its size. The rest was not read."
            self.fault = Rejected(Reason.INFLATES_TOO_MUCH, detail)
        return data

    def read(self) -> bytes:
        if self._started:
            return self._read()
        self._started = True
        return self.start

    def read_all(self, limit: int) -> bytes:
        """Stops soon after `limit` bytes, so a longer result means that the file is too large."""
        chunks, size = [], 0
        while size <= limit and (chunk := self.read()):
            chunks.append(chunk)
            size += len(chunk)
        return b"".join(chunks)

    def starts_like_json(self) -> bool:
        return self.start.lstrip(_BLANK)[:1] in (b"{", b"[") and self.start.lstrip(_BLANK + b"[")[:1] in (b"{", b"")

    def check_encoding(self) -> None:
        for starts, what in _UNSUPPORTED.items():
            if self.start.startswith(starts):
                raise Rejected(Reason.FILE_UNREADABLE, f"The file is {what}.")


def frames_of(content: FileReader, part: FileRange, limits: Limits, *, streams: Streams) -> Iterator[Frame]:
    """Raises `Rejected`, after the records that precede it, for damage to the file."""
    limit = int(limits.record_mb * 1e6)
    for frame in Framer(content.read, limit=limit, offset=part.start, stop=part.stop, streams=streams):
        if not (content.fault and frame.fault and frame.fault.reason is Reason.FILE_CUT):
            yield frame
    if content.fault:
        raise content.fault
