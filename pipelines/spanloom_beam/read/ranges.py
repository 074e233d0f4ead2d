"""Dividing the input into tasks of about the same size."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spanloom_beam.storage import File, Storage

TASK_BYTES = 32 << 20
_FILES_PER_TASK = 500
_FIRST_LINE = 4 << 20
STANDARD_INPUT = "-"


class FileRange(NamedTuple):
    """A file, or a byte range of a large JSONL file."""

    file: File
    root: str
    """The input folder that it was found in. An ATIF document may refer only to files in that folder."""
    named: bool
    """Whether the user named this very file. One that was found in a folder is skipped if it holds something else."""
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return (self.file.size if self.stop is None else self.stop) - self.start


def _is_plain_jsonl(file: File, store: Storage) -> bool:
    try:
        with store.open_file(file.path) as stream:
            first = stream.readline(_FIRST_LINE).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError:
        return False  # Reading it will say why, or read it whole.
    if len(first) >= _FIRST_LINE - 8:  # A collector's requests can be this long, and are one to a line.
        return first.startswith(b'{"resource')
    return first.startswith(b'{"') and first.endswith(b"}")


def plan_reads(
    files: Iterable[FileRange], store: Storage, *, task_bytes: int = TASK_BYTES
) -> Iterator[list[FileRange]]:
    """Tasks of about `task_bytes` each: large JSONL files are divided, and small files share a task."""
    return group_into_tasks(
        (piece for whole in files for piece in _divide(whole, store, task_bytes)), task_bytes=task_bytes
    )


def _divide(whole: FileRange, store: Storage, task_bytes: int) -> list[FileRange]:
    if whole.file.size <= 1.5 * task_bytes or not _is_plain_jsonl(whole.file, store):
        return [whole]
    starts = range(0, whole.file.size - task_bytes // 2, task_bytes)
    stops = [*starts[1:], whole.file.size]
    return [whole._replace(start=start, stop=stop) for start, stop in zip(starts, stops, strict=True)]


def group_into_tasks(parts: Iterable[FileRange], *, task_bytes: int = TASK_BYTES) -> Iterator[list[FileRange]]:
    """Put small files together in tasks, without opening any."""
    task: list[FileRange] = []
    size = 0
    for part in parts:
        task.append(part)
        size += json_bytes(part)
        if size >= task_bytes or len(task) == _FILES_PER_TASK:
            yield task
            task, size = [], 0
    if task:
        yield task


def json_bytes(part: FileRange) -> int:
    """Roughly how many bytes of JSON it holds."""
    return part.size * (6 if part.file.path.endswith((".gz", ".zst", ".tgz", ".bz2", ".xz", ".zip")) else 1)
