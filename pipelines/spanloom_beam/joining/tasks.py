"""The work of one task: run a stage on some groups, and pack what it sends on. It needs no Beam."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spanloom.errors import Reason, Rejected
from spanloom.joining.posts import Fault, Item, Outcome, Post, Result, Stage
from spanloom.joining.stages import run_stage, shuffled_stages
from spanloom_beam.batches import Batch, BatchBuilder
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.shuffle import Keyed, Payload, Shuffle, fetch, unpack
from spanloom_beam.shuffle.traces import RawTrace

_ITEM_BYTES = 200
"""About what an item without bulk takes in memory."""


class Sent(NamedTuple):
    """An element for the shuffle before a stage."""

    stage: Stage
    element: Keyed


def convert_and_send(shuffle: Shuffle, traces: list[RawTrace], config: Config) -> Iterator[Sent | Batch]:
    """`convert`, for a run whose rows depend on other traces."""
    outbox = _Outbox(config, shuffle)
    posts: list[Post] = []
    for batch in convert(traces, config, send=posts.extend):
        yield batch.stashed(shuffle)  # The direct runner holds batches until the last stage is done.
    yield from outbox.deliver(posts)


def run_groups(stage: Stage, values: list[bytes], config: Config, shuffle: Shuffle) -> Iterator[Sent | Batch]:
    """`values` are those of one or more whole groups of the stage's shuffle."""
    received = unpack(values, tuple[str, Item, Payload | None])
    return _Outbox(config, shuffle).deliver(run_stage(stage, received, config, fetch))


class _Outbox:
    """Collects outcomes up to the shuffle's buffer size."""

    def __init__(self, config: Config, shuffle: Shuffle) -> None:
        self._config, self._shuffle, self._builder = config, shuffle, BatchBuilder(config)
        self._posts: dict[Stage, list[Post]] = {stage: [] for stage in shuffled_stages(config)}
        self._size = 0

    def deliver(self, outcomes: Iterable[Outcome]) -> Iterator[Sent | Batch]:
        for outcome in outcomes:
            self._add(outcome)
            if self._size >= self._shuffle.buffer_bytes:
                yield from self._flush()
        yield from self._flush()

    def _add(self, outcome: Outcome) -> None:
        if isinstance(outcome, Result):
            self._builder.add_written(outcome.format, outcome.written, outcome.split)
            self._size += _ITEM_BYTES + outcome.written.size
        elif isinstance(outcome, Fault):
            self._builder.reject_rows(Rejected(Reason.INTERNAL_ERROR, outcome.detail), outcome.trace_id)
        elif outcome.stage in self._posts:
            self._posts[outcome.stage].append(outcome)
            self._size += _ITEM_BYTES + (len(outcome.bulk) if isinstance(outcome.bulk, bytes) else 0)
        else:
            for each in run_stage(outcome.stage, [outcome[1:]], self._config, fetch):
                self._add(each)

    def _flush(self) -> Iterator[Sent | Batch]:
        for stage, posts in self._posts.items():
            stashed = iter(self._shuffle.stash([post.bulk for post in posts if isinstance(post.bulk, bytes)]))
            items = [
                (key, (key, item, next(stashed) if isinstance(bulk, bytes) else bulk)) for _, key, item, bulk in posts
            ]
            posts.clear()
            yield from (Sent(stage, element) for element in self._shuffle.pack(items))
        if self._builder.counts or self._builder.lines:
            yield self._builder.close().stashed(self._shuffle)
        self._size = 0
