"""Gather what `show` prints about one trace: from a dump, or from a run and its inputs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from msgspec.structs import replace

from spanloom import jsonio
from spanloom.convert import ConvertedTrace
from spanloom.errors import Reason
from spanloom.jsonio import Json
from spanloom.outputs import FORMATS, REJECTED
from spanloom.outputs.base import file_stem
from spanloom.reconstruct.explain import Finding, explain
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import ROW_KEY, Exclusion, Rejection, Row
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.days import dated
from spanloom_beam.errors import UsageError
from spanloom_beam.inspect import runs
from spanloom_beam.inspect.showing.search import find_trace, lines_of
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.wording import counted

_FOR_A_DUMP = ("atif", "chat")
_SPANS_READABLE = (Reason.SUMMARIES_ONLY, Reason.NO_MESSAGE_CONTENT, Reason.NO_MODEL_CALL)


@dataclass(slots=True)
class TraceView:
    trace_id: str
    origin: str
    """Where the conversations were read, in words."""
    lines: dict[str, list[bytes]] = field(default_factory=dict)
    """The trace's lines in each format that has any, the format to show first."""
    rejections: list[Rejection] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    tree: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def rows(self, name: str) -> list[Row]:
        return [row for line in self.lines.get(name, ()) for row in runs.readers([name])[name].rows(line)]

    def conversations(self, name: str) -> list[Conversation]:
        """The main one first."""
        trajectories = {
            (trajectory.extra or {}).get(ROW_KEY, {}).get("id"): trajectory
            for line in self.lines.get(name, ())
            for trajectory in runs.readers([name])[name].trajectory(jsonio.decode(line)).walk()
        }
        found = [Conversation(row, trajectories[row.id]) for row in self.rows(name) if row.id in trajectories]
        return sorted(found, key=lambda each: each.row.kind != "main")


def name_of(row: Row) -> str:
    return "main" if row.kind == "main" else f"{row.kind} {row.id[:8]}"


def _convert(trace_id: str, files: list[FileRange], config: Config, formats: Sequence[str]) -> TraceView:
    """Put the trace through the job's own stages, so that what is shown is what the job writes."""
    config = config.model_copy(update={"to": list(formats)})
    trace, rejections = find_trace(trace_id, files, config)
    view = TraceView(trace_id, "", rejections=rejections)
    if trace is None:
        return view
    sources = sorted({place.source for place in trace.places()})
    view.origin = ", ".join(sources[:3]) + (f" and {counted(len(sources) - 3, 'more file')}" if sources[3:] else "")
    converted: list[ConvertedTrace] = []
    (batch,) = convert([trace], config, each=converted.append)
    view.lines = {name: each.lines for one in converted for name, each in one.written.items() if each.lines}
    if batch.counts["counts", "traces_late"]:
        view.notes.append("These spans only judge or score the trace, whose own spans are not in this input.")
        view.tree = explain(trace.otel().spans, {})
    view.rejections += map(runs.read_rejection, lines_of(batch, REJECTED))
    if config.source == "spans" and (converted or any(each.reason in _SPANS_READABLE for each in view.rejections)):
        named = {name_of(each.row): each.trajectory for one in converted for each in one.conversations}
        view.tree = explain(trace.otel().spans, named)
    return view


def _is_known(view: TraceView) -> bool:
    return bool(view.lines or view.exclusions or view.tree) or any(
        each.trace_id == view.trace_id for each in view.rejections
    )


def from_dump(trace_id: str, config: Config, *, only: str | None = None) -> TraceView:
    """Raises `UsageError` if the inputs do not hold the trace."""
    files, _ = match_inputs(config)
    view = _convert(trace_id, files, config, [only] if only else _FOR_A_DUMP)
    if not _is_known(view):
        damage = "".join(f"; {each.source} was not read to its end ({each.reason})" for each in view.rejections[:3])
        raise UsageError(f"no trace has the id {trace_id} in {', '.join(config.inputs)}{damage}")
    return view


