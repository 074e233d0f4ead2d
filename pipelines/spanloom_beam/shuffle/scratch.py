"""Where the direct runner keeps bulk data. Its shuffle lives in memory, so only references go through it."""

import os
import tempfile
from typing import NamedTuple


class ScratchRef(NamedTuple):
    path: str
    offset: int
    length: int


Payload = bytes | ScratchRef


def fetch(payload: Payload) -> bytes:
    if isinstance(payload, bytes):
        return payload
    with open(payload.path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), payload.length, payload.offset)


class Spool:
    """Appends to one private file in the scratch folder. With no such folder, the bytes travel themselves."""

    def __init__(self, folder: str | None) -> None:
        self._folder, self._path, self._size = folder, "", 0

    def stash(self, pieces: list[bytes]) -> list[Payload]:
        if self._folder is None or not pieces:
            return list(pieces)
        if not self._path:
            descriptor, self._path = tempfile.mkstemp(dir=self._folder)
            os.close(descriptor)
        with open(self._path, "ab") as file:
            file.writelines(pieces)
        extents: list[Payload] = []
        for piece in pieces:
            extents.append(ScratchRef(self._path, self._size, len(piece)))
            self._size += len(piece)
        return extents
