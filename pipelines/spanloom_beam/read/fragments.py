"""Gathering one task's records by trace, and packing them for the shuffle."""

import os
from collections.abc import Iterator

from spanloom.spans.framing.frames import Frame
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.shuffle import Keyed, Shuffle, encode
from spanloom_beam.shuffle.traces import Fragment
from spanloom_beam.storage.compression import compress_quickly

_MOST_FRAGMENTS = 50_000


class Fragments:
    def __init__(self, shuffle: Shuffle) -> None:
        self._shuffle = shuffle
        self._held: dict[tuple[str, str, bool, bytes], tuple[Fragment, list[bytes]]] = {}
        self.size = 0
        """The bytes that wait for `pack`."""

    def begin(self, part: FileRange) -> None:
        """What is added from now on is in this file."""
        self._path, self._has_lines = part.file.path, not part.start
        self._origin = os.fsencode(part.file.path), part.file.size, part.file.version

    @property
    def is_full(self) -> bool:
        return self.size > self._shuffle.buffer_bytes or len(self._held) > _MOST_FRAGMENTS

    def _entry(self, trace_id: str, packed: bool, prefix: bytes) -> tuple[Fragment, list[bytes]]:
        key = trace_id, self._path, packed, prefix
        if key not in self._held:
            self._held[key] = Fragment(trace_id, self._origin, [], prefix=prefix), []
            self.size += len(prefix)
        return self._held[key]

    def notes_on(self, trace_id: str) -> Fragment:
        """Where to note what is known of a trace besides its records."""
        return self._entry(trace_id, True, b"")[0]

    def add(self, trace_id: str, frame: Frame, data: bytes | None, prefix: bytes = b"") -> None:
        """`data` is the record to carry along, or None if the frame is the record and can be read again."""
        fragment, records = self._entry(trace_id, data is not None, prefix)
        fragment.places += (frame.offset, frame.length, frame.line if self._has_lines else 0)
        if data is None:
            fragment.size += len(prefix) + frame.length
        else:
            fragment.size += len(prefix) + len(data)
            self.size += len(data)
            records.append(data)

    def pack(self) -> Iterator[Keyed]:
        """Everything so far. It starts again empty."""
        held, self._held, self.size = self._held.values(), {}, 0
        carried = [(fragment, records) for fragment, records in held if records]
        payloads = self._shuffle.stash([compress_quickly(encode(records)) for _, records in carried])
        for (fragment, _), payload in zip(carried, payloads, strict=True):
            fragment.packed = payload
        return self._shuffle.pack((fragment.trace_id, fragment) for fragment, _ in held)
