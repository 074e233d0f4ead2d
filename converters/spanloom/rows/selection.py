"""Which traces and rows a run keeps."""

from datetime import datetime

from spanloom.errors import Reason, Rejected
from spanloom.ids import make_id
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Row
from spanloom.rows.options import Filter, RowOptions


def wants_id(trace_id: str, wanted: Filter) -> bool:
    """A smaller sample is a subset of a larger one with the same seed."""
    if wanted.trace_ids and trace_id not in wanted.trace_ids:
        return False
    return wanted.sample == 1 or int(make_id(wanted.seed, trace_id, length=12), 16) < wanted.sample * 16**12


def in_window(first: datetime | None, options: RowOptions) -> bool:
    """Whether a trace that began at `first` is in `[since, until)`. Raises `Rejected` if that cannot be told."""
    if not (options.since or options.until):
        return True
    if first is None:
        raise Rejected(Reason.NO_TIME, "The trace has no time at all, so it is in no window.")
    return (options.since is None or first >= options.since) and (options.until is None or first < options.until)


def _passes(row: Row, wanted: Filter, *, by_name: bool) -> bool:
    tags = row.tags or {}
    return (
        (not wanted.kinds or row.kind in wanted.kinds)
        and (not wanted.statuses or row.status in wanted.statuses)
        and (not by_name or not wanted.agents or row.agent in wanted.agents)
        and (not by_name or not wanted.models or row.model in wanted.models)
        and (not by_name or not wanted.tags or any(tags[tag] for tag in wanted.tags))
        and not (wanted.without_tags and any(tags[tag] for tag in wanted.without_tags))
    )


def select(conversations: list[Conversation], wanted: Filter) -> list[Conversation]:
    """The main row decides for its trace. If main rows are not wanted, each of the others is judged by itself."""
    if wanted.kinds and "main" not in wanted.kinds:
        return [each for each in conversations if _passes(each.row, wanted, by_name=True)]
    main, *others = conversations
    if not _passes(main.row, wanted, by_name=True):
        return []
    return [main, *(each for each in others if _passes(each.row, wanted, by_name=False))]
