"""A trace's scores on its rows: for each name, the latest value."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Final

from spanloom.formats.otel import OtelTrace
from spanloom.rows.conversations import Conversation
from spanloom.spans.facts import facts_of
from spanloom.spans.scores import Score

_WHEN: Final = attrgetter("time", "order")


def latest(scores: Iterable[Score]) -> dict[str, Score]:
    """By name. Of two that tie, the one that is given last wins."""
    return {score.name: score for score in sorted(scores, key=_WHEN)}


def set_scores(conversations: list[Conversation], trace: OtelTrace | None, given: Iterable[Score]) -> None:
    """Give each row the scores of the spans and those `given`. They replace an earlier run's, which have no time."""
    scores = list(given)
    for span in trace.spans if trace else ():
        if own := facts_of(span).scores:
            scores += own
    if scores:
        values = {name: score.value for name, score in latest(scores).items()}
        merged = dict(sorted(((conversations[0].row.scores or {}) | values).items()))
        for each in conversations:
            each.row.scores = merged
