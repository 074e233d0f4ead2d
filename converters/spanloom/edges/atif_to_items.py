"""ATIF steps to Responses items: the transcript half of the ATIF to Responses edge."""

from typing import Any, Final

from spanloom.formats import slots
from spanloom.formats.atif import AtifContent, AtifObservationResult, AtifStep, AtifTrajectory
from spanloom.formats.content import arguments_text, marker, plain_text
from spanloom.formats.items import (
    assistant_message,
    is_built_in_call,
    is_output,
    joined_output,
    output_text,
    refusal_part,
)
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

Produced = tuple[AtifStep, int, int]
"""An agent step, and the `start:stop` slice of the items that its model call produced."""

_URL_SCHEMES: Final = ("https://", "http://", "data:")


def atif_to_items(trajectory: AtifTrajectory, losses: Losses) -> tuple[list[Json], list[Produced]]:
    """The transcript, without invented item ids, and where each agent step's output is in it."""
    items: list[Json] = []
    produced: list[Produced] = []
    for step in trajectory.steps:
        extra = step.extra
        if step.source == "agent":
            start = len(items)
            _add_output(items, step, extra or {}, losses)
            produced.append((step, start, len(items)))
        elif extra:
            _add_marked_input(items, step, extra, losses)
        else:
            items.append(_input_message(step.source, step.message, losses))
        observation = step.observation
        if extra and slots.RESULT_ITEMS in extra:
            _add_mixed_results(items, observation.results if observation else [], extra, losses)
        elif observation:
            _add_results(items, observation.results, losses)
    return items, produced


def _input_parts(content: AtifContent, losses: Losses) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "input_text", "text": content}]
    parts: list[Json] = []
    for part in content:
        if part.source is None:
            parts.append({"type": "input_text", "text": part.text})
        elif part.type == "image" and part.source.path.startswith(_URL_SCHEMES):
            parts.append({"type": "input_image", "image_url": part.source.path, "detail": "auto"})
        else:
            parts.append({"type": "input_text", "text": marker(part.type, part.source.path, losses)})
    return parts


def _input_message(role: str, content: AtifContent, losses: Losses) -> Json:
    if role != "user" and not isinstance(content, str):
        content = plain_text(content, losses)
    return {"type": "message", "role": role, "content": _input_parts(content, losses)}


def _carried(extra: Json, slot: str, losses: Losses) -> list[Json]:
    """Copies of the raw items stored in a slot, less any that would be out of place there."""
    stored: Any = extra.get(slot, [])
    stored = stored if isinstance(stored, list) else [stored]
    items = [item.copy() for item in stored if isinstance(item, dict) and isinstance(item.get("type"), str)]
    if slot == slots.OUTPUT_ITEMS:
        items = [item for item in items if is_output(item) or is_built_in_call(item)]
    elif slot in (slots.RESULT_ITEMS, slots.COMPACTION):
        items = [item for item in items if not is_output(item)]
    losses.add(Loss.VALUE_INVALID, len(stored) - len(items))
    return items


def _add_marked_input(items: list[Json], step: AtifStep, extra: Json, losses: Losses) -> None:
    losses.add(Loss.PART_DROPPED, len(_carried(extra, slots.NON_TEXT_PARTS, losses)))
    if slots.CONTEXT_MANAGEMENT in extra:
        if not step.message and (markers := _carried(extra, slots.COMPACTION, losses)):
            items += markers
            return
        losses.add(Loss.COMPACTION_DROPPED)
    developer = step.source == "system" and extra.get(slots.ORIGINAL_ROLE) == "developer"
    items.append(_input_message("developer" if developer else step.source, step.message, losses))


def _add_output(items: list[Json], step: AtifStep, extra: Json, losses: Losses) -> None:
    """Reasoning, then text, then calls: so text never lands between a call and its result."""
    start = len(items)
    if reasoning := step.reasoning_content:
        items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": reasoning}]})
    answer = len(items)
    if message := step.message:
        text = message if isinstance(message, str) else plain_text(message, losses)
        items.append(assistant_message([refusal_part(text) if extra.get(slots.REFUSAL) is True else output_text(text)]))
    if calls := step.tool_calls:
        item_ids = extra.get(slots.FC_ITEM_IDS)
        for call in calls:
            call_id, name = call.tool_call_id, call.function_name
            item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments_text(call)}
            if isinstance(item_ids, dict) and isinstance(item_id := item_ids.get(call_id), str):
                item["id"] = item_id
            items.append(item)
    if slots.OUTPUT_ITEMS in extra:
        carried, leading = _carried(extra, slots.OUTPUT_ITEMS, losses), extra.get(slots.LEADING_ITEMS)
        leading = leading if type(leading) is int else 0
        items[answer:answer] = carried[:leading]
        items += carried[leading:]
    if slots.NON_TEXT_PARTS in extra:
        losses.add(Loss.PART_DROPPED, len(_carried(extra, slots.NON_TEXT_PARTS, losses)))
    if len(items) == start and (
        extra.get(slots.EMPTY_MESSAGE) or not (step.observation or step.metrics or step.llm_call_count or extra)
    ):
        items.append(assistant_message([output_text("")]))  # An empty turn, rather than a call that gave nothing.


def _add_results(items: list[Json], results: list[AtifObservationResult], losses: Losses) -> None:
    """One output per call, then whatever is linked to no call, as user messages."""
    outputs: dict[str, Json] = {}
    unlinked, in_parts = [], []
    for result in results:
        call_id, content = result.source_call_id, result.content
        if call_id is None:
            if content:
                losses.add(Loss.RESULT_AS_MESSAGE)
                unlinked.append(_input_message("user", content, losses))
            continue
        output = _input_parts(content, losses) if isinstance(content, list) else content or ""
        if call_id in outputs:
            item = outputs[call_id]
            if isinstance(item["output"], str):
                item["output"] = _as_parts(item["output"])
                in_parts.append(item)
            item["output"] += _as_parts(output)
        else:
            outputs[call_id] = {"type": "function_call_output", "call_id": call_id, "output": output}
            if isinstance(output, list):
                in_parts.append(outputs[call_id])
    for item in in_parts:
        item["output"] = joined_output(item["output"])
    items += outputs.values()
    items += unlinked


def _as_parts(output: str | list[Json]) -> list[Json]:
    return [{"type": "input_text", "text": output}] if isinstance(output, str) else output


def _add_mixed_results(items: list[Json], results: list[AtifObservationResult], extra: Json, losses: Losses) -> None:
    """Function and custom results, interleaved as they were recorded."""
    typed: list[Json] = []
    _add_results(typed, results, losses)
    waiting = {"function": iter(typed), "custom": iter(_carried(extra, slots.RESULT_ITEMS, losses))}
    for entry in _carried(extra, slots.RESULT_ORDER, losses):
        if item := next(waiting.get(entry["type"], iter(())), None):
            items.append(item)
    items += [*waiting["function"], *waiting["custom"]]
