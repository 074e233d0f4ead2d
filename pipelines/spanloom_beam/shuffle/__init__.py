"""The second stage: bring together the items that share a key, such as the records of one trace.

Beam's `GroupByKey` does the grouping. A `Shuffle` decides what passes through it, which depends on the runner:

    shuffle.pack([("trace-1", item), ...])     (key, bytes) elements for GroupByKey
    unpack(values, Item)                       the items again, from one key's grouped values

An item is anything that msgspec can encode. All items with one key end in the same group, but a group may hold several
keys, so an item must carry its own. To keep memory flat, `stash` an item's bulk and put the returned `Payload` in it.
"""

import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar
from zlib import crc32

import msgspec

Keyed = tuple[str, bytes]
"""An element for `GroupByKey`: a group's key, and some of the group's items, encoded."""


class ScratchRef(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Where some bytes are in a scratch file."""

    path: str
    offset: int
    length: int


Payload = bytes | ScratchRef
"""Bytes, or a reference to them. `fetch` returns the bytes of either."""

encode = msgspec.msgpack.Encoder().encode
_decode_payload = msgspec.msgpack.Decoder(Payload).decode


class Shuffle(ABC):
    buffer_bytes: ClassVar[int]
    """How much bulk a step should collect before it calls `stash` and `pack`."""
    zstd_level: ClassVar[int]
    """How hard to compress the records that are carried along."""
    on_one_machine: ClassVar[bool]
    """Whether later steps see the same disk, and so can read a local input file again."""

    @abstractmethod
    def stash(self, pieces: list[bytes]) -> list[Payload]:
        """Put bulk data where a later step can `fetch` it."""

    @abstractmethod
    def group_of(self, key: str) -> str:
        """The key that `GroupByKey` sees."""

    def pack(self, items: Iterable[tuple[str, object]]) -> Iterator[Keyed]:
        """One element for each group that the items fall in."""
        groups: dict[str, list[object]] = {}
        for key, item in items:
            groups.setdefault(self.group_of(key), []).append(item)
        keys = sorted(groups)
        return zip(keys, map(encode, self.stash([encode(groups[key]) for key in keys])), strict=True)


@dataclass(frozen=True)
class ClusterShuffle(Shuffle):
    """For Flink and Dataflow. Their workers share no disk, and their shuffle spills, so the data itself goes in it."""

    buffer_bytes = 32 << 20  # The more of a trace is compressed together, the less is shuffled.
    zstd_level = 1
    on_one_machine = False

    def stash(self, pieces: list[bytes]) -> list[Payload]:
        return list(pieces)

    def group_of(self, key: str) -> str:
        return key


@dataclass(frozen=True)
class LocalShuffle(Shuffle):
    """For the direct runner, which holds every shuffled element in memory.

    The data goes to scratch files and only references are shuffled. Keys are hashed into 128 groups, so that there are
    few references however many keys there are.
    """

    folder: str
    buffer_bytes = 8 << 20
    zstd_level = -5
    on_one_machine = True

    def stash(self, pieces: list[bytes]) -> list[Payload]:
        if not pieces:
            return []
        descriptor, path = tempfile.mkstemp(dir=self.folder)
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
        ends = accumulate(map(len, pieces))
        return [ScratchRef(path, end - len(piece), len(piece)) for piece, end in zip(pieces, ends, strict=True)]

    def group_of(self, key: str) -> str:
        return f"{crc32(key.encode()) % 128:03}"


def shuffle_for(scratch: str | None) -> Shuffle:
    """The local shuffle if there is a scratch folder, else the cluster's."""
    return ClusterShuffle() if scratch is None else LocalShuffle(scratch)


def fetch(payload: Payload) -> bytes:
    if isinstance(payload, bytes):
        return payload
    descriptor = os.open(payload.path, os.O_RDONLY)
    try:
        return os.pread(descriptor, payload.length, payload.offset)
    finally:
        os.close(descriptor)


def packed_size(value: bytes) -> int:
    """How many bytes of items the value of a packed element stands for."""
    payload = _decode_payload(value)
    return len(payload) if isinstance(payload, bytes) else payload.length


def unpack[T](values: Iterable[bytes], kind: type[T]) -> Iterator[T]:
    """The items in the values of packed elements, decoded one value at a time."""
    decode = msgspec.msgpack.Decoder(list[kind]).decode  # type: ignore[valid-type]
    for value in values:
        yield from decode(fetch(_decode_payload(value)))
