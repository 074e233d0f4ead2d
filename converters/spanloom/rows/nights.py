"""Which night a trace belongs to. Its judges may run days later, and must not give it a row in their own night."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Final, NamedTuple

from spanloom.errors import Reason, Rejected
from spanloom.formats.otel import OtelSpan, OtelTrace
from spanloom.rows.options import RowOptions
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import JUDGE, WRAPPER

_ULID: Final = re.compile(r"01[0-9A-HJKMNP-TV-Z]{24}")
_ULID_DIGITS: Final = str.maketrans("ABCDEFGHJKMNPQRSTVWXYZ", "abcdefghijklmnopqrstuv")
_CLOCK_SKEW: Final = timedelta(hours=1)


class Elsewhere(NamedTuple):
    """A trace that belongs to another night."""

    is_late: bool = False
    """Whether a judge or a score for it came in this night."""
    day: date | None = None
    """The day on which a late trace began, if that is known."""


def in_window(first: datetime | None, options: RowOptions) -> bool:
    """Whether a trace that began at `first` is in `[since, until)`. Raises `Rejected` if that cannot be told."""
    if not (options.since or options.until):
        return True
    if first is None:
        raise Rejected(Reason.NO_TIME, "The trace has no time at all, so it is in no window.")
    return (options.since is None or first >= options.since) and (options.until is None or first < options.until)


def spans_elsewhere(trace: OtelTrace, options: RowOptions) -> Elsewhere | None:
    """None if the trace belongs to this run. Raises `Rejected` if it has no time and the run has a window."""
    spans = trace.spans
    first = spans[0].start_time or min((span.end_time for span in spans if span.end_time), default=None)
    if not in_window(first, options):
        if first and any(span.start_time and _judges(span) and in_window(span.start_time, options) for span in spans):
            return Elsewhere(True, _day_of_id(trace.trace_id, first) or first.date())
        return Elsewhere()
    for span in spans:  # Most traces begin with a root that is no judge, which settles it.
        if _judges(span):
            break
        if span.parent_span_id is None:
            return None
    else:
        return None
    roots, known, day = trace.roots(), {span.span_id for span in spans}, _day_of_id(trace.trace_id, first)
    if roots and all(_stands_apart(root, trace, known, is_old=day is not None) for root in roots):
        return Elsewhere(True, day)
    return None


def _judges(span: OtelSpan) -> bool:
    facts = facts_of(span)
    return facts.kind is JUDGE or (facts.kind is WRAPPER and bool(facts.scores))


def _stands_apart(root: OtelSpan, trace: OtelTrace, known: set[str], *, is_old: bool) -> bool:
    """Whether a root span judges work that is not in the trace at hand."""
    facts = facts_of(root)
    if facts.kind is JUDGE and (is_old or root.parent_span_id):
        return True
    if facts.kind is JUDGE and facts.judged_span:
        return facts.judged_span not in known
    return _judges(root) and bool(facts.scores) and not trace.children(root.span_id)


def _day_of_id(trace_id: str, first: datetime | None) -> date | None:
    """A ULID starts with the time at which it was made. That day, if it is well before the first span at hand."""
    if first is None or not _ULID.fullmatch(trace_id):
        return None
    made = datetime.fromtimestamp(int(trace_id[:10].translate(_ULID_DIGITS), 32) / 1000, UTC)
    return made.date() if first - made > _CLOCK_SKEW and made.date() < first.date() else None
