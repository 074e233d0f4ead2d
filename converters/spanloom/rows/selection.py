"""Which traces and rows a run keeps. `verdict_on` is the one place where the filters judge a converted trace."""

from typing import Any, NamedTuple

from spanloom.formats.otel import OtelTrace
from spanloom.ids import make_id
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Row
from spanloom.rows.options import Filter, RowOptions
from spanloom.rows.where import compile_where


class Verdict(NamedTuple):
    """What the filters say of one trace."""

    kept: list[Conversation]
    """The conversations that pass, with the main one first if it does. Empty if the trace fails."""
    failed: str | None
    """The first filter that the trace fails, by its name in `Filter`, such as `where`. None if it passes."""
    found: list[str]
    """Those of `names_asked_for` for which the trace has a value."""


def wants_id(trace_id: str, wanted: Filter) -> bool:
    """A smaller sample is a subset of a larger one with the same seed."""
    if wanted.trace_ids and trace_id not in wanted.trace_ids:
        return False
    return wanted.sample == 1 or int(make_id(wanted.seed, trace_id, length=12), 16) < wanted.sample * 16**12


def names_asked_for(options: RowOptions) -> list[str]:
    """The names that `where` reads and the attributes to copy, spelled as in an expression."""
    names = [name for text in options.filter.where for name in compile_where(text).names]
    if options.split_by:
        names.append(options.split_by if options.split_by == "session_id" else f"attributes.{options.split_by}")
    return list(dict.fromkeys(names + [f"attributes.{name}" for name in options.attributes]))


def attribute_of(trace: OtelTrace, name: str) -> Any:
    """The value on the earliest span that has one. A span has its resource's attributes too."""
    values = (span.attribute(name) for span in trace.spans)
    return next((value for value in values if value is not None), None)


def _value_of(name: str, main: Conversation, trace: OtelTrace | None) -> Any:
    row = main.row
    group, _, member = name.partition(".")
    if group == "attributes":
        value = attribute_of(trace, member) if trace else None
        return (row.attributes or {}).get(member) if value is None else value
    if group == "usage":
        return getattr(row.usage, member)
    if group == "losses":
        return [loss.value for loss in main.trajectory.losses]
    return (getattr(row, group) or {}).get(member) if member else getattr(row, name)


def _failed_by_row(row: Row, wanted: Filter, *, by_name: bool) -> str | None:
    """`by_name` is off for a row that goes wherever its trace's main row goes."""
    tags = row.tags or {}
    if wanted.kinds and row.kind not in wanted.kinds:
        return "kinds"
    if wanted.statuses and row.status not in wanted.statuses:
        return "statuses"
    if by_name and wanted.agents and row.agent not in wanted.agents:
        return "agents"
    if by_name and wanted.models and row.model not in wanted.models:
        return "models"
    if by_name and wanted.tags and not any(tags[tag] for tag in wanted.tags):
        return "tags"
    return "without_tags" if wanted.without_tags and any(tags[tag] for tag in wanted.without_tags) else None


def grounds_of(verdict: Verdict, row: Row, wanted: Filter) -> list[str]:
    """What the filters could tell of a trace, from its main row: scores and tags with their values, and other names."""
    read = {name for text in wanted.where for name in compile_where(text).names}
    grounds = [f"tags.{tag}=True" for tag in wanted.without_tags if (row.tags or {}).get(tag)]
    for name in filter(read.__contains__, verdict.found):
        group, _, member = name.partition(".")
        grounds.append(f"{name}={getattr(row, group)[member]}" if group in ("scores", "tags") else name)
    return grounds


def verdict_on(conversations: list[Conversation], options: RowOptions, trace: OtelTrace | None = None) -> Verdict:
    """The main row decides for its trace. If main rows are not wanted, only `where` reads it.

    Call it once the rows have their scores and tags, and before they are redacted.
    """
    wanted, main = options.filter, conversations[0]
    found: list[str] = []
    if wanted.where or options.attributes or options.split_by:
        values = {name: _value_of(name, main, trace) for name in names_asked_for(options)}
        found = [name for name, value in values.items() if value is not None]
        if not all(compile_where(text).holds(values) for text in wanted.where):
            return Verdict([], "where", found)
    if wanted.kinds and "main" not in wanted.kinds:
        kept = [each for each in conversations if not _failed_by_row(each.row, wanted, by_name=True)]
        return Verdict(kept, None if kept else "kinds", found)
    if failed := _failed_by_row(main.row, wanted, by_name=True):
        return Verdict([], failed, found)
    others = [each for each in conversations[1:] if not _failed_by_row(each.row, wanted, by_name=False)]
    return Verdict([main, *others], None, found)
