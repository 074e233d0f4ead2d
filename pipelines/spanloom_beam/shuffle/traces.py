"""A trace on its way through the shuffle: its records, or where they are, still unparsed."""

import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import msgspec

from spanloom.errors import Reason, Rejected
from spanloom.formats.otel import OtelTrace
from spanloom.jsonio import MAX_DEPTH, Json
from spanloom.rows.options import Limits
from spanloom.spans.reader import read_trace
from spanloom.spans.records import parse_records
from spanloom.spans.scores import Score
from spanloom_beam.shuffle import Payload, encode, fetch, unpack
from spanloom_beam.storage import File, Place, resolved
from spanloom_beam.storage.compression import compress_quickly, decompress


class Fragment(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The records of one trace that one task found in one file. These are the items of the shuffle."""

    trace_id: str
    origin: tuple[bytes, int, int | None]
    """The `File`, with its path as bytes: a file's name need not be UTF-8."""
    places: list[int]
    """The offset, length and line of each record, one after the other. An unknown line is 0."""
    size: int = 0
    packed: Payload | None = None
    """The records, compressed together. None when they can be read from `file` again."""
    prefix: bytes = b""
    """What goes before each record, if they were cut out of an OTLP request."""
    lost: list[str] | None = None
    """The span ids of records that name this trace but could not be read."""
    absorbed: list[bytes] | None = None
    """ATIF files with this trace id that another document refers to and includes, so that they are not read twice."""
    scores: list[Score] | None = None
    """From `--scores` files. A fragment that has any has nothing else."""
    left_out: int = 0
    """How many more records it had than `places` shows, in a trace that is too large."""

    @staticmethod
    def of_scores(trace_id: str, scores: list[Score]) -> Fragment:
        return Fragment(trace_id, (b"", 0, None), [], scores=scores)

    @property
    def file(self) -> File:
        return _file_at(*self.origin)

    @property
    def count(self) -> int:
        return len(self.places) // 3 + self.left_out

    def without_records(self) -> Fragment:
        """Only what is needed to reject the trace as too large."""
        nothing, left_out = compress_quickly(encode([])), max(self.count - 1, 0)
        return Fragment(self.trace_id, self.origin, self.places[:3], self.size, nothing, left_out=left_out)


@lru_cache(maxsize=64)
def _file_at(path: bytes, size: int, version: int | None) -> File:
    return File(os.fsdecode(path), size, version)


_decode_records = msgspec.msgpack.Decoder(list[bytes]).decode


class Record(msgspec.Struct, gc=False):
    data: bytes
    fragment: Fragment
    at: int

    @property
    def place(self) -> Place:
        offset, length, line = self.fragment.places[self.at : self.at + 3]
        return Place(self.fragment.file.path, offset, length, line or None)


class RawTrace(msgspec.Struct, array_like=True):
    """All the records of one trace. `spans()` and `otel()` parse them anew on each call."""

    trace_id: str
    fragments: list[Fragment]
    size: int = 0
    """Bytes of JSON."""
    is_refused: bool = False
    """Whether the user's own filter left it out, so that it can only be context for other traces."""
    scores: list[Score] = []
    """From `--scores` files. If they name a trace that is not in the input, there are no `fragments`."""
    count: int = 0
    """How many records it has."""

    def places(self) -> list[Place]:
        """Where each fragment starts."""
        return [Record(b"", fragment, 0).place for fragment in self.fragments if fragment.places]

    def records(self, files: OpenFiles) -> list[Record]:
        records = []
        for fragment in self.fragments:
            places, prefix = fragment.places, fragment.prefix
            if fragment.packed is not None:
                for number, data in enumerate(_decode_records(decompress(fetch(fragment.packed)))):
                    records.append(Record(prefix + data, fragment, 3 * number))
            elif fragment.size:
                descriptor = files.open(fragment.origin[0])
                for at in range(0, len(places), 3):
                    records.append(Record(prefix + os.pread(descriptor, places[at + 1], places[at]), fragment, at))
        return records

    def spans(self) -> list[Json]:
        """The raw records that can be parsed, in no particular order. Converting the trace reports the others."""
        with OpenFiles() as files:
            records = [record.data for record in self.records(files)]
        return parse_records(records, MAX_DEPTH, lambda value: [value]).values

    def otel(self) -> OtelTrace:
        return read_trace(self.spans(), trace_id=self.trace_id)


decode_traces = msgspec.msgpack.Decoder(list[RawTrace]).decode


class OpenFiles:
    """Keeps input files open during one task, and checks that none has changed since its records were found."""

    def __init__(self) -> None:
        self._open: dict[bytes, int] = {}

    def open(self, path: bytes) -> int:
        if path not in self._open:
            if len(self._open) == 64:
                self.close()
            try:
                self._open[path] = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                raise _changed(path) from None
        return self._open[path]

    def read_ahead(self, traces: list[RawTrace]) -> None:
        """If a sample of these records is not in the page cache, ask the disk for all of them at once."""
        in_place = [each for trace in traces for each in trace.fragments if each.packed is None and each.size]
        blocks_read = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        with suppress(Rejected):  # Reading the trace reports a missing file.
            for fragment in in_place[:: len(in_place) // 16 + 1]:
                os.pread(self.open(fragment.origin[0]), 1, fragment.places[0])
            if blocks_read == resource.getrusage(resource.RUSAGE_SELF).ru_inblock or not hasattr(os, "posix_fadvise"):
                return
            for fragment in in_place:
                descriptor = self.open(fragment.origin[0])
                for offset, length in zip(fragment.places[::3], fragment.places[1::3], strict=True):
                    os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_WILLNEED)

    def check(self, trace: RawTrace) -> None:
        """Call it after reading a trace's records: what was read is sound if the files are still the same."""
        for path, size, version in {each.origin for each in trace.fragments if each.packed is None and each.size}:
            status = os.fstat(self.open(path))
            if status.st_size != size or status.st_mtime_ns != version:
                raise _changed(path)

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def __enter__(self) -> OpenFiles:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FileChanged(Rejected):
    path: str


def _changed(path: bytes) -> FileChanged:
    name = os.fsdecode(path)
    fault = FileChanged(Reason.FILE_CHANGED, f"{name} was changed or removed while the job was reading it.")
    fault.path = name
    return fault


def assemble_traces(values: Iterable[bytes], limits: Limits) -> Iterator[RawTrace]:
    """The traces in one shuffled group, by id. Past the limits, only a trace's size and some places are kept."""
    traces: dict[str, RawTrace] = {}
    absorbed: dict[str, set[str]] = {}
    for fragment in unpack(values, Fragment):
        trace = traces.get(fragment.trace_id) or traces.setdefault(fragment.trace_id, RawTrace(fragment.trace_id, []))
        if fragment.scores:
            trace.scores += fragment.scores
            continue
        trace.size += fragment.size
        trace.count += fragment.count
        if not limits.allows_trace(trace.size, trace.count):
            fragment = Fragment(fragment.trace_id, fragment.origin, fragment.places[:3])
            if len(trace.fragments) >= 1000:
                continue
        if fragment.absorbed:
            absorbed.setdefault(trace.trace_id, set()).update(map(os.fsdecode, fragment.absorbed))
        trace.fragments.append(fragment)
    for trace_id in sorted(traces):
        trace = traces[trace_id]
        if paths := absorbed.get(trace_id):
            trace.fragments = [
                fragment for fragment in trace.fragments if fragment.size and resolved(fragment.file.path) not in paths
            ]
        if trace.size and trace.fragments:
            yield trace
        elif trace.scores:
            yield RawTrace(trace_id, [], scores=trace.scores)
