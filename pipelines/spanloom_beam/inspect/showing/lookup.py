"""From what a user types, a trace's id, the start of one or a session's id, to the traces that it means."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.outputs import FORMATS
from spanloom_beam.config import Config
from spanloom_beam.errors import UsageError
from spanloom_beam.inspect import runs
from spanloom_beam.inspect.nights import nights_in
from spanloom_beam.inspect.showing.search import ids_and_sessions
from spanloom_beam.inspect.showing.view import TraceView, from_dump, from_run
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.wording import counted

_MOST_MATCHES = 10_000
_MOST_LISTED = 8


class Match(NamedTuple):
    started_at: str
    trace_id: str
    session_id: str | None
    folder: str
    """The run that holds it. Empty for a dump."""


def look_up(text: str, paths: list[str], source: str, *, only: str | None, read_inputs: bool) -> Iterator[TraceView]:
    """The traces that `text` means in a run, a folder of nights or a dump. A session's come in time order.

    Raises:
        UsageError: There is none, or `text` is the start of several ids.
    """
    folder, part = runs.run_around(paths[0]) if len(paths) == 1 else (None, None)
    view_in = partial(from_run, only=only or (part if part in runs.readers(FORMATS) else None), read_inputs=read_inputs)
    by_path = [[folder]] if folder else [[night.folder for night in nights_in(path)] for path in paths]
    folders = list(chain.from_iterable(by_path))
    if matches := _chosen(text, (match for each in folders for match in _matches_in_run(text, each))):
        return (view_in(match.trace_id, match.folder) for match in matches)
    if folder:  # Its inputs may hold a trace that it has no row for.
        return iter([view_in(text, folder)])
    config = Config.model_validate({"inputs": paths, "from": source})
    try:
        return _from_dump(text, config, partial(from_dump, config=config, only=only))
    except UsageError:
        if not folders:
            raise
    raise UsageError(
        f"no trace or session has the id {text} in the {counted(len(folders), 'run')} in {', '.join(paths)}"
    )


def _from_dump(text: str, config: Config, view_of: Callable[[str], TraceView]) -> Iterator[TraceView]:
    try:
        return iter([view_of(text)])
    except UsageError:
        files = [part for part in match_inputs(config)[0] if part.file.version is not None]  # A pipe is used up.
        found = (Match(*each, "") for each in ids_and_sessions(text, files, config))
        if matches := _chosen(text, found):
            return (view_of(match.trace_id) for match in matches)
        raise


def _matches_in_run(text: str, folder: str) -> Iterator[Match]:
    """Of the run's formats, only the smallest that holds every trace is read."""
    found = runs.open_run(folder)
    readers = runs.readers(name for name in FORMATS if name in found["options"]["to"])
    whole = [name for name in readers if not FORMATS[name].is_training_set] or list(readers)
    # A format may hold the row as JSON inside JSON, so only a part that needs no escaping is looked for.
    spelled = max(re.split(rb"\\.", jsonio.dumps(text)[1:-1]), key=len)
    if whole:
        name = min(whole, key=partial(_bytes_of, found))
        for rows in runs.read_lines(folder, name, lambda line: readers[name].rows(line) if spelled in line else []):
            yield from (Match(row.started_at or "", row.trace_id, row.session_id, folder) for row in rows)
    without_rows = [each.trace_id for each in runs.read_rejections(folder) if (each.trace_id or "").startswith(text)]
    without_rows += [each.trace_id for each in runs.read_exclusions(folder) if each.trace_id.startswith(text)]
    yield from (Match("", trace_id, None, folder) for trace_id in without_rows if trace_id)


def _bytes_of(manifest: Json, name: str) -> int:
    return sum(entry["bytes"] for entry in manifest["files"] if entry["path"].startswith(f"{name}/"))


def _chosen(text: str, candidates: Iterable[Match]) -> list[Match]:
    """A whole id comes before a session's id, and that before the start of an id."""
    whole: dict[tuple[str, str], Match] = {}
    session: dict[tuple[str, str], Match] = {}
    started: dict[tuple[str, str], Match] = {}
    for match in candidates:
        key = match.trace_id, match.folder
        if match.trace_id == text:
            whole.setdefault(key, match)
        elif match.session_id == text:
            session.setdefault(key, match)
        elif match.trace_id.startswith(text) and len(started) < _MOST_MATCHES:
            started.setdefault(key, match)
    if not (whole or session) and len(ids := sorted({trace_id for trace_id, _ in started})) > 1:
        listed = ", ".join(islice(ids, _MOST_LISTED)) + (" and more" if ids[_MOST_LISTED:] else "")
        raise UsageError(f"several traces have an id that starts with {text}: {listed}")
    return sorted((whole or session or started).values(), key=lambda match: (match.started_at, match.trace_id))
