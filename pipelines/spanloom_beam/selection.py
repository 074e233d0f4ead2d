"""Which traces and rows a run keeps."""

from datetime import datetime

from spanloom.errors import Reason, Rejected
from spanloom.ids import make_id
from spanloom.rows.summary import Row
from spanloom.signals import tags_of
from spanloom.signals.thresholds import BUNDLED
from spanloom_beam.config import Config, Filter


def wants_id(trace_id: str, wanted: Filter) -> bool:
    """A smaller sample is a subset of a larger one with the same seed."""
    if wanted.trace_ids and trace_id not in wanted.trace_ids:
        return False
    return wanted.sample == 1 or int(make_id(wanted.seed, trace_id, length=12), 16) < wanted.sample * 16**12


def in_window(first: datetime | None, config: Config) -> bool:
    """Whether a trace that began at `first` is in `[since, until)`. Raises `Rejected` if that cannot be told."""
    if not (config.since or config.until):
        return True
    if first is None:
        raise Rejected(Reason.NO_TIME, "The trace has no time at all, so it is in no window.")
    return (config.since is None or first >= config.since) and (config.until is None or first < config.until)


def add_tags(rows: list[Row], config: Config) -> None:
    """Do it before redaction, which can make different calls look like one repeated."""
    for row in rows:
        row.fields["tags"] = tags_of(row.trajectory, config.thresholds or BUNDLED)


def _passes(row: Row, wanted: Filter, *, by_name: bool) -> bool:
    fields = row.fields
    return (
        (not wanted.kinds or fields["kind"] in wanted.kinds)
        and (not wanted.statuses or fields["status"] in wanted.statuses)
        and (not by_name or not wanted.agents or fields["agent"] in wanted.agents)
        and (not by_name or not wanted.models or fields["model"] in wanted.models)
        and (not by_name or not wanted.tags or any(fields["tags"][tag] for tag in wanted.tags))
        and not (wanted.without_tags and any(fields["tags"][tag] for tag in wanted.without_tags))
    )


def select_rows(rows: list[Row], wanted: Filter) -> list[Row]:
    """The main row decides for its trace. If main rows are not wanted, each of the others is judged by itself."""
    if wanted.kinds and "main" not in wanted.kinds:
        return [row for row in rows if _passes(row, wanted, by_name=True)]
    if not _passes(rows[0], wanted, by_name=True):
        return []
    return rows if len(rows) == 1 else rows[:1] + [row for row in rows[1:] if _passes(row, wanted, by_name=False)]
