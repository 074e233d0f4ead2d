"""Pulling one day: search for its traces, list the spans of each, and fetch those that the dump lacks."""

import asyncio
import hashlib
import json
import signal
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from loguru import logger

from spanloom.jsonio import Json
from spanloom_beam.days import Outcome, dated
from spanloom_beam.errors import Interrupted, RunFailed, UsageError
from spanloom_beam.pull import listing, routes
from spanloom_beam.pull.client import Client, Pace, RequestFailed, connect
from spanloom_beam.pull.dump import Dump, open_dump
from spanloom_beam.pull.meter import Meter
from spanloom_beam.pull.options import PullOptions
from spanloom_beam.wording import counted

MAX_TRACE_BYTES = 512_000_000


@dataclass
class _Counts:
    listed: int = 0
    new: int = 0
    updated: int = 0
    unchanged: int = 0
    running: int = 0
    failed: int = 0
    spans: int = 0


async def _for_each[T](items: Iterable[T], work: Callable[[T], Awaitable[None]], *, at_once: int) -> None:
    """Items are taken only as workers become free. The first error stops the rest, and is raised as it is."""
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _by_digest(rows: list[Json]) -> dict[bytes, Json]:
    """Each listed span once, under a digest that changes when anything in its summary does."""
    copies: dict[str, dict[str, Json]] = {}
    for row in rows:
        copies.setdefault(row["span_id"], {})[json.dumps(row, sort_keys=True)] = row
    return {
        hashlib.blake2b("".join(sorted(by_text)).encode(), digest_size=8).digest(): by_text[max(by_text, key=len)]
        for by_text in copies.values()
    }


class _DayPull:
    def __init__(self, client: Client, dump: Dump, day: date, options: PullOptions) -> None:
        self._client, self._dump, self._day, self._options = client, dump, day, options
        self._now = datetime.now(UTC)
        self._counts = _Counts()
        self._first_failure = ""

    async def run(self) -> Outcome:
        await self._search()
        await self._pull_traces("fetching new traces", saved=False)  # First, so that a resumed pull gets further.
        await self._pull_traces("looking for late spans", saved=True)
        self._dump.publish()
        logger.info("pulled", day=str(self._day), requests=self._client.requests, **vars(self._counts))
        return self._outcome()

    async def _search(self) -> None:
        try:
            with closing(Meter(f"{self._day} searching")) as meter:
                async for traces in listing.traces_of(self._client, self._day, self._now):
                    self._dump.note_listed(traces)
                    meter.advance(len(traces))
        except RequestFailed as error:
            if error.status != 400 or "retention" not in str(error).lower():
                raise RunFailed(f"the search for traces on {self._options.host}: {error}") from None
            # An unfinished pull of this day can never be finished now, and what it has cannot be had again.
            kept = "; the part of the day that was fetched earlier is now published" if self._dump.publish() else ""
            raise UsageError(f"the day is outside the workspace's retention ({error}){kept}") from None

    async def _pull_traces(self, stage: str, *, saved: bool) -> None:
        total = self._dump.count_listed(saved=saved)
        self._counts.listed += total

        async def pull(trace: tuple[str, float | None]) -> None:
            trace_id, ended = trace
            if not saved and ended and abs(time.time() - ended) < 60 * self._options.settle_minutes:
                self._counts.running += 1
            else:
                try:
                    await self._pull_trace(trace_id)
                except RequestFailed as error:
                    self._counts.failed += 1
                    self._first_failure = self._first_failure or f"{trace_id}: {error}"
                    logger.warning("trace failed", day=str(self._day), trace_id=trace_id, cause=str(error))
            meter.advance()

        with closing(Meter(f"{self._day} {stage}", total)) as meter:
            await _for_each(self._dump.listed(saved=saved), pull, at_once=self._options.concurrency)

    async def _pull_trace(self, trace_id: str) -> None:
        """Save all of the spans that the dump lacks, or none of them."""
        listed = _by_digest(await routes.list_spans(self._client, trace_id))
        if not listed:
            raise RequestFailed("Orq lists no spans for it")
        saved = self._dump.saved_digests(trace_id)
        lines = {digest: b"" for digest in listed if digest not in saved}
        if not lines:
            self._counts.unchanged += 1
            return
        size = 0

        async def fetch(digest: bytes) -> None:
            nonlocal size
            lines[digest] = await routes.get_span(self._client, trace_id, listed[digest])
            size += len(lines[digest])
            if size > MAX_TRACE_BYTES:
                raise RequestFailed(f"the trace is larger than {MAX_TRACE_BYTES // 10**6} MB")

        await _for_each(lines, fetch, at_once=min(self._options.concurrency, len(lines)))
        self._dump.add(trace_id, lines)
        self._counts.spans += len(lines)
        self._counts.updated += bool(saved)
        self._counts.new += not saved

    def _outcome(self) -> Outcome:
        counts, is_over = self._counts, self._day < self._now.date()
        if not counts.listed:
            return Outcome(3, "no traces: the day is empty or past retention, or the key is for another project")
        summary = f"{counted(counts.listed, 'trace')}: {counts.new} new, {counts.updated} with late spans, "
        summary += f"{counts.unchanged} unchanged"
        if counts.running:
            summary += f", {counts.running} still running and left for the next pull"
        if counts.failed:
            summary += f", {counts.failed} failed (first {self._first_failure})"
        if not is_over:
            summary += "; the day is not over"
        if counts.failed == counts.listed:
            return Outcome(1, summary)
        return Outcome(3 if counts.failed or (counts.running and is_over) else 0, summary)


async def _pull(dump: Dump, day: date, options: PullOptions, key: str, pace: Pace) -> Outcome:
    if task := asyncio.current_task():
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with connect(
        options.host, key, pace, concurrency=options.concurrency, retries=options.retries, timeout=options.timeout
    ) as client:
        return await _DayPull(client, dump, day, options).run()


def pull_day(day: date, options: PullOptions, key: str, pace: Pace) -> Outcome:
    """Bring a day's dump up to date. The days of a range share `pace`, so that a pause holds for all of them."""
    if day > datetime.now(UTC).date():
        raise UsageError("the day has not begun, in UTC")
    with open_dump(Path(dated(options.out, day)), day) as dump:
        try:
            return asyncio.run(_pull(dump, day, options, key, pace))
        except asyncio.CancelledError:
            raise Interrupted("stopped by a signal; the same command resumes") from None
