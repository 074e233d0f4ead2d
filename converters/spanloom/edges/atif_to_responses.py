"""ATIF to Responses: the transcript, and one `Response` per agent step."""

from typing import Any, TypeVar

from spanloom import jsonio
from spanloom.edges.atif_to_items import atif_to_items
from spanloom.formats import slots
from spanloom.formats.atif import AtifMetrics, AtifStep, AtifTrajectory
from spanloom.formats.base import Document, with_losses
from spanloom.formats.content import parse_time
from spanloom.formats.items import ITEM_OFFSET, is_output, output_item
from spanloom.formats.outcome import finish_reasons, has_failed, incomplete_reason, was_retried
from spanloom.formats.responses import (
    IncompleteDetails,
    Response,
    ResponseError,
    ResponsesConversation,
    ResponseUsage,
    new_input_details,
    new_output_details,
    new_response,
    new_responses,
    new_usage,
)
from spanloom.formats.tools import flat_tools
from spanloom.ids import content_id, make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

D = TypeVar("D", bound=Document)

SETTING_TYPES: dict[str, tuple[type, ...]] = {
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
NULLABLE_SETTING_TYPES: dict[str, tuple[type, ...]] = {
    "instructions": (str,),
    "reasoning": (dict,),
    "max_output_tokens": (int,),
    "max_tool_calls": (int,),
    "previous_response_id": (str,),
    "safety_identifier": (str,),
    "prompt_cache_key": (str,),
}

INVENTED_ID = "resp_atif_"
"""How the id of a response begins when its step has none."""
IMPLIED_REASONS = {"max_output_tokens": ["length"], "content_filter": ["content_filter"]}
"""The finish reasons that an incomplete response stands for, unless its metadata names others."""

_ALL_UNSET = ",".join(SETTING_TYPES)
_ERROR_CODES = frozenset({"server_error", "rate_limit_exceeded", "invalid_prompt"})
# An invented id never starts with `fc_`: those are the provider's own, and travel on to chat and ATIF.
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "item", "function_call_output": "fco"}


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
        response = _response(trajectory, step, f"{INVENTED_ID}{stem}{step.step_id}", losses)
        fields = response.__dict__
        for item in items[start:stop]:
            if fields["status"] != "completed" and item["type"] in _ID_PREFIXES:
                item["status"] = "incomplete"
            fields["output"].append(output_item(item))
        if start == stop or not (is_output(items[start]) or any(map(is_output, items[start:stop]))):
            fields["metadata"][ITEM_OFFSET] = str(start)
        responses.append(response)
    tools = flat_tools(trajectory.agent.tool_definitions, losses)
    return with_losses(new_responses(items=items, responses=responses or None, tools=tools), losses)


def count_subagents(trajectory: AtifTrajectory, converted: D) -> D:
    """Count what a caller loses by taking one transcript of a trajectory. A row keeps these elsewhere."""
    embedded = {child.trajectory_id for child in trajectory.subagent_trajectories or ()}
    count = len(embedded)
    for step in trajectory.steps:
        if observation := step.observation:
            for result in observation.results:
                if refs := result.subagent_trajectory_ref:
                    count += sum(ref.trajectory_id not in embedded for ref in refs)
    losses = converted.losses
    if count:  # A file that could not be followed was counted already.
        losses.cover({Loss.SUBAGENT_DROPPED: count})
    losses.add(Loss.METADATA_DROPPED)
    return converted


def step_times(step: AtifStep) -> tuple[float | None, float | None]:
    """When a step's model call started and ended, in seconds since the epoch."""
    invocation = (step.extra or {}).get(slots.INVOCATION)
    start = end = None
    if type(invocation) is dict:
        start, end = invocation.get(slots.START_TIMESTAMP), invocation.get(slots.END_TIMESTAMP)
    if type(start) is not float and type(start) is not int:
        start = parse_time(step.timestamp).timestamp() if step.timestamp else None
    return start, end if type(end) is float or type(end) is int else None


