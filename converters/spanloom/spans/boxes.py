"""Traces in which Orq's store has boxed every text as `{"string": ...}`, and not only the messages."""

from typing import Any, Final

from spanloom.compiled import bounded
from spanloom.jsonio import Json
from spanloom.spans.normal import Recorded

_LABELS: Final = ("operation", "kind_hint", "requested_model", "model")


def has_boxed_labels(spans: list[Recorded]) -> bool:
    """A tool's arguments may have the shape of a box too, so a word such as a model's name has to show it."""
    for span in spans:
        for label in _LABELS:
            if label in span.found:
                return type(value := span.found[label]) is dict and "string" in value
    return False


def without_boxes(raw: Json) -> Json:
    return raw | {key: _opened(raw[key]) for key in ("attributes", "events") if key in raw}


@bounded
def _opened(value: Any) -> Any:
    if type(value) is list:
        return [_opened(item) for item in value]
    if type(value) is not dict:
        return value
    if len(value) == 1 and type(value.get("string")) is str:
        return value["string"]
    return {key: _opened(item) for key, item in value.items()}
