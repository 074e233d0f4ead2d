"""Tool definitions as spans record them, in the spelling that ATIF and chat use."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

import orjson

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.formats.base import NestedTools
from spanloom.formats.tools import function_of
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.history import writable
from spanloom.spans.printed import read_printed
from spanloom.spans.repeats import text_of_tools
from spanloom.spans.values import as_list, as_object, first_of, listed, unboxed

_VALUE_LISTS: Final = frozenset({"required", "enum", "examples"})
_SCHEMA_LISTS: Final = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
_SCHEMA_MAPS: Final = frozenset({"properties", "$defs", "definitions"})
_SCHEMAS: Final = frozenset({"items", "additionalProperties", "not"})
_KEYWORDS: Final = _VALUE_LISTS | _SCHEMA_LISTS | _SCHEMA_MAPS | _SCHEMAS
_CACHED_BYTES: Final = 100_000
_PARAMETER_KEYS: Final = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


def _parsed(value: Any, losses: Losses) -> Any:
    """JSON text as its value: as much of it as there is."""
    if type(value) is not str:
        return value
    try:
        return jsonio.loads(value, losses)
    except ValueError as error:
        losses.add(Loss.TOOL_INVALID)
        whole = jsonio.salvage(value, error)
        return whole[:-1] if type(whole) is list else None


@bounded
def _with_lists(schema: Any, losses: Losses) -> Any:
    """A JSON Schema whose lists, which Orq's store keys by index or unwraps, are lists again."""
    if type(schema) is not dict:
        return schema
    if type(schema.get("type")) is dict:
        schema = schema | {"type": as_list(schema["type"]) or schema["type"]}
    if _KEYWORDS.isdisjoint(schema):
        return schema
    mended = schema.copy()
    for key, value in schema.items():
        if key not in _KEYWORDS:
            continue
        if key in _SCHEMA_MAPS:
            if type(value) is dict:
                mended[key] = {name: _with_lists(inner, losses) for name, inner in value.items()}
        elif key in _SCHEMAS:
            mended[key] = _with_lists(value, losses)
        elif key in _SCHEMA_LISTS or type(value) is not list:
            if value is None or (key == "required" and type(value) is bool):
                continue
            losses.add(Loss.TOOL_SCHEMA_REPAIRED, value != {} and as_list(value) is None)
            mended[key] = (
                [_with_lists(each, losses) for each in listed(value)] if key in _SCHEMA_LISTS else listed(value)
            )
    return mended


def read_tools(value: Any, losses: Losses) -> list[Json]:
    """Each name once. A night has few distinct sets of tools, so traces share each list: never change it in place."""
    try:
        recorded = value if type(value) is str else text_of_tools(value) or orjson.dumps(value)
    except orjson.JSONEncodeError:
        recorded = None
    if recorded is None or len(recorded) > _CACHED_BYTES:
        return _read(value, losses)
    tools, faults = _read_once(recorded)
    if faults:
        losses.extend(faults)
    return tools


@lru_cache(maxsize=256)
def _read_once(recorded: bytes | str) -> tuple[list[Json], Losses]:
    losses = Losses()
    tools = _read(recorded if isinstance(recorded, str) else jsonio.decode(recorded), losses)
    in_shape = all(tool["type"] == "function" for tool in tools)
    return NestedTools(tools) if in_shape else tools, losses


def add_tools(known: dict[str, Json], tools: list[Json], losses: Losses) -> None:
    """A tool that is defined again keeps its earlier definition."""
    for tool in tools:
        name = tool["function"]["name"] if tool["type"] == "function" else repr(tool)
        if known.setdefault(name, tool) != tool:
            losses.add(Loss.TOOL_REDEFINED)


def _definitions(entries: list[Any], losses: Losses) -> Iterator[Any]:
    """Each definition by itself: Gemini groups them, and Bedrock and Haystack wrap each one."""
    for entry in entries:
        tool = as_object(entry := _parsed(read_printed(entry), losses))
        if group := first_of(tool, "function_declarations", "functionDeclarations"):
            yield from listed(group)
        elif specification := as_object(tool.get("toolSpec")):
            yield specification | {"inputSchema": as_object(specification.get("inputSchema")).get("json")}
        elif "name" in as_object(tool.get("data")):
            yield tool["data"]
        elif "cachePoint" not in tool:
            yield entry


def _read(value: Any, losses: Losses) -> list[Json]:
    value = unboxed(value)
    if type(value) is dict and "tools" in value:  # Bedrock's `toolConfig`.
        value = value["tools"]
    stored = type(value) is not str  # Text comes back from the store as it went in.
    tools = []
    for raw in _definitions(listed(writable(value, losses) if stored else _parsed(value, losses)), losses):
        if type(raw) is not dict:
            losses.add(Loss.TOOL_INVALID)
            continue
        is_built_in = raw.get("type") not in ("custom", "function", None) and raw.keys().isdisjoint(_PARAMETER_KEYS)
        function = function_of(raw if is_built_in else raw | {"type": None})
        if function is None:
            if type(raw.get("type")) is str and raw["type"] != "function":
                tools.append(raw)  # A built-in tool.
            else:
                losses.add(Loss.TOOL_INVALID)
            continue
        if "parameters" not in function:
            inner = raw["function"] if type(raw.get("function")) is dict else raw
            schema = _parsed(next(filter(None, map(inner.get, _PARAMETER_KEYS)), None), losses)
            if type(schema) is dict:
                function["parameters"] = schema
        if stored and "parameters" in function:
            function["parameters"] = _with_lists(function["parameters"], losses)
        tools.append({"type": "function", "function": function})
    known: dict[str, Json] = {}
    add_tools(known, tools, losses)
    return list(known.values())
