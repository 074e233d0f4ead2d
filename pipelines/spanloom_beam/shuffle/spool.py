"""Where the direct runner keeps bulk data. Its shuffle lives in memory, so only references go through it."""

import os
import tempfile
from typing import NamedTuple


class Extent(NamedTuple):
    path: str
    offset: int
    length: int


Blob = bytes | Extent


def fetch(blob: Blob) -> bytes:
    if isinstance(blob, bytes):
        return blob
    with open(blob.path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), blob.length, blob.offset)


class Spool:
    """Appends to one private file in the scratch folder. With no such folder, the bytes travel themselves."""

    def __init__(self, folder: str | None) -> None:
        self._folder, self._path, self._size = folder, "", 0

    def stash(self, pieces: list[bytes]) -> list[Blob]:
        if self._folder is None or not pieces:
            return list(pieces)
        if not self._path:
            descriptor, self._path = tempfile.mkstemp(dir=self._folder)
            os.close(descriptor)
        with open(self._path, "ab") as file:
            file.writelines(pieces)
        extents: list[Blob] = []
        for piece in pieces:
            extents.append(Extent(self._path, self._size, len(piece)))
            self._size += len(piece)
        return extents
