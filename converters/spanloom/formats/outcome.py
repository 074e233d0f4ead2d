"""How a model call ended, as an ATIF step records it."""

import re
from functools import lru_cache
from typing import Final

from spanloom.formats import slots
from spanloom.formats.atif import AtifStep
from spanloom.jsonio import Json

INCOMPLETE_REASONS: Final = {
    "length": "max_output_tokens",
    "max_tokens": "max_output_tokens",
    "max_output_tokens": "max_output_tokens",
    "model_context_window_exceeded": "max_output_tokens",
    "content_filter": "content_filter",
    "safety": "content_filter",
}
"""The finish reasons that stop an answer short, and what Responses calls each."""

_NORMAL_ENDS: Final = (
    *("stop", "end_turn", "end_of_turn", "stop_sequence", "completed", "complete", "finished", "finish", "done", "end"),
    *("eos", "eos_token", "tool_calls", "tool_call", "tool_use", "function_call", "function_calls"),
)
_ANY_NORMAL: Final = f"(?:{'|'.join(_NORMAL_ENDS).replace('_', '_?')})*"
"""LangChain joins the reasons of a stream's chunks into one word, such as `tool_callsstop`."""
_NORMAL: Final = re.compile(
    f"{_ANY_NORMAL}|none|null"
)  # An empty word, `none` and `null` say that no reason was recorded.
_FOR_TOOLS: Final = re.compile(f"{_ANY_NORMAL}(?:tool|function)(?:_|call|use)")
_ENUM_MEMBER: Final = re.compile(r"<?(?:\w+\.)+([\w-]+)(?:: [^<>]*>)?")
_WORD_BREAK: Final = re.compile(r"[- ]|(?<=[a-z])(?=[A-Z])")


def _plain(reason: str) -> str:
    """`max-tokens`, `maxTokens`, `<FinishReason.MAX_TOKENS: 2>` and `max_tokensmax_tokens` are all `max_tokens`."""
    text = reason.strip().strip("[]()'\",")  # It may be a list of one, printed.
    text = text[: (text + text).find(text, 1)]  # The shortest start that, repeated, gives the whole.
    if member := _ENUM_MEMBER.fullmatch(text):
        text = member[1]
    return _WORD_BREAK.sub("_", text).lower().removeprefix("finish_reason_")


@lru_cache(maxsize=256)
def is_normal_end(reason: str) -> bool:
    """Whether a finish reason says that the answer is whole. One that is not known does not."""
    return _NORMAL.fullmatch(_plain(reason)) is not None


@lru_cache(maxsize=256)
def asks_for_tools(reason: str) -> bool:
    return _FOR_TOOLS.match(_plain(reason)) is not None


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
    if type(reasons) is list and reasons and type(first := reasons[0]) is str and not is_normal_end(first):
        return None if first == "error" else INCOMPLETE_REASONS.get(_plain(first), "unknown")
    if extra.get(slots.STATUS) in ("incomplete", "cancelled", "in_progress", "queued"):
        details = extra.get(slots.INCOMPLETE_DETAILS)
        return str((isinstance(details, dict) and details.get("reason")) or "unknown")
    return None


def was_retried(steps: list[AtifStep], step: AtifStep) -> bool:
    """Whether a failed step was followed by another attempt: as marked, else if an agent step comes next."""
    marked = (step.extra or {}).get(slots.RETRIED)
    if isinstance(marked, bool):
        return marked
    return not step.observation and step.step_id < len(steps) and steps[step.step_id].source == "agent"
