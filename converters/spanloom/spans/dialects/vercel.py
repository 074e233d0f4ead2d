"""Vercel's AI SDK 5 and 6, and the legacy telemetry of 7, which otherwise follows the GenAI conventions."""

from spanloom.spans.bodies import fill_usage
from spanloom.spans.kinds import CALL, OTHER, TOOL, WRAPPER
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_object, first_of, listed, parsed

_OPERATION = "ai.operationId"


def _normalise(span: Recorded, _: Around) -> None:
    """`ai.generateText` wraps a `doGenerate` span for each call, whose reply is spread over several attributes."""
    operation = str(span.found[_OPERATION])
    if not operation.endswith((".doGenerate", ".doStream")):
        span.set_kind(TOOL if operation == "ai.toolCall" else OTHER if ".embed" in operation else WRAPPER)
        return
    span.set_kind(CALL)
    span.fill(INPUT, span.take("ai.prompt.messages"))
    for details in map(as_object, as_object(parsed(span.get("ai.response.providerMetadata"))).values()):
        fill_usage(span, first_of(details, "usage", "usageMetadata"))
    text = span.take("ai.response.text") or span.take("ai.response.object")
    calls, reasoning = span.take("ai.response.toolCalls"), span.take("ai.response.reasoning")
    if text is not None or calls or reasoning:
        reply = {"role": "assistant", "content": text, "tool_calls": listed(parsed(calls)), "reasoning": reasoning}
        span.fill(OUTPUT, [reply])


DIALECT = Dialect(
    spellings={
        "requested_model": ("ai.model.id",),
        "model": ("ai.response.model",),
        "response_id": ("ai.response.id",),
        "finish_reasons": ("ai.response.finishReason",),
        "session": ("ai.telemetry.metadata.sessionId",),
        "prompt_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
        "completion_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
        "cached_tokens": ("ai.usage.cachedInputTokens", "ai.usage.inputTokenDetails.cacheReadTokens"),
        "cache_write_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
        "reasoning_tokens": ("ai.usage.reasoningTokens", "ai.usage.outputTokenDetails.reasoningTokens"),
        "tools": ("ai.prompt.tools",),
        "tool_name": ("ai.toolCall.name",),
        "tool_call_id": ("ai.toolCall.id",),
        "tool_arguments": ("ai.toolCall.args", "ai.toolCall.input"),
        "tool_result": ("ai.toolCall.result", "ai.toolCall.output"),
    },
    marks=(_OPERATION,),
    normalise=_normalise,
)
