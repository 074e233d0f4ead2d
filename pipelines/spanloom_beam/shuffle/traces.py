"""A trace on its way through the shuffle: its records, or where they are, still unparsed."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.formats.otel import OtelTrace
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.reader import REPAIRS, read_trace
from spanloom_beam.shuffle.scratch import ScratchRef, fetch
from spanloom_beam.storage import File, Place, resolved
from spanloom_beam.storage.compression import pack, unpack


class Fragment(msgspec.Struct, array_like=True):
    """The records that one stretch of one file holds for a trace."""

    trace_id: str
    origin: tuple[bytes, int, int | None]
    """The `File`, with its path as bytes: a file's name need not be UTF-8."""
    places: list[int]
    """The offset, length and line of each record, one after the other. An unknown line is 0."""
    size: int = 0
    packed: bytes | ScratchRef | None = None
    """The records, compressed together. None when they can be read from `file` again."""
    lost: list[str] = []
    """The span ids of records that name this trace but could not be read."""
    absorbed: list[bytes] = []
    """Files of this trace id that another document has taken in, and that are no trace of their own."""

    @property
    def file(self) -> File:
        return _file_at(*self.origin)


@lru_cache(maxsize=64)
def _file_at(path: bytes, size: int, version: int | None) -> File:
    return File(os.fsdecode(path), size, version)


Keyed = tuple[str, bytes]
"""What is shuffled: a key that only the trace id decides, and the encoded blob of an encoded list of shares."""

encode = msgspec.msgpack.Encoder().encode
_decode_blob = msgspec.msgpack.Decoder(bytes | ScratchRef).decode
_decode_shares = msgspec.msgpack.Decoder(list[Fragment]).decode
_decode_records = msgspec.msgpack.Decoder(list[bytes]).decode


class Record(NamedTuple):
    data: bytes
    fragment: Fragment
    at: int

    @property
    def place(self) -> Place:
        offset, length, line = self.fragment.places[self.at : self.at + 3]
        return Place(self.fragment.file.path, offset, length, line or None)


class RawTrace(msgspec.Struct):
    """All the records of one trace. `spans()` and `otel()` parse them anew on each call."""

    trace_id: str
    fragments: list[Fragment]
    size: int = 0
    """Bytes of JSON."""

    def places(self) -> list[Place]:
        """Where each share starts."""
        return [Record(b"", fragment, 0).place for fragment in self.fragments if fragment.places]

    def records(self, files: OpenFiles) -> Iterator[Record]:
        for fragment in self.fragments:
            places = fragment.places
            if fragment.packed is not None:
                datas = _decode_records(unpack(fetch(fragment.packed)))
            elif fragment.size:
                descriptor = files.open(fragment.file)
                datas = [os.pread(descriptor, places[at + 1], places[at]) for at in range(0, len(places), 3)]
            else:
                continue
            for number, data in enumerate(datas):
                yield Record(data, fragment, 3 * number)

    def spans(self) -> list[Json]:
        """The raw records that can be parsed, in no particular order. Converting the trace reports the others."""
        parsed = []
        with OpenFiles() as files:
            for record in self.records(files):
                try:
                    parsed.append(parse_record(record.data, jsonio.MAX_DEPTH))
                except Rejected:
                    continue
        return parsed

    def otel(self) -> OtelTrace:
        return read_trace(self.spans(), trace_id=self.trace_id)


