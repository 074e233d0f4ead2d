"""OpenTelemetry's `gen_ai.evaluation.*` attributes, on a span, an event or a log record."""

from typing import Any

from spanloom.formats.otel import look_up
from spanloom.jsonio import Json
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.otlp import key_values
from spanloom.spans.scores import add_scores, score_entry
from spanloom.spans.values import as_object, first_of, listed, parsed

NAME = "gen_ai.evaluation.name"
# `score` alone is from a draft of the conventions, and `passed` is Orq's addition.
_VALUES = tuple(f"gen_ai.evaluation.{name}" for name in ("score.value", "score.label", "score", "passed"))
_EVENT_TIMES = ("timeUnixNano", "time_unix_nano", "time", "timestamp")


def entry_in(attributes: Json, time: Any = None) -> Json | None:
    return score_entry(look_up(attributes, NAME), (look_up(attributes, name) for name in _VALUES), time)


def _event_entry(event: Json) -> Json | None:
    name = event.get("name")
    if type(name) is str and name.startswith("gen_ai.") and not name.startswith("gen_ai.evaluation"):
        return None  # A message, whose attributes are not worth decoding again.
    fields = event.get("attributes")
    fields = key_values(fields) if type(fields) is list else as_object(fields)
    return entry_in(as_object(parsed(event.get("body"))) | fields, first_of(event, *_EVENT_TIMES))


def _normalise(span: Recorded, _: Around) -> None:
    entries = [entry_in(span.attributes)] if NAME in span.found else []
    if events := span.raw.get("events") or span.raw.get("span_events"):
        entries += [_event_entry(event) for event in listed(events) if type(event) is dict]
    if entries:
        add_scores(span, entries)


DIALECT = Dialect(marks=(NAME,), members=("events", "span_events"), normalise=_normalise)
