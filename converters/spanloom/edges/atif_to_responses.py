"""ATIF to Responses: the transcript, and one `Response` per agent step."""

from typing import Any, Final

from spanloom import jsonio
from spanloom.edges.atif_to_items import atif_to_items
from spanloom.formats import slots
from spanloom.formats.atif import AtifMetrics, AtifStep, AtifTrajectory
from spanloom.formats.base import with_losses
from spanloom.formats.content import parse_time
from spanloom.formats.items import ITEM_OFFSET, is_output, output_item
from spanloom.formats.outcome import finish_reasons, has_failed, incomplete_reason, was_retried
from spanloom.formats.response import (
    IncompleteDetails,
    Response,
    ResponseError,
    ResponseUsage,
    new_input_details,
    new_output_details,
    new_response,
    new_usage,
)
from spanloom.formats.responses import ResponsesConversation, new_responses
from spanloom.formats.tools import flat_tools
from spanloom.ids import content_id, make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

SETTING_TYPES: Final[dict[str, tuple[type, ...]]] = {
    "tools": (list,),
    "tool_choice": (str, dict),
    "truncation": (str,),
    "parallel_tool_calls": (bool,),
    "text": (dict,),
    "temperature": (float, int),
    "top_p": (float, int),
    "presence_penalty": (float, int),
    "frequency_penalty": (float, int),
    "top_logprobs": (int,),
    "store": (bool,),
    "background": (bool,),
    "service_tier": (str,),
}
"""The settings for which the OpenResponses schema has no null, and so get a placeholder when unknown."""
NULLABLE_SETTING_TYPES: Final[dict[str, tuple[type, ...]]] = {
    "instructions": (str,),
    "reasoning": (dict,),
    "max_output_tokens": (int,),
    "max_tool_calls": (int,),
    "previous_response_id": (str,),
    "safety_identifier": (str,),
    "prompt_cache_key": (str,),
}

INVENTED_ID: Final = "resp_atif_"
"""How the id of a response begins when its step has none."""
IMPLIED_REASONS: Final = {"max_output_tokens": ["length"], "content_filter": ["content_filter"]}
"""The finish reasons that an incomplete response stands for, unless its metadata names others."""

_COUNTS: Final = ("prompt_tokens", "completion_tokens", "cached_tokens", slots.REASONING_TOKENS, slots.TOTAL_TOKENS)
_ANY_SETTING: Final = SETTING_TYPES | NULLABLE_SETTING_TYPES | {"metadata": (dict,)}
_ALL_UNSET: Final = ",".join(SETTING_TYPES)
_ERROR_CODES: Final = frozenset({"server_error", "rate_limit_exceeded", "invalid_prompt"})
# An invented id never starts with `fc_`: those are the provider's own, and travel on to chat and ATIF.
_ID_PREFIXES: Final = {"message": "msg", "reasoning": "rs", "function_call": "item", "function_call_output": "fco"}


def id_seed(trajectory: AtifTrajectory) -> str:
    """What invented ids are hashed from: the trace, session and trajectory ids, else the whole document."""
    ids = ((trajectory.extra or {}).get(slots.TRACE_ID), trajectory.session_id, trajectory.trajectory_id)
    return make_id(*ids) if any(ids) else content_id(trajectory.model_dump(exclude_none=True))


def atif_to_responses(trajectory: AtifTrajectory) -> ResponsesConversation:
    """Convert the trajectory's own steps. Embedded trajectories are left to the caller."""
    losses = Losses(trajectory.losses)
    items, produced = atif_to_items(trajectory, losses)
    stem = id_seed(trajectory)[:20]
    for number, item in enumerate(items):
        if prefix := _ID_PREFIXES.get(item["type"]):
            if "id" not in item:
                item["id"] = f"{prefix}_{stem}{number}"
            item["status"] = "completed"
    responses = []
    for step, start, stop in produced:
        metadata: Json = {slots.UNSET_SETTINGS: _ALL_UNSET}
        response = _response(trajectory, step, f"{INVENTED_ID}{stem}{step.step_id}", metadata, losses)
        for item in items[start:stop]:
            if response.status != "completed" and item["type"] in _ID_PREFIXES:
                item["status"] = "incomplete"
            response.output.append(output_item(item))
        if start == stop or not (is_output(items[start]) or any(map(is_output, items[start:stop]))):
            metadata[ITEM_OFFSET] = str(start)
        responses.append(response)
    tools = flat_tools(trajectory.agent.tool_definitions, losses)
    return with_losses(new_responses(items=items, responses=responses or None, tools=tools), losses)


def count_call_losses(trajectory: AtifTrajectory, losses: Losses) -> None:
    """Count what would be lost in making each step's `Response` and dropping it again, on the way to chat."""
    steps = [step for step in trajectory.steps if step.source == "agent"]
    losses.add(Loss.METADATA_DROPPED, len(steps))
    for step in steps:
        if metrics := step.metrics:
            _token_counts(metrics, losses)
        if extra := step.extra:
            _settings(extra, losses)
            _recorded_reasons(extra, losses)


def tools_of_steps(trajectory: AtifTrajectory) -> list[list[Json]]:
    """The tools that each model call was offered, where its step records them."""
    extras = [step.extra for step in trajectory.steps if step.extra and step.source == "agent"]
    return [_settings(extra, Losses()).get("tools", []) for extra in extras if slots.RESPONSES_TOOLS in extra]


