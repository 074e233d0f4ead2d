"""From the paths, folders and globs that a user names to a list of files."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import escape, glob
from pathlib import PurePath

from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.days import DATE_PLACEHOLDER, dated, neighbour_of
from spanloom_beam.errors import UsageError
from spanloom_beam.read.ranges import STANDARD_INPUT, FileRange
from spanloom_beam.storage import File, Storage, manifest

_MAGIC = re.compile(r"[*?\[]")


def _matches(names: list[str], patterns: list[str]) -> bool:
    """Whether a path, or a folder that it is in, matches a glob. Both are given as their segments."""
    if not patterns:
        return True
    if patterns[0] == "**":
        return any(_matches(names[skipped:], patterns[1:]) for skipped in range(len(names)))
    return bool(names) and fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def _expand(pattern: str) -> Iterator[str]:
    """The local paths that match. `glob` itself would follow a loop of links under `**` until the system stops it."""
    names = pattern.split("/")
    if "**" not in names:
        yield from glob(pattern)
        return
    at = names.index("**")
    rest = "/".join(names[at + 1 :])
    for top in glob("/".join([*names[:at], ""])) if at else [""]:
        if not rest:
            yield from glob(os.path.join(escape(top), "*"))  # Folders are read at any depth anyway.
            continue
        visited = set()
        for folder, inner, _ in os.walk(top or ".", followlinks=True):
            is_new = (real := os.path.realpath(folder)) not in visited
            visited.add(real)
            inner[:] = sorted(name for name in inner if is_new and not name.startswith("."))
            if is_new:
                yield from _expand(os.path.join(escape(folder if top else folder[2:]), rest))


def _manifest_in(store: Storage, folder: str) -> Json | None:
    """The manifest of the run in a folder, if it holds one."""
    try:
        return manifest.read_manifest(folder, store)
    except ValueError, OSError:
        return None


def _files_under(store: Storage, folder: str, source: str, pattern: str = "") -> list[FileRange]:
    """A folder's files, except hidden ones, unfinished runs, and the shards of earlier runs that are not `source`."""
    skip = len(storage.join(folder, ""))
    files = sorted(store.walk(folder))
    patterns = pattern.split("/") if pattern else []
    wanted: set[str] = set()
    runs = set()
    for file in files:
        run, _, name = file.path.rpartition("/")
        if name == manifest.NAME and (finished := _manifest_in(store, run)):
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
    if name == manifest.NAME and folder in runs:
        return True
    return _folder_in_run(path, runs) is not None


def _folder_in_run(path: str, runs: set[str]) -> str | None:
    """Which of a run's folders holds this shard, directly or in a split."""
    run = path.rpartition("/")[0]
    for _level in range(2):
        run, _, kind = run.rpartition("/")
        if run in runs and kind in FOLDERS and manifest.FILE_NAME.search(path):
            return kind
    return None


def files_of(store: Storage, path: str, source: str) -> list[FileRange]:
    """The files for one input, which is tried as a plain path first, so that brackets in a name need no escaping."""
    if path == STANDARD_INPUT:
        return [FileRange(File(path, 0, None), "", named=True)]
    if file := store.find(path):
        return [FileRange(file, os.path.dirname(path), named=True)]
    magic = _MAGIC.search(path)
    if (found := _files_under(store, path, source)) or not magic:
        return found
    if storage.is_url(path):
        base = path[: magic.start()].rpartition("/")[0]
        return _files_under(store, base, source, path[len(base) + 1 :].rstrip("/"))
    paths = [each for each in sorted(set(_expand(path))) if not manifest.WORK_FOLDER.search(each)]
    base = os.path.dirname(path[: magic.start()])
    found = [part for each in paths if os.path.exists(each) for part in files_of(store, each, source)]
    found += [
        FileRange(File(each, 0, 0), base, named=False) for each in paths if not os.path.exists(each)
    ]  # Broken links.
    near = {folder for part in found for folder in PurePath(part.file.path).parents[:3]}
    runs = {str(folder) for folder in near if _manifest_in(store, str(folder))}
    meant = {source, *path.split("/")[:-1]}  # A run's folder is read if the glob names it, or it holds the format.
    return [
        part._replace(root=base, named=False)
        for part in found
        if not _is_output(own := str(PurePath(part.file.path)), runs) or _folder_in_run(own, runs) in meant
    ]


def _score_files(store: Storage, config: Config) -> set[str]:
    """They may lie among the dumps, and so may those of the neighbouring days."""
    days = {config.date, *(neighbour_of(pattern, config.date) or config.date for pattern in config.inputs)}
    paths = {dated(pattern, day) for pattern in config.scores for day in days}
    for path in paths:
        storage.check_supported(path)
    return {storage.resolved(part.file.path) for path in paths for part in files_of(store, path, config.source)}


def match_inputs(config: Config) -> tuple[list[FileRange], list[str]]:
    """The matching files, each once; and those inputs with `{date-1}` or the like that matched nothing.

    Raises:
        UsageError: Any other input matches nothing.
    """
    out = storage.resolved(dated(config.out, config.date)) if config.out else None
    store = Storage(config.beam_options)
    found: dict[str, FileRange] = {}
    absent = []
    scores = _score_files(store, config)
    for pattern in config.inputs:
        path = dated(pattern, config.date)
        storage.check_supported(path)
        if path == STANDARD_INPUT and config.runner != "direct":
            raise UsageError("only the direct runner can read standard input")
        parts = {storage.resolved(part.file.path): part for part in files_of(store, path, config.source)}
        parts = {place: part for place, part in parts.items() if not (out and _is_output(place, {out}))}
        parts = {place: part for place, part in parts.items() if part.named or place not in scores}
        if not parts:
            if not any(match[1] for match in DATE_PLACEHOLDER.finditer(pattern)):
                raise UsageError(f"no input matches {path}")
            absent.append(path)
        found |= {place: part for place, part in parts.items() if place not in found}
    if not found:
        raise UsageError("no input matched" if config.inputs else "name at least one INPUT")
    return list(found.values()), absent
