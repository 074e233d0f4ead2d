"""Reading one file or byte range: decompressing it, cutting it into records, and noticing damage to the file."""

import codecs
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO

from spanloom.errors import Reason, Rejected
from spanloom.rows.options import Limits
from spanloom.spans.framing.frames import Frame
from spanloom.spans.framing.values import Framer, Streams
from spanloom_beam.read import forms
from spanloom_beam.read.ranges import STANDARD_INPUT, FileRange
from spanloom_beam.storage import File, Storage, compression


def open_input(file: File, store: Storage) -> IO[bytes]:
    return open(0, "rb", closefd=False) if file.path == STANDARD_INPUT else store.open_file(file.path)


def check_unchanged(file: File, store: Storage) -> None:
    now = store.find(file.path) if file.version is not None else file
    if now != file:
        raise Rejected(Reason.FILE_CHANGED, "The file was changed or removed while the job was reading it.")


class Inflation:
    """Counts what one file on disk unpacks to, with all its members."""

    def __init__(self, stream: IO[bytes], limits: Limits) -> None:
        self._stream, self._limits = stream, limits
        self._inflated = 0

    def check(self, size: int) -> None:
        """Raises `Rejected` once that is too much."""
        self._inflated += size
        is_large = self._inflated > 4e6 * self._limits.record_mb and self._stream.seekable()
        if is_large and self._inflated > self._limits.inflation * self._stream.tell():
            detail = "The archive inflates to more than limits.inflation times its size. The rest was not read."
            raise Rejected(Reason.INFLATES_TOO_MUCH, detail)


class FileReader:
    """The bytes of a file range, decompressed and in UTF-8. If the file is damaged, `fault` says how.

    Args:
        inflation: Given for a member of an archive, and shared with the other members.
    """

    def __init__(self, stream: IO[bytes], part: FileRange, limits: Limits, inflation: Inflation | None = None) -> None:
        self.inflation = inflation or Inflation(stream, limits)
        self.fault: Rejected | None = None
        self.base = part.start
        """The offset of the first byte that `read` gives."""
        self.is_verbatim = inflation is None
        """Whether an offset into what is read is also one into the file on disk."""
        self._ahead: deque[bytes] = deque()
        self._chunks = self._unpacked(stream, part.start)
        self.start = self.peek(compression.CHUNK)
        if not part.start:
            self._find_text()

    def _unpacked(self, stream: IO[bytes], start: int) -> Iterator[bytes]:
        if start:
            stream.seek(start)
        elif (unpacked := compression.unpacking(stream, can_seek=self.is_verbatim and stream.seekable())) is not None:
            self.is_verbatim = False
            yield from unpacked
            return
        yield from iter(partial(stream.read, compression.CHUNK), b"")

    def _find_text(self) -> None:
        if encoding := forms.marked_encoding(self.start):
            self._chunks = _in_utf8(chain(list(self._ahead), self._chunks), encoding)
            self._ahead, self.is_verbatim = deque(), False
        elif forms.starts_with_a_hole(self.start):
            while chunk := self.read():
                self.base += len(chunk) - len(rest := chunk.lstrip(b"\0"))
                if rest:
                    self._ahead.appendleft(rest)
                    break
        self.start = self.peek(compression.CHUNK)

    def _pull(self) -> bytes:
        try:
            data = next(self._chunks, b"")
            if not self.is_verbatim:
                self.inflation.check(len(data))
            return data
        except Rejected as fault:
            self.fault = fault
        except EOFError:
            self.fault = Rejected(Reason.FILE_CUT, "The archive is cut short. What precedes the cut was read.")
        except UnicodeError as error:
            self.fault = Rejected(Reason.FILE_UNREADABLE, f"The text is not valid {getattr(error, 'encoding', '')}.")
        except compression.DAMAGE as error:
            detail = f"The archive is corrupt ({str(error).partition(' (b')[0]}). What precedes the damage was read."
            self.fault = Rejected(Reason.FILE_UNREADABLE, detail)
        except OSError as error:
            if str(error) != "Invalid data stream":  # How a zip's bzip2 member reports damage.
                raise
            self.fault = Rejected(Reason.FILE_UNREADABLE, "The archive is corrupt. What precedes the damage was read.")
        self._chunks = iter(())
        return b""

    def peek(self, size: int) -> bytes:
        """At least `size` of the bytes ahead, if there are so many. They are still to be read."""
        have = sum(map(len, self._ahead))
        while have < size and (chunk := self._pull()):
            self._ahead.append(chunk)
            have += len(chunk)
        return b"".join(self._ahead)

    def read(self) -> bytes:
        return self._ahead.popleft() if self._ahead else self._pull()

    def read_all(self, limit: int) -> bytes:
        """Stops soon after `limit` bytes, so a longer result means that the file is too large."""
        chunks, size = [], 0
        while size <= limit and (chunk := self.read()):
            chunks.append(chunk)
            size += len(chunk)
        return b"".join(chunks)


def _in_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    return (text.encode() for text in codecs.iterdecode(chunks, encoding))


def frames_of(content: FileReader, part: FileRange, limits: Limits, *, streams: Streams) -> Iterator[Frame]:
    """Raises `Rejected`, after the records that precede it, for damage to the file."""
    limit = int(limits.record_mb * 1e6)
    frames: Iterable[Frame]
    if streams == "envelopes" and not part.start and forms.is_protobuf(content.start):
        from spanloom.spans.framing.protobuf import ProtobufFramer  # Only a run that meets protobuf imports it.

        frames = ProtobufFramer(content.read, limit=limit)
    else:
        frames = Framer(
            content.read,
            limit=limit,
            base=content.base,
            stop=part.stop,
            streams=streams,
            starts_midway=bool(part.start),
        )
    is_reported = False
    for frame in frames:
        if content.fault and frame.fault and frame.fault.reason is Reason.FILE_CUT:
            if is_reported:
                continue
            frame.fault, is_reported = content.fault, True  # The record is cut because the archive is damaged.
        yield frame
    if content.fault and not is_reported:
        raise content.fault
