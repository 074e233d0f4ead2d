"""ATIF files as they were written: reading, probing and finding them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path
from typing import IO

from spanloom.atif_reader import locations, syntax
from spanloom.atif_reader.blocks import Block, references, trajectories
from spanloom.atif_reader.syntax import Cut
from spanloom.atif_reader.upgrade import upgrade_atif
from spanloom.errors import Rejected
from spanloom.formats.atif import AtifTrajectory
from spanloom.losses import warn

StrPath = str | os.PathLike[str]
Source = StrPath | bytes | IO[bytes]

_CHUNK = 1 << 16
_VERSION_PREFIX = "ATIF-v"


@dataclass(frozen=True, slots=True)
class AtifFile:
    """One ATIF document as it was read."""

    document: Block
    """The top-level object. For a damaged file it holds only what could be parsed."""
    cut: Cut | None = None
    path: Path | None = None

    @property
    def units(self) -> int:
        """The number of trajectories plus steps, counting embedded, unreadable and half-written ones."""
        whole = sum(1 + len(trajectory.steps or ()) for trajectory in trajectories(self.document))
        return whole + bool(self.cut and self.cut.step)

    def named_files(self, folder: StrPath | None = None) -> list[str]:
        """Paths of the continuation and subagent files, resolved from `folder` or this file's. URLs are skipped."""
        names = [self.document.continued_trajectory_ref]
        names += [ref.trajectory_path for each in trajectories(self.document) for ref in references(each)]
        base = os.fspath(folder) if folder is not None else os.path.dirname(self.path or "")
        return [locations.join(base, name) for name in names if name and not locations.is_url(name)]

    def to_json(self) -> str:
        """The JSON value that was read, with its unknown members, its nulls and its spelling of numbers."""
        return self.document.to_json()

    def to_trajectory(self) -> AtifTrajectory:
        """Upgrade as `upgrade_atif` does, and log one warning per kind of repair."""
        trajectory = upgrade_atif(self.document.raw, cut=self.cut)
        warn(trajectory.all_losses())
        return trajectory


def parse_atif(data: bytes | str) -> AtifFile:
    """Read a document of any version from its text, keeping bad blocks and salvaging what precedes a cut.

    Raises:
        Rejected: The text does not begin as a JSON object, or exceeds the size or nesting limit.
    """
    value, cut, _ = syntax.decode(data, keep_spelling=True)
    return AtifFile(Block(AtifTrajectory, value), cut)


def read_atif(source: Source) -> AtifFile:
    """Read a document from a path, a binary stream or bytes, as `parse_atif` does. May also raise `OSError`."""
    if not isinstance(source, str | os.PathLike):
        return parse_atif(read_bytes(source))
    with naming(source):
        return replace(parse_atif(read_bytes(source)), path=Path(source))


def probe_atif(source: Source) -> str | None:
    """The `schema_version` of an ATIF document, whatever follows it, or None for anything else.

    Bytes may be just the head of a file. A path or stream is read in full only if its head has no version.
    """
    try:
        with _opened(source) as stream:
            data = stream.read(_CHUNK)
            version = _declared_version(data)
            if version is None and (data.isspace() or syntax.starts_object(data)) and (rest := read_bytes(stream)):
                version = _declared_version(data + rest)
    except OSError, Rejected, RecursionError:
        return None
    return version if isinstance(version, str) and version.startswith(_VERSION_PREFIX) else None


def _declared_version(data: bytes) -> object:
    if _VERSION_PREFIX.encode() not in data or not syntax.starts_object(data):
        return None
    # Nearly every file opens with its version, and then nothing after it is parsed.
    early = syntax.salvage(data[:256]).value
    return (early if "schema_version" in early else syntax.salvage(data).value).get("schema_version")


def find_atif(root: StrPath) -> list[Path]:
    """Every `*.json` file under a folder that holds ATIF, sorted. A file is returned as it is.

    Raises:
        OSError: `root` does not exist. Folders below it that cannot be read are skipped.
    """
    if not os.path.isdir(root):
        os.stat(root)
        return [Path(root)]
    return [path for path in files_under(root) if path.name.endswith(".json") and probe_atif(path)]


def files_under(folder: StrPath) -> list[Path]:
    """The regular files at any depth, sorted."""
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [Path(path) for path in sorted(paths) if os.path.isfile(path)]


def read_bytes(source: Source) -> bytes:
    """All of a source, refused as soon as it is known to be too large."""
    if isinstance(source, bytes):
        return source
    buffer = BytesIO()
    with _opened(source) as stream:
        if isinstance(stream, BufferedReader) and isinstance(stream.raw, FileIO):
            syntax.check_size(os.fstat(stream.fileno()).st_size)
        while chunk := stream.read(_CHUNK):
            buffer.write(chunk)
            syntax.check_size(buffer.tell())
    return buffer.getvalue()


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Put a file's name in any rejection."""
    try:
        yield
    except Rejected as error:
        raise Rejected(error.reason, f"{os.fspath(path)}: {error.detail}") from None


@contextmanager
def _opened(source: Source) -> Iterator[IO[bytes]]:
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as stream:
            yield stream
    else:
        yield BytesIO(source) if isinstance(source, bytes) else source
