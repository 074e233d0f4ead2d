"""Repairs to a trajectory's steps, and to their content, calls and results."""

from typing import Any

from spanloom import jsonio
from spanloom.atif_reader.draft import Draft, valid
from spanloom.formats import slots
from spanloom.formats.atif import (
    AtifContent,
    AtifContentPart,
    AtifMetrics,
    AtifObservationResult,
    AtifStep,
    AtifSubagentRef,
    AtifToolCall,
    AtifTrajectory,
    new_observation,
)
from spanloom.formats.atif_rules import AGENT_ONLY
from spanloom.formats.content import media_part, text_part, tool_call
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

_SOURCES = {"system": "system", "user": "user", "human": "user", "agent": "agent", "assistant": "agent"}

Unanswered = dict[str, AtifStep]
"""The calls that have no result yet: each id, and the step that made the call."""


def repair_steps(trajectory: Draft[AtifTrajectory]) -> list[AtifStep]:
    """The steps that can be read, numbered from 1. The others are set aside."""
    steps: list[AtifStep] = []
    unanswered: Unanswered = {}
    for index, raw in enumerate(trajectory.as_list(trajectory.members.get("steps"))):
        step = valid(AtifStep, raw) or _step(raw, index, unanswered, trajectory.losses)
        if step is None:
            trajectory.set_aside(f"steps[{index}]", raw, Loss.MESSAGE_INVALID)
            continue
        steps.append(step)
        if step.step_id != len(steps):
            trajectory.losses.add(Loss.BLOCK_REPAIRED, int(step.step_id != index + 1))
            step.step_id = len(steps)
        unanswered.update((call.tool_call_id, step) for call in step.tool_calls or ())
        for result in step.observation.results if step.observation else ():
            unanswered.pop(result.source_call_id or "", None)
    return steps


def _step(raw: Any, index: int, unanswered: Unanswered, losses: Losses) -> AtifStep | None:
    source = _source(raw) if isinstance(raw, dict) else None
    if source is None:  # Guessing the speaker could give a wrong row. Skipping the step marks it incomplete.
        return None
    step = Draft(AtifStep, raw, losses)
    members = step.members
    if source != members.get("source"):
        step.set_aside("source", members.get("source"))
        members["source"] = source
    if (step.count("step_id") or 0) < 1:
        step.replace("step_id", index + 1)
    if members.get("message") is None:
        _count_misnamed_content(step)
        step.replace("message", "")
    members["message"] = _content(step, "message")
    if not isinstance(members.get("timestamp"), str):
        step.move_to_extra("timestamp", Loss.VALUE_INVALID)
    if source != "agent":
        for name in AGENT_ONLY:
            step.move_to_extra(
                name, Loss.PART_INVALID if name == "tool_calls" and members.get(name) else Loss.BLOCK_REPAIRED
            )
    elif (
        step.count("llm_call_count") == 0 and (members.get("metrics"), members.get("reasoning_content")) != (None,) * 2
    ):
        step.move_to_extra("llm_call_count")
    step.repair_nested("metrics", AtifMetrics)
    calls = _calls(step, index)
    members["tool_calls"] = calls or None
    results = _results(step, {call.tool_call_id for call in calls}, unanswered)
    members["observation"] = new_observation(results=results) if results else None
    return step.finish()


def _source(raw: Json) -> str | None:
    source = raw.get("source")
    if source is None:
        return "agent" if raw.get("tool_calls") or raw.get("reasoning_content") or raw.get("metrics") else None
    return _SOURCES.get(source.lower()) if isinstance(source, str) else None


def _count_misnamed_content(block: Draft[Any]) -> None:
    """Count a content loss if a block without content has an unknown member that could be its content.

    Unknown members move to `extra`, so that text would be missing from the conversation.
    """
    if any(value and isinstance(value, str | list | dict) for value in block.unknown.values()):
        block.losses.add(Loss.PART_INVALID)


def _content(owner: Draft[Any], name: str) -> AtifContent:
    """A string or parts. Data of any other shape becomes its JSON text."""
    value = owner.members[name]
    if isinstance(value, str):
        return value
    items = value if isinstance(value, list) else [value]
    # A tool may well return a list of records, but a message that is a list can only be parts.
    if any(map(_is_part, items)) or (isinstance(value, list) and (name == "message" or not value)):
        return [part for at, raw in enumerate(owner.as_list(value)) for part in _parts(raw, owner, f"{name}[{at}]")]
    owner.losses.add(Loss.BLOCK_REPAIRED)
    return jsonio.as_text(value)


def _is_part(raw: Any) -> bool:
    if not isinstance(raw, dict) or "type" not in raw:
        return False
    return (raw["type"] == "text" and isinstance(raw.get("text"), str)) or _media(raw) is not None


def _media(part: Json) -> tuple[str, str, str | None] | None:
    """The modality, path and media type of a part that names a file, in ATIF's way or in OpenAI's."""
    match part:
        case {"type": str(kind), "source": {"path": str(path), "media_type": str(media_type)}}:
            return kind, path, media_type.partition(";")[0]
        case {"type": "image" | "audio" as kind, "source": {"path": str(path)}}:
            return kind, path, None
        case {"type": "image_url", "image_url": {"url": str(path)} | str(path)}:
            return "image", path, None
    return None


