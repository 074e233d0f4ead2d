"""Checking ATIF files. They are found and read as `convert --from atif` finds and reads them."""

from collections.abc import Iterator

from spanloom import Rejected, check_atif
from spanloom.atif_reader import MAX_SIZE
from spanloom.rows.options import Limits
from spanloom_beam import storage
from spanloom_beam.errors import UsageError
from spanloom_beam.read import documents
from spanloom_beam.read.file_reader import FileReader, frames_of, open_input
from spanloom_beam.read.listing import files_of
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import FROM_ENVIRONMENT

Checked = tuple[str, list[str]]
"""Where a document is, and its faults."""


def check_paths(paths: list[str]) -> Iterator[Checked]:
    """Raises `UsageError`, before anything is checked, if a path matches no file."""
    files: dict[str, FileRange] = {}
    for path in paths:
        storage.check_supported(path)
        # A run may hold its documents in either folder.
        found = [part for folder in ("atif", "atif-files") for part in files_of(FROM_ENVIRONMENT, path, folder)]
        if not found:
            raise UsageError(f"no input matches {path}")
        files |= {storage.resolved(part.file.path): part for part in found if part.named}
        for part in found:
            files.setdefault(storage.resolved(part.file.path), part)
    for part in files.values():
        path = part.file.path
        try:
            with open_input(part.file, FROM_ENVIRONMENT) as stream:
                yield from _check_file(FileReader(stream, part, Limits()), part)
        except Rejected as fault:
            yield path, [fault.detail]
        except OSError as error:
            yield path, [f"cannot be read: {error.strerror or error}"]


def _check_file(reader: FileReader, part: FileRange) -> Iterator[Checked]:
    path = part.file.path
    if not part.named and documents.is_other_file(reader, path, "atif"):
        return
    documents.check_form(reader, "atif")
    is_empty_document = not reader.start.strip() and ".jsonl" not in path and ".ndjson" not in path
    if is_empty_document or documents.is_one_document(reader, part):
        faults = _faults(reader.read_all(MAX_SIZE))
        yield path, [reader.fault.detail, *faults] if reader.fault else faults
        return
    for frame in frames_of(reader, part, Limits(), streams=documents.what_streams(reader, "atif")):
        place = f"{path}:{frame.line}" + ("" if frame.array is None else f" (byte {frame.offset})")
        yield place, [frame.fault.detail] if frame.fault else _faults(frame.data)


def _faults(document: bytes) -> list[str]:
    return list(map(str, check_atif(document)))