def from_run(trace_id: str, folder: str, *, only: str | None = None, read_inputs: bool = True) -> TraceView:
    """Raises `UsageError` if neither the run nor its inputs hold the trace."""
    found = runs.open_run(folder)
    written = found["options"]["to"]
    if only and only not in written:
        raise UsageError(f"the run in {folder} has no {only} rows; it has {', '.join(written)}")
    readers = runs.readers(name for name in FORMATS if name in written)
    formats = [only] if only else sorted(readers, key=lambda name: readers[name].rank)
    view = TraceView(trace_id, f"the run in {folder}")
    view.lines = {name: lines for name in formats if (lines := _lines_with(trace_id, folder, name))}
    view.rejections = [each for each in runs.read_rejections(folder) if each.trace_id == trace_id]
    view.exclusions = [each for each in runs.read_exclusions(folder) if each.trace_id == trace_id]
    shown = next(iter(view.lines), "atif")
    unshown = "" if formats else f"its {' and '.join(written)} output cannot be shown"
    try:
        if not read_inputs:
            raise UsageError("the run's inputs were left unread, as asked")
        files, config = _inputs_of(found, folder)
        again = _convert(trace_id, files, config, [shown] if view.lines else _FOR_A_DUMP)
        if not _is_known(again):
            raise UsageError("the run's inputs do not hold this trace")
    except UsageError as why:
        if _is_known(view):
            view.notes.append(f"No span tree: {why}.")
            return view
        if unshown:
            raise UsageError(f"cannot show {trace_id} from the run in {folder}: {unshown}, and {why}") from None
        raise UsageError(f"no trace has the id {trace_id} in the run in {folder} ({why})") from None
    if not view.lines and not any(each.stage == "convert" for each in view.rejections):
        cause = unshown or ("it was left out" if view.exclusions else "it was filtered out, or arrived later")
        again.notes.append(f"The run has no row to show for this trace: {cause}. This is what its inputs convert to.")
        again.exclusions = view.exclusions
        return again
    view.tree = again.tree
    if config.source != "spans":
        view.notes.append(f"No span tree: the run converted {config.source} files, not spans.")
    elif any(len(row.trace_ids or ()) > 1 for row in view.rows(shown)):
        view.notes.append("The row joins several traces, and the span tree is that of the last.")
    elif not _agree(view.rows(shown), again.rows(shown)):
        view.notes.append("The inputs no longer convert to these rows, so the span tree may not match them.")
    return view


def _lines_with(trace_id: str, folder: str, name: str) -> list[bytes]:
    spelled, rows_in = jsonio.dumps(trace_id), runs.readers([name])[name].rows

    def own(line: bytes) -> bytes | None:
        return line if spelled in line and any(row.trace_id == trace_id for row in rows_in(line)) else None

    prefix = file_stem(trace_id) if FORMATS[name].stored_as == "files" else ""
    return list(filter(None, runs.read_lines(folder, name, own, prefix=prefix)))


_OF_JOINS = dict.fromkeys(("response_ids", "previous_response_id", "trace_ids"))


def _agree(written: list[Row], now: list[Row]) -> bool:
    """A run's filters may have left out some rows of a trace, and some fields depend on the run's options."""
    if not written:
        return not now
    bare = [
        [replace(row, tags=None, attributes=None, scores=None, side_call=None, **_OF_JOINS) for row in rows]
        for rows in (written, now)
    ]
    return all(row in bare[1] for row in bare[0])


def _inputs_of(found: Json, folder: str) -> tuple[list[FileRange], Config]:
    """The run's input files, and how it read them. Raises `UsageError`, saying why they cannot be read."""
    if found["options"].get("redact"):
        raise UsageError("the run was redacted and its inputs are not, so they are not read")
    options = found["options"]
    if not storage.is_url(folder) and any(map(storage.is_url, options["inputs"])):
        raise UsageError("the run's inputs are in an object store; name them in place of the run to read them")
    day = options["date"] and date.fromisoformat(options["date"])
    start = _working_folder(folder, dated(options["out"], day))
    inputs = [path if storage.is_url(path) else os.path.join(start, path) for path in options["inputs"]]
    config = Config.model_validate({name: options[name] for name in ("from", "limits", "trl") if name in options})
    try:
        files, _ = match_inputs(config.model_copy(update={"inputs": inputs, "out": folder, "date": day}))
    except UsageError as error:
        raise UsageError(f"the run's inputs are gone, or named from another folder: {error}") from None
    return [split for split in files if split.file.version is not None], config


def _working_folder(folder: str, out: str) -> str:
    """Where the run was started, which its relative paths need. Empty if that is here, or cannot be told."""
    place, ending = os.path.abspath(folder), os.sep + os.path.normpath(out)
    return place.removesuffix(ending) if place.endswith(ending) and place != os.path.abspath(out) else ""
