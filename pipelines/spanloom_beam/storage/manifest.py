"""`manifest.json`: writing it commits a run, and its `files` are the authority on what belongs to the run."""

import re
from collections.abc import Iterable

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS, SPLIT_NAME
from spanloom_beam import storage
from spanloom_beam.storage import Storage

NAME = "manifest.json"
REPORT = "report.html"
"""The page that `spanloom report` writes beside it."""
FORMAT_VERSION = 1
FILE_NAME = re.compile(r"(/part-[^/]+|\.parquet|-[0-9a-f]{16}\.\w+)$")
"""How the path of a file that a run writes ends."""
MADE_NAME = re.compile(r"-(\d{5}-[0-9a-f]{12}\.(jsonl(\.gz|\.zst)?|parquet)|[0-9a-f]{16}\.\w+)$")
"""The same, strictly: with the random or hashed part that a file from elsewhere would not have."""
WORK_PREFIX = "_spanloom-"
WORK_FOLDER = re.compile(rf"{WORK_PREFIX}[0-9a-f]{{16}}")


def is_own_file(path: object) -> bool:
    """Whether a path, as a manifest lists it, is one that a run can have written. No other is ever deleted."""
    folder, _, name = str(path).partition("/")
    split, _, shard = name.partition("/")
    if shard.startswith("part-") and SPLIT_NAME.fullmatch(split):
        name = shard
    return folder in FOLDERS and name not in ("", ".", "..") and "/" not in name


def read_manifest(folder: str, store: Storage) -> Json | None:
    """A finished run's manifest; None if there is no such file.

    Raises:
        ValueError: The file is there, and is not the manifest of a run.
    """
    path = storage.join(folder, NAME)
    if store.find(path) is None:
        return None
    try:
        manifest = jsonio.decode(store.read(path))
        if "counts" in manifest and all(is_own_file(entry["path"]) for entry in manifest["files"]):
            if manifest["format_version"] > FORMAT_VERSION:
                raise ValueError(f"{path} was written by a newer spanloom")
            return dict(manifest)
    except (*jsonio.DECODE_ERRORS, TypeError, KeyError, RecursionError):
        pass
    raise ValueError(f"{path} is not the manifest of a spanloom run")


def listed_files(manifest: Json | None, folder: str | None = None) -> list[str]:
    """The paths of a run's files, or of those in one of its folders, relative to the run."""
    paths = [entry["path"] for entry in manifest["files"]] if manifest else []
    return [path for path in paths if folder is None or path.startswith(f"{folder}/")]


def own_traces(manifest: Json) -> int:
    """How many traces belong to the run, and not to the days around it."""
    return sum(trace_outcomes(manifest).values())


def trace_outcomes(manifest: Json) -> dict[str, int]:
    """What became of the run's own traces. `traces_filtered` also holds those of other days; this does not."""
    counts = manifest["counts"]
    filtered = counts["traces_filtered"] - counts.get("traces_outside_window", 0) - counts.get("traces_late", 0)
    return {"converted": counts["traces_converted"], "rejected": counts["traces_rejected"], "filtered": filtered}


def worst_losses(manifest: Json, formats: Iterable[str]) -> dict[str, int]:
    """Formats mostly repeat one another's losses, so each loss gets its highest count, not their sum."""
    worst: dict[str, int] = {}
    for name in formats:
        for code, count in manifest["losses"][name].items():
            worst[code] = max(worst.get(code, 0), count)
    return worst
