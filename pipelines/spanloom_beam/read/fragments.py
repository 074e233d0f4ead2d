"""Gathering one task's records by trace, and packing them for the shuffle."""

import os
from collections.abc import Iterator

from spanloom.spans.framing.frames import Frame
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.shuffle import Keyed, Shuffle, encode
from spanloom_beam.shuffle.traces import Fragment
from spanloom_beam.storage.compression import compress_quickly

_FRAGMENT_BYTES = 200
"""What a fragment counts for, apart from its records."""
_Key = tuple[str, str, bool, bytes]
"""A trace id, a file's path, whether the records are carried along, and their prefix."""


class Fragments:
    def __init__(self, shuffle: Shuffle) -> None:
        self._shuffle = shuffle
        self._held: dict[_Key, tuple[Fragment, list[bytes]]] = {}
        self.room = shuffle.buffer_bytes
        """How many more bytes may wait for `pack`."""

    def begin(self, part: FileRange) -> None:
        """What is added from now on is in this file."""
        self._path, self._has_lines = part.file.path, not part.start
        self._origin = os.fsencode(part.file.path), part.file.size, part.file.version

    def _begin_fragment(self, key: _Key) -> tuple[Fragment, list[bytes]]:
        entry = self._held[key] = Fragment(key[0], self._origin, [], prefix=key[3]), []
        self.room -= len(key[3]) + _FRAGMENT_BYTES
        return entry

    def _notes_on(self, trace_id: str) -> Fragment:
        """Where to note what is known of a trace besides its records."""
        key = trace_id, self._path, True, b""
        return (self._held.get(key) or self._begin_fragment(key))[0]

    def note_lost(self, trace_id: str, span_id: str = "") -> None:
        notes = self._notes_on(trace_id)
        notes.lost = notes.lost or []
        notes.lost.append(span_id)

    def note_absorbed(self, trace_id: str, path: str) -> None:
        notes = self._notes_on(trace_id)
        notes.absorbed = [*(notes.absorbed or ()), os.fsencode(path)]

    def add(self, trace_id: str, frame: Frame, data: bytes | None, prefix: bytes = b"") -> None:
        """`data` is the record to carry along, or None if the frame is the record and can be read again."""
        key = trace_id, self._path, data is not None, prefix
        fragment, records = self._held.get(key) or self._begin_fragment(key)
        fragment.places += (frame.offset, frame.length, frame.line if self._has_lines else 0)
        if data is None:
            fragment.size += len(prefix) + frame.length
        else:
            fragment.size += len(prefix) + len(data)
            self.room -= len(data)
            records.append(data)

    def pack(self) -> Iterator[Keyed]:
        """Everything so far. It starts again empty."""
        held, self._held, self.room = self._held.values(), {}, self._shuffle.buffer_bytes
        carried = [(fragment, records) for fragment, records in held if records]
        level = self._shuffle.zstd_level
        payloads = self._shuffle.stash([compress_quickly(encode(records), level) for _, records in carried])
        for (fragment, _), payload in zip(carried, payloads, strict=True):
            fragment.packed = payload
        return self._shuffle.pack((fragment.trace_id, fragment) for fragment, _ in held)
