"""From the inputs that a user names to the pieces of work that read them."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from fnmatch import fnmatchcase
from glob import glob
from pathlib import PurePath
from typing import NamedTuple

from spanloom.jsonio import Json
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.errors import UsageError
from spanloom_beam.storage import File, manifest

TASK_BYTES = 32 << 20
_FILES_PER_TASK = 500
_DATE = re.compile(r"\{date([+-]\d{1,3})?(?::([^{}]+))?\}")
_MAGIC = re.compile(r"[*?\[]")
_JSON_NAME = re.compile(r"\.((json|jsonl|ndjson)(\.(bz2|xz|zip))?|gz|gzip|zst|zstd)$", re.IGNORECASE)


class FileRange(NamedTuple):
    """A file, or a byte range of a large JSONL file."""

    file: File
    root: str
    """The folder that it was found under, which references to other files may not leave."""
    named: bool
    """It was asked for by name. A file that was only found in a folder is skipped if it is something else."""
    start: int = 0
    stop: int | None = None

    @property
    def is_named_like_json(self) -> bool:
        return bool(_JSON_NAME.search(self.file.path))

    @property
    def size(self) -> int:
        return (self.file.size if self.stop is None else self.stop) - self.start


def dated(path: str, day: date | None) -> str:
    """Fill `{date}`, `{date-1}` or `{date+1:%Y/%m/%d}`."""

    def fill(match: re.Match[str]) -> str:
        if day is None:
            raise UsageError(f"{path} has {match[0]} in it, so --date is needed")
        return (day + timedelta(days=int(match[1] or 0))).strftime(match[2] or "%Y-%m-%d")

    return _DATE.sub(fill, path)


def _matches(names: list[str], patterns: list[str]) -> bool:
    """Whether a path, or a folder that it is in, matches a glob. Both are given as their segments."""
    if not patterns:
        return True
    if patterns[0] == "**":
        return any(_matches(names[skipped:], patterns[1:]) for skipped in range(len(names)))
    return bool(names) and fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def _finished(folder: str) -> Json | None:
    """The manifest of the run in a folder, if it holds one."""
    try:
        return manifest.read_manifest(folder)
    except (ValueError, OSError):
        return None


def _under(folder: str, source: str, pattern: str = "") -> list[FileRange]:
    """A folder's files, less hidden ones, work in progress, and what earlier runs wrote in another format."""
    skip = len(storage.join(folder, ""))
    files = sorted(storage.walk(folder))
    patterns = pattern.split("/") if pattern else []
    wanted: set[str] = set()
    runs = set()
    for file in files:
        run, _, name = file.path.rpartition("/")
        if name == manifest.NAME and (finished := _finished(run)):
            runs.add(run)
            if source != "spans" or file.path[skip:] == name:
                shards = manifest.listed_files(finished, "otel" if source == "spans" else source)
                wanted.update(storage.join(run, shard) for shard in shards)
    return [
        FileRange(file, folder, named=False)
        for file in files
        if _matches(names := file.path[skip:].split("/"), patterns)
        and not any(name.startswith(".") or manifest.WORK_FOLDER.fullmatch(name) for name in names)
        and (file.path in wanted or not _is_output(file.path, runs))
    ]


def _is_output(path: str, runs: set[str]) -> bool:
    folder, _, name = path.rpartition("/")
    run, _, kind = folder.rpartition("/")
    if name == manifest.NAME and folder in runs:
        return True
    return run in runs and kind in manifest.FOLDERS and bool(manifest.FILE_NAME.search(path))


def _expand(path: str, source: str) -> list[FileRange]:
    """A name is taken literally first, so that brackets in it need no escaping."""
    if file := storage.find(path):
        return [FileRange(file, os.path.dirname(path), named=True)]
    magic = _MAGIC.search(path)
    if (found := _under(path, source)) or not magic:
        return found
    if storage.is_url(path):
        base = path[: magic.start()].rpartition("/")[0]
        return _under(base, source, path[len(base) + 1 :].rstrip("/"))
    paths = [each for each in sorted(glob(path, recursive=True)) if not manifest.WORK_FOLDER.search(each)]
    base = os.path.dirname(path[: magic.start()])
    found = [part for each in paths if os.path.exists(each) for part in _expand(each, source)]
    found += [
        FileRange(File(each, 0, 0), base, named=False) for each in paths if not os.path.exists(each)
    ]  # Broken links.
    near = {folder for part in found for folder in PurePath(part.file.path).parents[:2]}
    runs = {str(folder) for folder in near if _finished(str(folder))}
    meant = {source, *path.split("/")[:-1]}  # A run's folder is read if the glob names it, or it holds the format.
    return [
        part._replace(root=base, named=False)
        for part in found
        if not _is_output(str(own := PurePath(part.file.path)), runs) or own.parent.name in meant & manifest.FOLDERS
    ]


def match_inputs(config: Config) -> tuple[list[FileRange], list[str]]:
    """Each file once, and the inputs for a neighbouring day that matched nothing.

    Raises:
        UsageError: Any other input matches nothing.
    """
    out = storage.resolved(dated(config.out, config.date)) if config.out else None
    found: dict[str, FileRange] = {}
    absent = []
    for pattern in config.inputs:
        path = dated(pattern, config.date)
        storage.check_supported(path)
        parts = {storage.resolved(part.file.path): part for part in _expand(path, config.source)}
        parts = {place: part for place, part in parts.items() if not (out and _is_output(place, {out}))}
        if not parts:
            if not any(match[1] for match in _DATE.finditer(pattern)):
                raise UsageError(f"no input matches {path}")
            absent.append(path)
        found |= {place: part for place, part in parts.items() if place not in found}
    if not found:
        raise UsageError("no input matched" if config.inputs else "name at least one INPUT")
    return list(found.values()), absent


def _is_plain_jsonl(file: File) -> bool:
    try:
        with storage.open_file(file.path) as stream:
            first = stream.readline(4 << 20).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError:
        return False  # Reading it will say why, or read it whole.
    return first.startswith(b'{"') and first.endswith(b"}") and len(first) < (4 << 20) - 8


def plan_reads(files: Iterable[FileRange], *, task_bytes: int = TASK_BYTES) -> Iterator[list[FileRange]]:
    """Tasks of about `split_bytes` each: large JSONL files are divided, and small files share a task."""
    return group_into_tasks((piece for whole in files for piece in _divide(whole, task_bytes)), task_bytes=task_bytes)


def _divide(whole: FileRange, task_bytes: int) -> list[FileRange]:
    if whole.file.size <= 1.5 * task_bytes or not _is_plain_jsonl(whole.file):
        return [whole]
    starts = range(0, whole.file.size - task_bytes // 2, task_bytes)
    stops = [*starts[1:], whole.file.size]
    return [whole._replace(start=start, stop=stop) for start, stop in zip(starts, stops, strict=True)]


def group_into_tasks(parts: Iterable[FileRange], *, task_bytes: int = TASK_BYTES) -> Iterator[list[FileRange]]:
    """Small files together, without opening any."""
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
    return part.size * (6 if part.file.path.endswith((".gz", ".zst")) else 1)
