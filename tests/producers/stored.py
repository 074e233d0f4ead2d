"""A producer's records in the forms in which Orq's store gives them back.

Real dumps show attributes nested by their dots, JSON text parsed, and lists keyed by index. Which of these a value
meets is not documented, so each form adds one more.
"""

import json
from contextlib import suppress

from spanloom.spans.otlp import key_values

FORMS = ("nested", "boxed", "parsed", "numbered")
_PARSED_AGAIN = ("arguments", "response", "output")
"""Inside messages, the store parses tools' arguments and results too."""


def stored(record, form):
    if type(record.get("attributes")) is not dict:
        return record
    record = record | {"attributes": _attributes(record["attributes"], form)}
    if events := record.get("events"):
        record["events"] = [event | {"attributes": _attributes(event.get("attributes", []), form)} for event in events]
    return record


def _attributes(flat, form):
    nested = {}
    for name, value in sorted((key_values(flat) if type(flat) is list else flat).items()):
        *path, last = name.split(".")
        node = nested
        for step in path:
            if type(node.get(step)) is not _Branch:  # A name that holds a value, and has names below it too.
                node[step] = _Branch({"_value": node[step]} if step in node else {})
            node = node[step]
        node[last] = _value(value, form)
    return json.loads(json.dumps(nested))


class _Branch(dict):
    pass


def _value(value, form):
    if form == "boxed":
        return {"string": value} if type(value) is str else value
    if form == "nested":
        return value
    return _parsed(value) if form == "parsed" else _numbered(_parsed(value))


def _parsed(value):
    if type(value) is str and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _numbered(value):
    """A list of one plain value comes back as that value."""
    if type(value) is dict:
        again = (*_PARSED_AGAIN, "content") if value.get("role") == "tool" else _PARSED_AGAIN
        return {key: _numbered(_parsed(inner) if key in again else inner) for key, inner in value.items()}
    if type(value) is not list or not value:
        return value
    if len(value) == 1 and type(value[0]) not in (dict, list):
        return value[0]
    return {str(index): _numbered(inner) for index, inner in enumerate(value)}
