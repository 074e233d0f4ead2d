"""Copies of one span: in flight and finished, summary and detail, repeated exports."""

from typing import Final

from spanloom.compiled import bounded
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import remove
from spanloom.spans.values import as_status
from spanloom.spans.vocabulary import VOCABULARY

END_KEYS: Final = ("ended_at", "end_time", "endTimeUnixNano", "end_time_unix_nano")
_WHOLE_VALUES: Final = frozenset(
    {"input", "output", "messages", "message", "prompt", "completion", "definitions", "call"}
)
"""Objects that are content. Two recordings of them are never blended."""
_MOST_COPIES: Final = 16
"""How many of a span's differing copies are read: the bound that keeps the work linear."""


@bounded
def _overlay(poorer: Json, richer: Json) -> Json:
    merged = {key: value for key, value in poorer.items() if key not in richer}
    for key, value in richer.items():
        other = poorer.get(key)
        if type(value) is dict and type(other) is dict and value and key.rpartition(".")[2] not in _WHOLE_VALUES:
            value = value if "0" in value else _overlay(other, value)
        merged[key] = value if value or other is None else other
    return merged


def _facts(copy: Json) -> Json:
    attributes = copy.get("attributes")
    return VOCABULARY.finder.find(attributes) if type(attributes) is dict else {}


def _without_content_of(richer: Json, poorer: Json) -> Json:
    """The poorer copy, less the messages that the richer has too, perhaps spelled differently."""
    if type(poorer.get("attributes")) is not dict:
        return poorer
    attributes, facts = poorer["attributes"].copy(), _facts(richer)
    for places in (VOCABULARY.inputs, VOCABULARY.outputs):
        for place in places if any(map(facts.get, places)) else ():
            remove(attributes, place)
    return poorer | {"attributes": attributes}


def _failed(copy: Json) -> bool:
    return "error" in (as_status(copy.get("status")), as_status(_facts(copy).get("status")))


def _richness(entry: tuple[str, Json]) -> tuple[bool, int, int, str]:
    text, copy = entry
    finished = any(copy.get(key) not in (None, "", 0, "0") for key in END_KEYS)
    return finished, len(repr(copy.get("attributes"))), len(text), text


def merge_copies(copies: list[Json], losses: Losses) -> Json:
    """One span from its copies, whatever their order: the finished and fullest, with its gaps filled from the rest."""
    ranked = [copy for _, copy in sorted({repr(copy): copy for copy in copies}.items(), key=_richness)]
    merged, *richer = ranked[-_MOST_COPIES:]
    for copy in richer:
        if copy != merged:
            losses.add(Loss.SPAN_MERGED)
            merged = _overlay(_without_content_of(copy, merged), copy)
    return merged | {"status": "error"} if len(ranked) > 1 and any(map(_failed, ranked)) else merged
