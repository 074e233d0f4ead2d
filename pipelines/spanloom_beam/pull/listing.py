"""Finding the traces of a day: those that start on it, which is also the rule of `convert --date`.

Orq may compare a search's times with when a trace began or with when it ended, which a late span can move by days.
So the days that follow are searched too, and the start in each row decides.
"""

from collections.abc import AsyncIterator
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from spanloom.jsonio import Json
from spanloom_beam.pull.client import Client
from spanloom_beam.pull.routes import search_traces

DAYS_AHEAD = 3
_HOUR = timedelta(hours=1)


class ListedTrace(NamedTuple):
    trace_id: str
    started: datetime | None
    ended: datetime | None


def _time(value: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        return None


def _listed(row: Json) -> ListedTrace:
    started, ended = row.get("started_at") or row.get("start_time"), row.get("ended_at") or row.get("end_time")
    return ListedTrace(row["trace_id"], _time(started), _time(ended))


def _day_of(trace: ListedTrace, found_on: date) -> date:
    """The day of its start. If the pull of that day does not search as far as `found_on`, then `found_on`."""
    if trace.started and 0 <= (found_on - trace.started.date()).days <= DAYS_AHEAD:
        return trace.started.date()
    return found_on


async def _search(client: Client, since: datetime, until: datetime) -> AsyncIterator[list[Json]]:
    """A window that fills more than a page is searched by the hour, since how far Orq lets one page is not known."""
    async for page in search_traces(client, since, until):
        yield page.rows
        if page.has_more and until - since > _HOUR:
            break
    else:
        return
    while since < until:
        async for page in search_traces(client, since, min(since + _HOUR, until)):
            yield page.rows
        since += _HOUR


async def traces_of(client: Client, day: date, now: datetime) -> AsyncIterator[list[ListedTrace]]:
    """The day's traces, a page at a time. A trace can come more than once."""
    for ahead in range(DAYS_AHEAD + 1):
        since = datetime.combine(day + timedelta(days=ahead), time(), UTC)
        until = min(since + timedelta(days=1), now.replace(microsecond=0))
        if since >= until:
            return
        async for rows in _search(client, since, until):
            yield [trace for trace in map(_listed, rows) if _day_of(trace, since.date()) == day]