def step_times(step: AtifStep) -> tuple[float | None, float | None]:
    """When a step's model call started and ended, in seconds since the epoch."""
    invocation = (step.extra or {}).get(slots.INVOCATION)
    start = end = None
    if type(invocation) is dict:
        start, end = _seconds(invocation.get(slots.START_TIMESTAMP)), _seconds(invocation.get(slots.END_TIMESTAMP))
    if start is None:
        start = parse_time(step.timestamp).timestamp() if step.timestamp else None
    return start, end


def _seconds(value: Any) -> Any:
    """A number that is far from any time is cut down to one that a float holds exactly."""
    if type(value) is not float and type(value) is not int:
        return None
    return value if -(2**53) < value < 2**53 else 2**53


def _response(trajectory: AtifTrajectory, step: AtifStep, invented_id: str, metadata: Json, losses: Losses) -> Response:
    extra = step.extra or {}
    start, end = step_times(step)
    metrics, response_id = step.metrics, extra.get(slots.RESPONSE_ID)
    response = new_response(
        id=response_id if isinstance(response_id, str) else invented_id,
        created_at=int(start or 0),
        completed_at=end and int(end),
        model=step.model_name or (metrics and trajectory.agent.model_name) or "",
        usage=_usage(metrics, metadata, losses) if metrics else None,
        metadata=metadata,
    )
    if settings := _settings(extra, losses):
        metadata.update(own_metadata(settings.pop("metadata", {})))
        metadata[slots.UNSET_SETTINGS] = ",".join(name for name in SETTING_TYPES if name not in settings)
        response = response.model_copy(update=settings)
    if extra:
        _add_outcome(response, metadata, extra, losses)
        if response.status == "failed":
            metadata[slots.META_RETRIED] = "true" if was_retried(trajectory.steps, step) else "false"
    return response


def _token_counts(metrics: AtifMetrics, losses: Losses) -> list[int | None]:
    """The counts that `_COUNTS` names."""
    if metrics.cost_usd is not None or metrics.logprobs or metrics.prompt_token_ids or metrics.completion_token_ids:
        losses.add(Loss.METRICS_DROPPED)
    counts = [metrics.prompt_tokens, metrics.completion_tokens, metrics.cached_tokens, None, None]
    for at in (3, 4) if metrics.extra else ():
        if type(count := (metrics.extra or {}).get(_COUNTS[at])) is int:
            counts[at] = count
        elif count is not None:
            losses.add(Loss.VALUE_INVALID)
    return counts


def _usage(metrics: AtifMetrics, metadata: Json, losses: Losses) -> ResponseUsage | None:
    counts = _token_counts(metrics, losses)
    unset = [name for at, name in enumerate(_COUNTS) if counts[at] is None]
    if len(unset) == len(counts):
        return None
    if unset:
        metadata[slots.UNSET_USAGE] = ",".join(unset)
    prompt, completion, cached, reasoning, total = [count or 0 for count in counts]
    written = (metrics.extra or {}).get(slots.CACHE_WRITE_TOKENS)
    return new_usage(
        input_tokens=prompt,
        output_tokens=completion,
        total_tokens=total or prompt + completion,
        input_tokens_details=new_input_details(
            cached_tokens=cached, cache_write_tokens=written if type(written) is int else 0
        ),
        output_tokens_details=new_output_details(reasoning_tokens=reasoning),
    )


def own_metadata(metadata: Json) -> Json:
    """The members of `Response.metadata` that the caller of the model set."""
    return {key: value for key, value in metadata.items() if not key.startswith("atif_")}


def _settings(extra: Json, losses: Losses) -> Json:
    """A step's request settings that fit the `Response` fields of their names."""
    if slots.SETTINGS not in extra and slots.RESPONSES_TOOLS not in extra:
        return {}
    stored = extra.get(slots.SETTINGS)
    settings: Json = dict(stored) if isinstance(stored, dict) else {}
    if isinstance(tools := extra.get(slots.RESPONSES_TOOLS), list):
        settings["tools"] = flat_tools([tool for tool in tools if isinstance(tool, dict)], losses) or []
    fitting = {name: value for name, value in settings.items() if type(value) in _ANY_SETTING.get(name, ())}
    losses.add(Loss.VALUE_INVALID, len(settings) - len(fitting))
    return fitting


def _recorded_reasons(extra: Json, losses: Losses) -> list[str] | None:
    if (recorded := extra.get(slots.FINISH_REASONS)) is None:
        return None
    reasons = finish_reasons(extra)
    if reasons != recorded:
        losses.add(Loss.VALUE_INVALID)
    return reasons


def _add_outcome(response: Response, metadata: Json, extra: Json, losses: Losses) -> None:
    """Set status, error and incomplete details. What their closed lists cannot hold goes to metadata."""
    implied = None
    if has_failed(extra):
        error = extra.get(slots.ERROR)
        error = error if isinstance(error, dict) else {}
        error_type = extra.get(slots.ERROR_TYPE)
        code = str(error.get("code") or (error_type if str(error_type) in _ERROR_CODES else "server_error"))
        response.status = "failed"
        response.error = ResponseError(code=code, message=str(error.get("message") or error_type or "error"))
        if error_type != code:
            metadata[slots.META_ERROR_TYPE] = str(error_type or "")
    elif reason := incomplete_reason(extra):
        response.status = "incomplete"
        implied = IMPLIED_REASONS.get(reason)
        response.incomplete_details = None if reason == "unknown" else IncompleteDetails(reason=reason)
    elif extra.get(slots.STATUS) in ("cancelled", "in_progress", "queued"):
        response.status = extra[slots.STATUS]
    if (reasons := _recorded_reasons(extra, losses)) is not None and reasons != (implied or []):
        metadata[slots.META_FINISH_REASONS] = jsonio.dumps(reasons).decode()
