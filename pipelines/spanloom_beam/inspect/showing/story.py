"""All that can be told of one trace, gathered from a dump, or from a run and the inputs behind it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from spanloom import jsonio
from spanloom.edges.otel_to_atif import otel_to_atif
from spanloom.errors import Reason
from spanloom.formats.atif import AtifTrajectory
from spanloom.jsonio import Json
from spanloom.reconstruct.explain import Finding, explain
from spanloom.rows.reading import trajectory_of_rows
from spanloom.rows.summary import ROW_FACTS, rows_of
from spanloom.spans.layouts import unwrap
from spanloom.spans.reader import read_trace
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.days import dated
from spanloom_beam.errors import UsageError
from spanloom_beam.inspect import runs
from spanloom_beam.inspect.runs import FACT_READERS, Exclusion, Rejection, RowFacts
from spanloom_beam.inspect.showing.search import find_trace, lines_of
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import manifest
from spanloom_beam.write.loose_files import file_name

FULLEST_FIRST = ("atif", "atif-files", "responses", "chat", "otel", "trl")
_FOR_A_DUMP = ("atif", "chat")
_SPANS_READABLE = (Reason.SUMMARIES_ONLY, Reason.NO_MESSAGE_CONTENT, Reason.NO_MODEL_CALL)


class Conversation(NamedTuple):
    facts: RowFacts
    trajectory: AtifTrajectory


@dataclass(slots=True)
class Story:
    trace_id: str
    origin: str
    """Where the conversations were read, in words."""
    lines: dict[str, list[bytes]] = field(default_factory=dict)
    """The trace's lines in each format that has any, the format to show first."""
    rejections: list[Rejection] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    tree: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def rows(self, name: str) -> list[RowFacts]:
        return [row for line in self.lines.get(name, ()) for row in FACT_READERS[name](line)]

    def conversations(self, name: str) -> list[Conversation]:
        """The main one first."""
        trajectories = {
            (trajectory.extra or {}).get(ROW_FACTS, {}).get("id"): trajectory
            for line in self.lines.get(name, ())
            for trajectory in _trajectory(line, name).walk()
        }
        found = [Conversation(row, trajectories[row.id]) for row in self.rows(name) if row.id in trajectories]
        return sorted(found, key=lambda each: each.facts.kind != "main")


def name_of(row: RowFacts) -> str:
    return "main" if row.kind == "main" else f"{row.kind} {row.id[:8]}"


def _trajectory(line: bytes, name: str) -> AtifTrajectory:
    value = jsonio.decode(line)
    if name in ("atif", "atif-files"):
        return AtifTrajectory.model_validate(value)
    if name == "otel":
        return otel_to_atif(read_trace(span for span in unwrap(value) if isinstance(span, dict)))
    if name == "trl":
        for part in (part for each in value["messages"] if type(each["content"]) is list for part in each["content"]):
            if part["type"] == "image":
                part.update(type="image_url", image_url=part.pop("image"))
    return trajectory_of_rows([value], "responses" if name == "responses" else "chat")


def _convert(trace_id: str, files: list[FileRange], config: Config, formats: Sequence[str]) -> Story:
    """Put the trace through the job's own stages, so that what is shown is what the job writes."""
    config = config.model_copy(update={"to": list(dict.fromkeys([*formats, "atif"]))})
    trace, rejections = find_trace(trace_id, files, config)
    story = Story(trace_id, "", rejections=rejections)
    if trace is None:
        return story
    sources = sorted({place.source for place in trace.places()})
    story.origin = ", ".join(sources[:3]) + (f" and {len(sources) - 3} more files" if sources[3:] else "")
    (batch,) = convert([trace], config)
    story.lines = {name: lines for name in config.to if (lines := lines_of(batch, name))}
    story.rejections += map(runs.read_rejection, lines_of(batch, manifest.REJECTED))
    if config.source == "spans" and (story.lines or any(each.reason in _SPANS_READABLE for each in story.rejections)):
        names = {row.id: name_of(row) for row in story.rows("atif")}
        rows = [row for line in story.lines.get("atif", ()) for row in rows_of(_trajectory(line, "atif"), trace_id)]
        story.tree = explain(trace.otel().spans, {names[row.fields["id"]]: row.trajectory for row in rows})
    story.lines = {name: story.lines[name] for name in formats if name in story.lines}
    return story


