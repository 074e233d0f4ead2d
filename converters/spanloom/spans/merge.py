"""Copies of one span: in flight and finished, summary and detail, repeated exports."""

from typing import Any

from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import read_facts
from spanloom.spans.values import as_status

END_KEYS = ("ended_at", "end_time", "endTimeUnixNano", "end_time_unix_nano")
_WHOLE_VALUES = frozenset({"input", "output", "messages", "message", "prompt", "completion", "definitions", "call"})
"""Objects that are content. Two recordings of them are never blended."""


def _overlay(poorer: Json, richer: Json) -> Json:
    merged = {key: value for key, value in poorer.items() if key not in richer}
    for key, value in richer.items():
        other = poorer.get(key)
        if type(value) is dict and type(other) is dict and value and key.rpartition(".")[2] not in _WHOLE_VALUES:
            value = value if "0" in value else _overlay(other, value)
        merged[key] = value if value or other is None else other
    return merged


def _failed(copy: Json) -> bool:
    attributes = copy.get("attributes")
    facts = read_facts(attributes) if type(attributes) is dict else {}
    return "error" in (as_status(copy.get("status")), as_status(facts.get("status")))


def merge_copies(copies: list[Json], losses: Losses) -> Json:
    """One span from its copies, whatever their order: the finished and fullest, with its gaps filled from the rest."""

    def richness(entry: tuple[str, Json]) -> tuple[Any, ...]:
        text, copy = entry
        finished = any(copy.get(key) not in (None, "", 0, "0") for key in END_KEYS)
        return finished, len(repr(copy.get("attributes"))), len(text), text

    ranked = [copy for _, copy in sorted({repr(copy): copy for copy in copies}.items(), key=richness)]
    merged = ranked[0]
    for copy in ranked[1:]:
        if copy != merged:
            losses.add(Loss.SPAN_MERGED)
            merged = _overlay(merged, copy)
    return merged | {"status": "error"} if len(ranked) > 1 and any(map(_failed, ranked)) else merged