def _parts(raw: Any, owner: Draft[Any], place: str) -> list[AtifContentPart]:
    """What can be read of a part. Parts have no `extra`, so the rest goes to their owner's."""
    if part := valid(AtifContentPart, raw):
        return [part]
    if isinstance(raw, str):
        owner.losses.add(Loss.BLOCK_REPAIRED)
        return [text_part(raw)]
    parts = []
    if isinstance(raw, dict):
        # Reasoning parts have `text` too, but it must not become part of the message.
        if isinstance(text := raw.get("text"), str) and raw.get("type") not in ("reasoning", "thinking"):
            parts.append(text_part(text))
            raw = {name: value for name, value in raw.items() if name != "text"}
        if media := _media(raw):
            parts.append(media_part(*media, owner.losses))
    whole = parts and (parts[-1].source or raw.get("source") is None or _media(raw))
    owner.set_aside(place, raw, Loss.BLOCK_REPAIRED if whole else Loss.PART_INVALID)
    return parts


def _calls(step: Draft[AtifStep], step_index: int) -> list[AtifToolCall]:
    calls = []
    for index, raw in enumerate(step.as_list(step.members.get("tool_calls"))):
        if call := valid(AtifToolCall, raw) or _call(raw, (step_index, index), step.losses):
            calls.append(call)
        else:
            step.set_aside(f"tool_calls[{index}]", raw, Loss.PART_INVALID)
    return calls


def _call(raw: Any, position: tuple[int, int], losses: Losses) -> AtifToolCall | None:
    if not isinstance(raw, dict):
        return None
    function = raw["function"] if isinstance(raw.get("function"), dict) else raw  # As OpenAI nests it.
    name = raw.get("function_name", function.get("name"))
    if not isinstance(name, str):
        return None
    call = Draft(AtifToolCall, raw, losses)
    call.members.setdefault("tool_call_id", raw.get("id"))
    call_id = call.text("tool_call_id")
    if call_id is None:
        losses.add(Loss.CALL_ID_INVENTED)
        call_id = f"call_{content_id([position, raw], length=24)}"
    arguments = raw.get("arguments", function.get("arguments"))
    if arguments is None:
        _count_misnamed_content(call)
    not_objects = losses.get(Loss.ARGUMENTS_NOT_OBJECT)
    made = tool_call(call_id, name, arguments, losses)
    if not isinstance(arguments, dict) and losses.get(Loss.ARGUMENTS_NOT_OBJECT) == not_objects:
        losses.add(Loss.BLOCK_REPAIRED)
    made.extra = call.extra | (made.extra or {}) or None
    return made


def _results(step: Draft[AtifStep], call_ids: set[str], unanswered: Unanswered) -> list[AtifObservationResult]:
    """The results that belong on this step. One that answers an earlier step's call is moved there."""
    held = step.members.get("observation")
    if isinstance(held, dict) and "results" in held:
        for name in held:
            if name != "results":
                step.set_aside(f"observation.{name}", held[name])
        held = held["results"]
        step.losses.add(Loss.BLOCK_REPAIRED, int(held is None))
    elif held is not None:  # Results, or one result, without the object around them.
        step.losses.add(Loss.BLOCK_REPAIRED)
        held = held if isinstance(held, list) else [] if held == {} else [held]
    results = []
    for raw in step.as_list(held):
        if raw is None:
            step.losses.add(Loss.PART_INVALID)
            continue
        result = valid(AtifObservationResult, raw) or _result(raw, step.losses)
        call_id = result.source_call_id
        if call_id is None or call_id in call_ids:
            results.append(result)
        elif caller := unanswered.pop(call_id, None):
            step.losses.add(Loss.RESULT_MOVED)
            caller.observation = caller.observation or new_observation(results=[])
            caller.observation.results.append(result)
        else:
            result.source_call_id = None
            if call_id:  # Some producers write "" for a result that never had a call.
                result.extra = (result.extra or {}) | {slots.ORPHAN_CALL_ID: call_id}
            step.losses.add(Loss.RESULT_ORPHANED if call_id else Loss.BLOCK_REPAIRED)
            results.append(result)
    return results


def _result(raw: Any, losses: Losses) -> AtifObservationResult:
    if not isinstance(raw, dict):
        losses.add(Loss.BLOCK_REPAIRED)
        raw = {"content": raw}
    result = Draft(AtifObservationResult, raw, losses)
    if raw.get("content") is None:
        _count_misnamed_content(result)
    else:
        result.members["content"] = _content(result, "content")
    refs = []
    for index, ref in enumerate(result.as_list(raw.get("subagent_trajectory_ref"))):
        if isinstance(ref, dict) and any(type(ref.get(key)) is str for key in ("trajectory_id", "trajectory_path")):
            refs.append(Draft(AtifSubagentRef, ref, losses).finish())
        else:  # For example a reference with only a session id: valid before v1.7, but it cannot be followed.
            result.set_aside(f"subagent_trajectory_ref[{index}]", ref, Loss.SUBAGENT_DROPPED)
    result.members["subagent_trajectory_ref"] = refs or None
    return result.finish()