def _is_known(story: Story) -> bool:
    return bool(story.lines or story.exclusions) or any(each.trace_id == story.trace_id for each in story.rejections)


def from_dump(trace_id: str, config: Config, *, only: str | None = None) -> Story:
    """Raises `UsageError` if the inputs do not hold the trace."""
    files, _ = match_inputs(config)
    story = _convert(trace_id, files, config, [only] if only else _FOR_A_DUMP)
    if not _is_known(story):
        damage = "".join(f"; {each.source} was not read to its end ({each.reason})" for each in story.rejections[:3])
        raise UsageError(f"no trace has the id {trace_id} in {', '.join(config.inputs)}{damage}")
    return story


def from_run(trace_id: str, folder: str, *, only: str | None = None, read_inputs: bool = True) -> Story:
    """Raises `UsageError` if neither the run nor its inputs hold the trace."""
    found = runs.open_run(folder)
    written = found["options"]["to"]
    if only and only not in written:
        raise UsageError(f"the run in {folder} has no {only} rows; it has {', '.join(written)}")
    formats = [only] if only else [name for name in FULLEST_FIRST if name in written]
    story = Story(trace_id, f"the run in {folder}")
    story.lines = {name: lines for name in formats if (lines := _lines_with(trace_id, folder, name))}
    story.rejections = [each for each in runs.read_rejections(folder) if each.trace_id == trace_id]
    story.exclusions = [each for each in runs.read_exclusions(folder) if each.trace_id == trace_id]
    shown = next(iter(story.lines), "atif")
    alike = shown.removesuffix("-files")
    unshown = "" if formats else f"its {' and '.join(written)} output cannot be shown"
    try:
        if not read_inputs:
            raise UsageError("the run's inputs were left unread, as asked")
        files, config = _inputs_of(found, folder)
        again = _convert(trace_id, files, config, [alike] if story.lines else _FOR_A_DUMP)
        if not _is_known(again):
            raise UsageError("the run's inputs do not hold this trace")
    except UsageError as why:
        if _is_known(story):
            story.notes.append(f"No span tree: {why}.")
            return story
        if unshown:
            raise UsageError(f"cannot show {trace_id} from the run in {folder}: {unshown}, and {why}") from None
        raise UsageError(f"no trace has the id {trace_id} in the run in {folder} ({why})") from None
    if not story.lines and not any(each.stage == "convert" for each in story.rejections):
        cause = unshown or ("it was left out" if story.exclusions else "it was filtered out, or arrived later")
        again.notes.append(f"The run has no row to show for this trace: {cause}. This is what its inputs convert to.")
        again.exclusions = story.exclusions
        return again
    story.tree = again.tree
    if config.source != "spans":
        story.notes.append(f"No span tree: the run converted {config.source} files, not spans.")
    elif not _agree(story.rows(shown), again.rows(alike)):
        story.notes.append("The inputs no longer convert to these rows, so the span tree may not match them.")
    return story


def _lines_with(trace_id: str, folder: str, name: str) -> list[bytes]:
    spelled = jsonio.dumps(trace_id)

    def own(line: bytes) -> bytes | None:
        return line if spelled in line and any(row.trace_id == trace_id for row in FACT_READERS[name](line)) else None

    prefix = file_name(trace_id, b"").decode().rpartition("-")[0] if name == "atif-files" else ""
    return list(filter(None, runs.read_lines(folder, name, own, prefix=prefix)))


def _agree(written: list[RowFacts], now: list[RowFacts]) -> bool:
    """A run's filters may have left out some rows of a trace, and only a run has tags."""
    if not written:
        return not now
    return all(any(replace(row, tags=None) == other for other in now) for row in written)


def _inputs_of(found: Json, folder: str) -> tuple[list[FileRange], Config]:
    """The run's input files, and how it read them. Raises `UsageError`, saying why they are not to be had."""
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
