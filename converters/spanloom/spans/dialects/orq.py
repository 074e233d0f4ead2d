"""Orq's gateway, agents and SDK."""

from typing import Final

from spanloom.losses import Loss
from spanloom.spans.bodies import fill_from_summary, fill_usage
from spanloom.spans.kinds import AGENT, GATEWAY, JUDGE, OTHER, TOOL, WRAPPER
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.printed import read_printed
from spanloom.spans.values import as_object, is_true

_MASKED_INPUT: Final = "orq.masking.input"
_MASKED_SYSTEM: Final = "orq.masking.system"
_MASKED_OUTPUT: Final = "orq.masking.output"


def _normalise(span: Recorded, _: Around) -> None:
    """A stored span repeats its model, usage and thread beside its attributes, and flags what was masked."""
    raw, found = span.raw, span.found
    fill_from_summary(span, raw)
    if "model" in raw:
        span.fill("model", raw["model"])
    if "thread_id" in raw or "session_id" in raw:
        span.fill("conversation", raw.get("thread_id"))
        span.fill("session", raw.get("session_id"))
    if "type" in found:
        span.fill("kind_hint", found["type"])
    if "metrics" in found:  # What the `@traced` decorator was told to log, as an object or printed.
        fill_usage(span, read_printed(found["metrics"]))
        span.fill("requested_model", as_object(read_printed(span.get("request"))).get("model"))
    if is_true(found.get(_MASKED_INPUT)) or is_true(found.get(_MASKED_SYSTEM)):
        span.input_losses[Loss.CONTENT_MISSING] = 1
    if is_true(found.get(_MASKED_OUTPUT)):
        span.output_losses[Loss.CONTENT_MISSING] = 1


DIALECT = Dialect(
    spellings={
        "kind_hint": ("orq.span.kind",),
        "parent_id": ("orq.bridge.parent_span_id",),
        "duration_ms": ("orq.duration",),
        "error_message": ("otlp.status.message",),
        "agent": ("orq.agent_name",),
        "conversation": ("orq.thread_id",),
        "session": ("orq.session_id", "metadata.session_id"),
        "response_status": ("openresponses.status",),
        "previous_response_id": ("openresponses.previous_response_id",),
        "temperature": ("openresponses.temperature",),
        "top_p": ("openresponses.top_p",),
        "max_output_tokens": ("openresponses.max_output_tokens",),
        "cost": ("orq.billing.total_cost",),
        "instructions": ("openresponses.instructions",),
        "tools": ("openresponses.tools",),
    },
    kinds={
        TOOL: "agent_tool_execution",
        AGENT: "agent_execution",
        JUDGE: "evaluation_engine agent_action_review agent_execution_review agent_execution_naming",
        GATEWAY: "trace workflow_run deployment playground spreadsheet",
        WRAPPER: "agent_thought fallback_selected auto_router load_balancer cache_retrieval",
        OTHER: "file_retrieval prompt_snippet prompt_synthesize remote_config create_image create_image_edit "
        "create_image_variation",
    },
    payloads=(
        ("gen_ai.input", "gen_ai.output"),
        ("openresponses.input", "openresponses.output"),
        ("orq.input.value", "orq.output.value"),
        ("orq.openresponses.request", "orq.openresponses.response"),
    ),
    marks=("type", "metrics", _MASKED_INPUT, _MASKED_SYSTEM, _MASKED_OUTPUT),
    members=("usage", "cost", "total_cost", "model", "session_id", "thread_id"),
    normalise=_normalise,
)
