"""The files inside a tar or zip archive."""

import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO, cast

from spanloom.errors import Reason, Rejected
from spanloom_beam.read.file_reader import FileReader

Member = tuple[str, IO[bytes] | Rejected]
"""A file's name in the archive, and its content or why that cannot be opened."""


class _Watched:
    """A tar's bytes. `tarfile` takes a cut or damaged header for the end, so what is really there must be known."""

    def __init__(self, content: FileReader) -> None:
        self._content = content
        self.size = self.data_end = 0

    def read(self, _: int = 0) -> bytes:
        chunk = self._content.read()
        if data := chunk.rstrip(b"\0"):
            self.data_end = self.size + len(data)
        self.size += len(chunk)
        return chunk


def tar_members(content: FileReader) -> Iterator[Member]:
    """Raises `Rejected`, after the members that precede it, for damage to the archive."""
    watched = _Watched(content)
    try:
        with tarfile.open(fileobj=cast(IO[bytes], watched), mode="r|") as archive:
            while member := archive.next():
                if member.isfile() and (stream := archive.extractfile(member)):
                    yield member.name, stream
            end = archive.offset
    except tarfile.TarError as error:
        raise content.fault or Rejected(Reason.FILE_CUT, f"The tar archive is cut or damaged ({error}).") from None
    while watched.read():
        pass
    if content.fault:
        raise content.fault
    if watched.data_end > end or watched.size < end + tarfile.BLOCKSIZE:
        raise Rejected(Reason.FILE_CUT, f"The tar archive is cut or damaged at byte {end}. What precedes was read.")


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    """Raises `Rejected` if the archive's directory cannot be read."""
    try:
        archive = zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise Rejected(Reason.FILE_UNREADABLE, f"The zip archive is cut or damaged ({error}).") from None
    for member in sorted(archive.infolist(), key=lambda member: member.header_offset):
        if member.filename.endswith("/"):
            continue
        try:
            if not 0 <= member.header_offset < archive.start_dir:
                raise ValueError("bad offset")
            opened = archive.open(member)
        except zipfile.BadZipFile, RuntimeError, ValueError:
            detail = "It is encrypted, damaged, or compressed by a method that is not read."
            yield member.filename, Rejected(Reason.FILE_UNREADABLE, detail)
        else:
            with opened:
                yield member.filename, opened
