"""Tool definitions in their two spellings: nested under `function` in chat and ATIF, flat in Responses and OTel."""

from collections.abc import Iterable
from typing import Final

from spanloom.formats.base import NestedTools
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

_MEMBERS: Final = {"name": str, "description": str, "parameters": dict, "strict": bool}
_FLAT: Final[Json] = {"type": "function", "name": "", "description": None, "parameters": None, "strict": None}


def function_of(tool: Json) -> Json | None:
    """The name, description, parameters and strictness of a function tool in either spelling, or None."""
    inner = tool.get("function")
    if type(inner) is not dict:
        if tool.get("type") not in ("function", None):
            return None
        inner = tool
    function = inner.copy()
    for key in inner:
        if type(inner[key]) is not _MEMBERS.get(key):
            del function[key]
    return function if "name" in function else None


def nested_tools(tools: Iterable[Json] | None, losses: Losses) -> list[Json] | None:
    """Function tools as chat spells them. Chat has no other kind."""
    if type(tools) is NestedTools:
        return tools or None
    nested = []
    for tool in tools or ():
        if function := function_of(tool):
            nested.append({"type": "function", "function": function})
        else:
            losses.add(Loss.TOOL_INVALID)
    return nested or None


def flat_tools(tools: Iterable[Json] | None, losses: Losses) -> list[Json] | None:
    """Tools as Responses spells them. Built-in tools pass as they are."""
    flat = []
    for tool in tools or ():
        if function := function_of(tool):
            flat.append(_FLAT | function)
        elif isinstance(tool.get("type"), str) and tool["type"] != "function":
            flat.append(tool)
        else:
            losses.add(Loss.TOOL_INVALID)
    return flat or None


def atif_tools(tools: Iterable[Json] | None, losses: Losses) -> list[Json] | None:
    """Function tools as chat spells them, and built-in tools as they are."""
    return [
        {"type": "function", "function": function_of(tool)} if tool["type"] == "function" else tool
        for tool in flat_tools(tools, losses) or ()
    ] or None


def offered_tools(offers: Iterable[list[Json]], losses: Losses) -> list[Json]:
    """Every tool that one of a conversation's calls was offered, as first defined."""
    first: dict[str, Json] = {}
    redefined = set()
    for offer in offers:
        for tool in offer:
            name = str((function_of(tool) or tool).get("name") or (tool.get("type"), tool.get("server_label")))
            if first.setdefault(name, tool) != tool:
                redefined.add(name)
    losses.add(Loss.TOOL_REDEFINED, len(redefined))
    return list(first.values())


def otel_tools(tools: Iterable[Json] | None, losses: Losses) -> list[Json] | None:
    """Tools as the GenAI conventions spell them: flat, and each with a name."""
    return [
        {"name": tool["type"]} | {key: value for key, value in tool.items() if value is not None}
        for tool in flat_tools(tools, losses) or ()
    ] or None
