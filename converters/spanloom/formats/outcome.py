"""How a model call ended, as an ATIF step records it."""

from spanloom.formats import slots
from spanloom.formats.atif import AtifStep
from spanloom.jsonio import Json

INCOMPLETE_REASONS = {
    "length": "max_output_tokens",
    "max_tokens": "max_output_tokens",
    "max_output_tokens": "max_output_tokens",
    "model_context_window_exceeded": "max_output_tokens",
    "content_filter": "content_filter",
    "safety": "content_filter",
}
"""The finish reasons that stop an answer short, and what Responses calls each."""


def finish_reasons(extra: Json) -> list[str]:
    reasons = extra.get(slots.FINISH_REASONS)
    return [reason for reason in reasons if isinstance(reason, str)] if isinstance(reasons, list) else []


def has_failed(extra: Json) -> bool:
    """Whether the step with this `extra` stands for a failed call."""
    invocation, reasons = extra.get(slots.INVOCATION), extra.get(slots.FINISH_REASONS)
    return (
        bool(extra.get(slots.ERROR_TYPE))
        or extra.get(slots.STATUS) == "failed"
        or (type(invocation) is dict and invocation.get("status") == "error")
        or (type(reasons) is list and "error" in reasons)
    )


def incomplete_reason(extra: Json) -> str | None:
    """Why the answer was stopped short, if it was."""
    reasons = extra.get(slots.FINISH_REASONS)
    if type(reasons) is list and reasons and (reason := INCOMPLETE_REASONS.get(str(reasons[0]).lower())):
        return reason
    if extra.get(slots.STATUS) == "incomplete":
        details = extra.get(slots.INCOMPLETE_DETAILS)
        return str((isinstance(details, dict) and details.get("reason")) or "unknown")
    return None


def was_retried(steps: list[AtifStep], step: AtifStep) -> bool:
    """Whether a failed step was followed by another attempt: as marked, else if an agent step comes next."""
    marked = (step.extra or {}).get(slots.RETRIED)
    if isinstance(marked, bool):
        return marked
    return not step.observation and step.step_id < len(steps) and steps[step.step_id].source == "agent"
