"""Responses items: their kinds, and which `Response` produced which."""

from typing import Any, Final

from spanloom.formats.base import members_of, with_extras
from spanloom.formats.response import OutputItem, Response, new_output_item
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

OUTPUT_TYPES: Final = frozenset({"reasoning", "function_call", "custom_tool_call", "mcp_call"})
"""With assistant messages, the items that a `Response.output` must account for."""
ITEM_OFFSET: Final = "atif_item_offset"
"""`Response.metadata`: where in `items` a call that produced nothing took place."""

_ACCOUNTED: Final = OUTPUT_TYPES | {"message"}
_OTHER_TYPES: Final = frozenset({"message", "compaction", "item_reference", "mcp_list_tools"})
_IDENTITY: Final = ("call_id", "name", "arguments", "input")


def item_type(item: Json) -> str:
    """An item's type. A message may leave it out."""
    kind = item.get("type")
    return kind if isinstance(kind, str) else "message" if "role" in item else ""


def is_output(item: Json) -> bool:
    kind = item.get("type")
    return item.get("role") == "assistant" if kind == "message" or type(kind) is not str else kind in OUTPUT_TYPES


def is_built_in_call(item: Json) -> bool:
    """A call that the provider ran itself, such as `web_search_call`. It sits among the output items."""
    kind = item_type(item)
    return kind not in OUTPUT_TYPES and (kind.endswith("_call") or kind in ("mcp_list_tools", "mcp_approval_request"))


def output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def refusal_part(text: str) -> Json:
    return {"type": "refusal", "refusal": text}


def assistant_message(parts: list[Json]) -> Json:
    return {"type": "message", "role": "assistant", "content": parts}


def joined_output(output: str | list[Json]) -> str | list[Json]:
    """A tool's output as one string, unless it holds an image or file."""
    if isinstance(output, list) and all(part["type"] == "input_text" for part in output):
        return "\n".join([part["text"] for part in output if part["text"]])
    return output


def output_item(item: Json) -> OutputItem:
    extras = item.copy()
    return with_extras(new_output_item(type=extras.pop("type", "message")), extras)


def unreadable_items(items: list[Json]) -> Losses:
    """The items of unknown type, which are kept on load and lost on conversion."""
    losses = Losses()
    for kind in set(map(item_type, items)) - OUTPUT_TYPES - _OTHER_TYPES:
        if not kind.endswith(("_call", "_output", "_request", "_response")):
            losses.add(Loss.PART_DROPPED)
    return losses


def _named(response: Response) -> list[Json]:
    """The items in a response's output that the transcript must hold."""
    items = [members_of(item) for item in response.output]
    for item in items:
        if not is_output(item) and not is_built_in_call(item):
            why = "is a transcript marker" if item["type"] == "compaction" else "is not model output"
            raise ValueError(f"Response {response.id!r}: a {item['type']} item {why}; keep it in items only")
    return [item for item in items if is_output(item)]


def _texts(content: Any) -> list[Any]:
    parts = content if isinstance(content, list) else [{"text": content}]
    return [text for part in parts if isinstance(part, dict) and (text := part.get("text") or part.get("refusal"))]


def _same(named: Json, item: Json) -> bool:
    """Whether two spellings of an output item say the same. Ids, status and annotations may differ."""
    return named == item or (
        item_type(named) == item_type(item)
        and all(named.get(key) == item.get(key) for key in _IDENTITY)
        and all(_texts(named.get(key)) == _texts(item.get(key)) for key in ("content", "summary"))
    )


def _runs(items: list[Json]) -> list[list[int]]:
    """The positions of each run of consecutive output items."""
    runs: list[list[int]] = [[]]
    for position, item in enumerate(items):
        if is_output(item):
            runs[-1].append(position)
        elif runs[-1] and not is_built_in_call(item):
            runs.append([])
    return [run for run in runs if run]


def _offset(response: Response) -> int | None:
    offset = str((response.metadata or {}).get(ITEM_OFFSET))
    return int(offset) if offset.isdecimal() and len(offset) < 20 else None


def match_responses(items: list[Json], responses: list[Response]) -> list[Response]:
    """Check the responses against the transcript, filling their outputs from it if none names any."""
    runs = _runs(items)
    if not any(response.output for response in responses):
        waiting = [response for response in responses if _offset(response) is None]
        if len(waiting) != len(runs):
            waiting = [response for response in waiting if response.status != "failed"]
        if len(waiting) != len(runs):
            raise ValueError(f"{len(responses)} responses for {len(runs)} runs of consecutive output items")
        remaining, filled = iter(runs), set(map(id, waiting))
        return [
            response.model_copy(update={"output": [output_item(items[at]) for at in next(remaining)]})
            if id(response) in filled
            else response
            for response in responses
        ]
    unclaimed = ((number, at) for number, run in enumerate(runs) for at in run)
    for response in responses:
        spanned = set()
        for named in _named(response):
            number, at = next(unclaimed, (-1, -1))
            if at < 0 or not _same(named, items[at]):
                raise ValueError(f"Response {response.id!r}: its output does not match the output items of items")
            spanned.add(number)
        if len(spanned) > 1:
            raise ValueError(f"Response {response.id!r}: its output spans an input item")
    if left := next(unclaimed, None):
        raise ValueError(f"items[{left[1]}] is an output item that no response names")
    return responses


def extents(items: list[Json], responses: list[Response]) -> list[tuple[int, int]]:
    """For each of the matched responses, the `start:stop` slice of `items` that it produced.

    Built-in calls count as far as the response names them, ahead of its other output or as all of it.
    A call that produced nothing gets an empty slice: at its recorded offset, else just before the next output item.
    """
    positions = [at for at, item in enumerate(items) if is_output(item)]
    positions.append(len(items))
    found, taken, stop = [], 0, 0
    for response in responses:
        start, count, leading = positions[taken], 0, 0
        for item in response.output:
            if item.type in _ACCOUNTED:
                count += 1
            elif not count:
                leading += 1
        if count:
            while leading and start > stop and is_built_in_call(items[start - 1]):
                start, leading = start - 1, leading - 1
            taken += count
            stop = positions[taken - 1] + 1
        else:
            offset = _offset(response)
            if offset is None and leading:
                offset = next((at for at in range(stop, start) if is_built_in_call(items[at])), None)
            start = stop = start if offset is None else min(max(offset, stop), start)
            while stop < min(start + leading, len(items)) and is_built_in_call(items[stop]):
                stop += 1
        found.append((start, stop))
    return found