class OpenFiles:
    """Keeps input files open between the reads of one piece of work, and checks that each is as it was scanned."""

    _blocks_read = 0

    def __init__(self) -> None:
        self._open: dict[str, int] = {}

    def open(self, file: File) -> int:
        if file.path not in self._open:
            if len(self._open) == 64:
                self.close()
            try:
                self._open[file.path] = os.open(file.path, os.O_RDONLY)
            except FileNotFoundError:
                raise _changed(file) from None
        return self._open[file.path]

    def read_ahead(self, traces: list[RawTrace]) -> None:
        """If reads have been going to the disk, ask for these scattered records at once, and not one at a time."""
        blocks, OpenFiles._blocks_read = OpenFiles._blocks_read, resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        if blocks == OpenFiles._blocks_read or not hasattr(os, "posix_fadvise"):
            return
        in_place = (
            fragment for trace in traces for fragment in trace.fragments if fragment.packed is None and fragment.size
        )
        for fragment in in_place:
            with suppress(Rejected):  # Reading the trace reports it.
                descriptor = self.open(fragment.file)
                for offset, length in zip(fragment.places[::3], fragment.places[1::3], strict=True):
                    os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_WILLNEED)

    def check(self, trace: RawTrace) -> None:
        """Call it after reading a trace's records: what was read is sound if the files are still the same."""
        for file in {fragment.file for fragment in trace.fragments if fragment.packed is None and fragment.size}:
            status = os.fstat(self.open(file))
            if (status.st_size, status.st_mtime_ns) != (file.size, file.version):
                raise _changed(file)

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def __enter__(self) -> OpenFiles:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _changed(file: File) -> Rejected:
    return Rejected(Reason.FILE_CHANGED, f"{file.path} was changed or removed while the job was reading it.")


def legible_id(data: bytes, name: str) -> str | None:
    """An id that can still be made out in a record that cannot be parsed."""
    match = re.search(rb'"%s"\s*:\s*"([\w.:-]{1,128})"' % name.encode(), data)
    return match[1].decode() if match else None


def parse_json(data: bytes, depth: int, repairs: Losses) -> Any:
    """Raises `Rejected`, naming the cause."""
    try:
        if jsonio.nests_deeper(data, depth):
            raise RecursionError
        return jsonio.loads(data, repairs)
    except RecursionError:
        raise Rejected(Reason.NESTING_TOO_DEEP, f"The record is nested deeper than limits.depth ({depth}).") from None
    except UnicodeDecodeError as error:
        raise Rejected(Reason.INVALID_UTF8, f"Byte {error.start} of the record is not valid UTF-8.") from None
    except ValueError as error:
        raise Rejected(Reason.INVALID_JSON, str(error).partition(";")[0]) from None


def parse_record(data: bytes, depth: int) -> Json:
    """A span or document. What had to be repaired is noted in it, under `REPAIRS`."""
    repairs = Losses()
    value: Json = parse_json(data, depth, repairs)
    if repairs:
        value[REPAIRS] = repairs
    return value


def fragments_in(parcel: bytes) -> list[Fragment]:
    return _decode_shares(fetch(_decode_blob(parcel)))


def without_records(parcel: bytes) -> bytes:
    """Enough of a parcel to reject its trace as too large."""
    nothing = pack(encode([]))
    return encode(encode([Fragment(s.trace_id, s.origin, s.places[:3], s.size, nothing) for s in fragments_in(parcel)]))


def assemble_traces(parcels: Iterable[bytes], *, most_bytes: float) -> Iterator[RawTrace]:
    """The traces under one key, by id. Past `most_bytes`, only a trace's size and places are kept."""
    traces: dict[str, RawTrace] = {}
    for parcel in parcels:
        for fragment in fragments_in(parcel):
            trace = traces.get(fragment.trace_id) or traces.setdefault(
                fragment.trace_id, RawTrace(fragment.trace_id, [])
            )
            trace.size += fragment.size
            if trace.size > most_bytes:
                fragment = Fragment(fragment.trace_id, fragment.origin, fragment.places[:3])
                if len(trace.fragments) >= 1000:
                    continue
            trace.fragments.append(fragment)
    for trace_id in sorted(traces):
        trace = traces[trace_id]
        if absorbed := {os.fsdecode(path) for fragment in trace.fragments for path in fragment.absorbed}:
            trace.fragments = [
                fragment
                for fragment in trace.fragments
                if fragment.size and resolved(fragment.file.path) not in absorbed
            ]
        if trace.size and trace.fragments:
            yield trace