def _response(trajectory: AtifTrajectory, step: AtifStep, invented_id: str, losses: Losses) -> Response:
    extra = step.extra or {}
    metadata: Json = {slots.UNSET_SETTINGS: _ALL_UNSET}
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
    if slots.SETTINGS in extra or slots.RESPONSES_TOOLS in extra:
        _add_settings(response.__dict__, extra, losses)
    if extra:
        _add_outcome(response.__dict__, extra, losses)
        if response.status == "failed":
            metadata[slots.META_RETRIED] = "true" if was_retried(trajectory.steps, step) else "false"
    return response


def _usage(metrics: AtifMetrics, metadata: Json, losses: Losses) -> ResponseUsage | None:
    if metrics.cost_usd is not None or metrics.logprobs or metrics.prompt_token_ids or metrics.completion_token_ids:
        losses.add(Loss.METRICS_DROPPED)
    extra = metrics.extra or {}
    counts: dict[str, Any] = {
        "prompt_tokens": metrics.prompt_tokens,
        "completion_tokens": metrics.completion_tokens,
        "cached_tokens": metrics.cached_tokens,
        slots.REASONING_TOKENS: extra.get(slots.REASONING_TOKENS),
        slots.TOTAL_TOKENS: extra.get(slots.TOTAL_TOKENS),
    }
    unset = []
    for name, count in counts.items():
        if type(count) is not int:
            if count is not None:
                losses.add(Loss.VALUE_INVALID)
            unset.append(name)
            counts[name] = 0
    if len(unset) == len(counts):
        return None
    if unset:
        metadata[slots.UNSET_USAGE] = ",".join(unset)
    prompt, completion, cached, reasoning, total = counts.values()
    written = extra.get(slots.CACHE_WRITE_TOKENS)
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


def _add_settings(fields: Json, extra: Json, losses: Losses) -> None:
    settings = extra.get(slots.SETTINGS)
    settings = dict(settings) if isinstance(settings, dict) else {}
    if isinstance(tools := extra.get(slots.RESPONSES_TOOLS), list):
        settings["tools"] = flat_tools([tool for tool in tools if isinstance(tool, dict)], losses) or []
    if isinstance(settings.get("metadata"), dict):
        fields["metadata"].update(own_metadata(settings.pop("metadata")))
    for name, value in list(settings.items()):
        if type(value) in (SETTING_TYPES.get(name) or NULLABLE_SETTING_TYPES.get(name, ())):
            fields[name] = value
        else:
            losses.add(Loss.VALUE_INVALID)
            del settings[name]
    fields["metadata"][slots.UNSET_SETTINGS] = ",".join(name for name in SETTING_TYPES if name not in settings)


def _add_outcome(fields: Json, extra: Json, losses: Losses) -> None:
    """Set status, error and incomplete details. What their closed lists cannot hold goes to metadata."""
    metadata, implied = fields["metadata"], None
    if has_failed(extra):
        error = extra.get(slots.ERROR)
        error = error if isinstance(error, dict) else {}
        error_type = extra.get(slots.ERROR_TYPE)
        code = str(error.get("code") or (error_type if str(error_type) in _ERROR_CODES else "server_error"))
        fields["status"] = "failed"
        fields["error"] = ResponseError(code=code, message=str(error.get("message") or error_type or "error"))
        if error_type != code:
            metadata[slots.META_ERROR_TYPE] = str(error_type or "")
    elif reason := incomplete_reason(extra):
        fields["status"] = "incomplete"
        implied = IMPLIED_REASONS.get(reason)
        fields["incomplete_details"] = None if reason == "unknown" else IncompleteDetails(reason=reason)
    elif extra.get(slots.STATUS) in ("cancelled", "in_progress", "queued"):
        fields["status"] = extra[slots.STATUS]
    if (recorded := extra.get(slots.FINISH_REASONS)) is not None:
        reasons = finish_reasons(extra)
        if reasons != recorded:
            losses.add(Loss.VALUE_INVALID)
        if reasons != (implied or []):
            metadata[slots.META_FINISH_REASONS] = jsonio.dumps(reasons).decode()
