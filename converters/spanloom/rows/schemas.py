"""The JSON Schema of each kind of line that a run writes."""

from collections.abc import Iterable

from spanloom.errors import Reason
from spanloom.formats.atif import AtifTrajectory
from spanloom.jsonio import Json
from spanloom.losses import Loss
from spanloom.rows.tables import TABLES
from spanloom.rows.training import Exclusion
from spanloom.signals import TAG_NAMES

_TEXT, _COUNT, _ANY_OBJECT = {"type": "string"}, {"type": "integer"}, {"type": "object"}
_TIME = {"type": ["string", "null"], "format": "date-time"}


def _maybe(kind: str) -> Json:
    return {"type": [kind, "null"]}


def _one_of(values: Iterable[str]) -> Json:
    return _TEXT | {"enum": list(map(str, values))}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _record(required: Json, **optional: Json) -> Json:
    return _ANY_OBJECT | {"properties": required | optional, "required": list(required), "additionalProperties": False}


def _open(**required: Json) -> Json:
    """An object that another specification describes in full."""
    return _ANY_OBJECT | {"properties": required, "required": list(required)}


def _tagged(kind: str, **members: Json) -> Json:
    return _record({"type": {"const": kind}, **members})


def _messages(*, media: Json, arguments: Json, assistant: Json, optional: Json, tool: Json) -> Json:
    text = _tagged("text", text=_TEXT)
    texts = {"anyOf": [_TEXT, _list(text)]}
    calls = _list(_tagged("function", id=_TEXT, function=_record({"name": _TEXT, "arguments": arguments})))
    roles = [
        _record({"role": {"const": "system"}, "content": texts}),
        _record({"role": {"const": "user"}, "content": {"anyOf": [_TEXT, _list({"anyOf": [text, media]})]}}),
        _record({"role": {"const": "assistant"}, **assistant}, tool_calls=calls, **optional),
        _record({"role": {"const": "tool"}, "content": texts, "tool_call_id": _TEXT, **tool}),
    ]
    return _list({"anyOf": roles})


def _row(**members: Json) -> Json:
    tokens = ("prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens")
    fields = {
        "trace_id": _TEXT,
        "id": _TEXT,
        "parent_id": _maybe("string"),
        "kind": _one_of(("main", "subagent", "side")),
        **dict.fromkeys(("session_id", "agent", "model"), _maybe("string")),
        **dict.fromkeys(("started_at", "ended_at"), _TIME),
        "status": _one_of(("ok", "incomplete", "failed")),
        "usage": _record(dict.fromkeys(tokens, _maybe("integer")) | {"cost_usd": _maybe("number")}),
        "losses": _list(_record({"code": _one_of(Loss), "count": _COUNT})),
    }
    tags = _record(dict.fromkeys(TAG_NAMES, _maybe("boolean")))
    return _record(fields | members, attributes=_ANY_OBJECT | {"additionalProperties": _maybe("string")}, tags=tags)


def row_schemas() -> dict[str, Json]:
    """By the name of the folder that holds the rows; a Parquet table's is `parquet-<table>`."""
    function = _record({"name": _TEXT}, description=_TEXT, parameters=_ANY_OBJECT, strict={"type": "boolean"})
    tools = _list(_tagged("function", function=function))
    image_url = _tagged("image_url", image_url=_record({"url": _TEXT}, detail=_one_of(("auto", "low", "high"))))
    chat = _messages(media=image_url, arguments=_TEXT, assistant={"content": _maybe("string")}, optional={}, tool={})
    sft = _messages(media=image_url, arguments=_TEXT, assistant={}, optional={"content": _TEXT}, tool={})
    trl = _messages(
        media=_tagged("image", image=_TEXT),
        arguments=_ANY_OBJECT,
        assistant={"content": _TEXT},
        optional={"reasoning_content": _TEXT},
        tool={"name": _TEXT},
    )
    typed = _list(_open(type=_TEXT))
    span = _open(traceId=_TEXT, spanId=_TEXT, name=_TEXT, attributes=_list(_open(key=_TEXT, value=_ANY_OBJECT)))
    schemas = {
        "chat": _row(messages=chat, tools=tools),
        "responses": _row(items=typed, responses=_list(_open(id=_TEXT, model=_TEXT, output=typed)), tools=typed),
        "atif": AtifTrajectory.model_json_schema(),
        "otel": _record({"resourceSpans": _list(_open(scopeSpans=_list(_open(spans=_list(span)))))}),
        "openai-sft": _record({"messages": sft}, tools=tools),
        "openai-sft-index": _record({"trace_id": _TEXT, "id": _TEXT, "sha256": _TEXT}),
        "trl": _row(messages=trl, tools=tools),
        "excluded": _record(
            {"format": _one_of(("openai-sft", "trl")), "reason": _one_of(Exclusion)}
            | dict.fromkeys(("detail", "trace_id", "id"), _TEXT)
        ),
        "rejected": _record(
            {"stage": _one_of(("read", "convert")), "reason": _one_of(Reason), "detail": _TEXT, "source": _TEXT}
            | dict.fromkeys(("trace_id", "record"), _maybe("string"))
            | dict.fromkeys(("offset", "length", "line"), _maybe("integer"))
            | {"sources": _list(_TEXT) | _maybe("array")}
        ),
    }
    for table, columns in TABLES.items():
        members = {name: _TIME if kind == "time" else _maybe(kind) for name, kind in columns.items()}
        schemas[f"parquet-{table}"] = _record(members)
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {name: {"$schema": draft, "title": f"spanloom {name} row"} | schema for name, schema in schemas.items()}
