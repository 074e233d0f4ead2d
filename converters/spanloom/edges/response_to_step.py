"""What a `Response` says about its model call, written on the agent step: the inverse of `atif_to_responses`."""

from typing import Final

from spanloom import jsonio
from spanloom.edges.atif_to_responses import (
    IMPLIED_REASONS,
    INVENTED_ID,
    NULLABLE_SETTING_TYPES,
    SETTING_TYPES,
    own_metadata,
)
from spanloom.formats import slots
from spanloom.formats.atif import AtifMetrics, AtifStep, new_metrics
from spanloom.formats.content import time_of
from spanloom.formats.response import Response, ResponseUsage
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

_SETTINGS: Final = (*SETTING_TYPES, *NULLABLE_SETTING_TYPES)


def describe_call(step: AtifStep, extra: Json, response: Response, losses: Losses) -> None:
    """Fill a step's fields and its `extra`. Placeholders leave them unset."""
    metadata, known = response.metadata or {}, len(extra)
    fields: Json = step.__dict__  # Far quicker than assigning through pydantic.
    fields["model_name"] = response.model or None
    if response.usage:
        fields["metrics"] = _metrics(response.usage, metadata)
    if response.id and not response.id.startswith(INVENTED_ID):
        extra[slots.RESPONSE_ID] = response.id
    if started := time_of(response.created_at or None, losses):
        fields["timestamp"] = started.isoformat()
    if response.completed_at:
        start = {slots.START_TIMESTAMP: response.created_at} if started else {}
        extra[slots.INVOCATION] = start | {slots.END_TIMESTAMP: response.completed_at}
    _add_settings(extra, response, metadata)
    _add_outcome(extra, response, metadata, losses)
    if started or response.model or response.usage or len(extra) > known:
        fields["llm_call_count"] = 1


def _metrics(usage: ResponseUsage, metadata: Json) -> AtifMetrics:
    counts: Json = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.input_tokens_details.cached_tokens,
        slots.REASONING_TOKENS: usage.output_tokens_details.reasoning_tokens,
        slots.TOTAL_TOKENS: usage.total_tokens,
    }
    if unset := metadata.get(slots.UNSET_USAGE):
        for name in str(unset).split(","):
            counts.pop(name, None)
    if written := usage.input_tokens_details.cache_write_tokens:
        counts[slots.CACHE_WRITE_TOKENS] = written
    return new_metrics(
        prompt_tokens=counts.pop("prompt_tokens", None),
        completion_tokens=counts.pop("completion_tokens", None),
        cached_tokens=counts.pop("cached_tokens", None),
        extra=counts or None,
    )


def _add_settings(extra: Json, response: Response, metadata: Json) -> None:
    if (unset := metadata.get(slots.UNSET_SETTINGS)) is None:
        given = response.model_fields_set
    else:
        given = set(_SETTINGS).difference(str(unset).split(","))
    settings = {name: value for name in _SETTINGS if name in given and (value := getattr(response, name)) is not None}
    if "tools" in settings:
        extra[slots.RESPONSES_TOOLS] = settings.pop("tools")
    if own := own_metadata(metadata):
        settings["metadata"] = own
    if settings:
        extra[slots.SETTINGS] = settings


def _add_outcome(extra: Json, response: Response, metadata: Json, losses: Losses) -> None:
    error, details = response.error, response.incomplete_details
    status = "failed" if error else response.status
    if status and status != "completed":
        extra[slots.STATUS] = status
    if error:
        extra[slots.ERROR] = {"code": error.code, "message": error.message}
    if error_type := metadata.get(slots.META_ERROR_TYPE, error and error.code):
        extra[slots.ERROR_TYPE] = str(error_type)
    if (retried := metadata.get(slots.META_RETRIED)) is not None:
        extra[slots.RETRIED] = retried == "true"
    reasons = None
    if details and details.reason:
        extra[slots.INCOMPLETE_DETAILS] = {"reason": details.reason}
        reasons = IMPLIED_REASONS.get(details.reason)
    if slots.META_FINISH_REASONS in metadata:
        if (stored := _stored_reasons(metadata[slots.META_FINISH_REASONS])) is None:
            losses.add(Loss.VALUE_INVALID)
        else:
            reasons = stored
    if reasons:
        extra[slots.FINISH_REASONS] = list(reasons)


def _stored_reasons(text: object) -> list[str] | None:
    try:
        reasons = jsonio.decode(str(text))
    except (*jsonio.DECODE_ERRORS, RecursionError):
        return None
    return reasons if isinstance(reasons, list) and all(isinstance(reason, str) for reason in reasons) else None
