"""What a request or response body says of its call, beyond the messages.

The providers are OpenAI (chat and Responses), Anthropic, Gemini and Bedrock, and LangChain's own form of a result.
Their members seldom share a name with another meaning, so one reader serves them all, under any dialect.
"""

from typing import Any, Final

from spanloom.formats.outcome import is_normal_end
from spanloom.jsonio import Json
from spanloom.spans.normal import Recorded
from spanloom.spans.printed import read_printed
from spanloom.spans.values import as_name, as_object, first_of, listed, parsed

_COUNTS: Final = {
    name: fact
    for fact, names in {
        "prompt_tokens": "prompt_tokens input_tokens inputTokens promptTokens prompt_token_count promptTokenCount "
        "input",
        "completion_tokens": "completion_tokens output_tokens outputTokens completionTokens candidates_token_count "
        "candidatesTokenCount output",
        "cached_tokens": "prompt_cached_tokens cached_tokens cache_read cache_read_input_tokens cacheReadInputTokens "
        "cached_content_token_count cachedContentTokenCount cachedInputTokens input_cached_tokens input_cache_read "
        "cachedContentTokens cache_read_tokens",
        "cache_write_tokens": "prompt_cache_creation_tokens cache_creation_input_tokens cacheWriteInputTokens "
        "cache_write_tokens cache_creation_tokens cache_creation input_cache_creation",
        "reasoning_tokens": "completion_reasoning_tokens reasoning_tokens reasoningTokens reasoning thinking_tokens "
        "thoughts_token_count thoughtsTokenCount thoughtsTokens output_reasoning_tokens output_reasoning",
        "total_tokens": "total_tokens totalTokens total_token_count totalTokenCount total",
    }.items()
    for name in names.split()
}
_SETTINGS: Final = {
    "temperature": ("temperature",),
    "top_p": ("top_p", "topP"),
    "max_output_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"),
}
_OPTIONS: Final = ("config", "generation_config", "generationConfig", "inferenceConfig", "toolConfig", "kwargs")
"""Gemini, Bedrock and traced functions keep part of a request in these members."""
_PLAIN_MESSAGE: Final = frozenset({"role", "parts", "content", "tool_calls", "finish_reason"})
_REASONS: Final = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")


def fill_from_request(span: Recorded, body: Json, *, has_prompt: bool = False) -> None:
    """`has_prompt` says that the messages which were read open with the system prompt, so the body's is a copy."""
    if len(body) == 1 and "messages" in body:
        return
    for name in _OPTIONS:
        if type(body.get(name)) is dict:
            body = body[name] | body
    if not has_prompt:
        span.fill("instructions", first_of(body, "instructions", "system", "system_instruction", "systemInstruction"))
        if type(prompt := first_of(body, "system_prompt", "systemPrompt", "system_message", "preamble")) is str:
            span.fill("instructions", prompt)
    offer_tools(span, body.get("tools") or body.get("functions"))
    for fact, names in _SETTINGS.items():
        if type(setting := first_of(body, *names)) in (int, float):
            span.fill(fact, setting)
    span.fill("requested_model", as_name(first_of(body, "model", "modelId")))
    span.fill("previous_response_id", as_name(body.get("previous_response_id")))
    template = as_object(body.get("prompt")).get("id")
    stored = first_of(body, "conversation", "cached_content", "cachedContent") or template
    span.fill("stored_input", as_name(stored) or as_name(as_object(stored).get("id")))


def offer_tools(span: Recorded, tools: Any) -> None:
    """Where a span lists its tools twice, one list may have only names. The one with schemas wins."""
    if tools and not (
        (known := span.found.get("tools")) and ("properties" in str(known) or "properties" not in str(tools))
    ):
        span.set("tools", tools)


def fill_from_response(span: Recorded, body: Json, messages: list[Any], *, has_prompt: bool) -> None:
    """`messages` are the body's own, as recorded."""
    message = as_object(read_printed(messages[0])) if messages else {}
    if len(body) == 1 and "messages" in body and message.keys() <= _PLAIN_MESSAGE:
        return
    about = as_object(as_object(message.get("message")).get("kwargs")) or as_object(message.get("message")) or message
    if type(meta := message.get("meta")) is dict:  # Haystack keeps there what others keep around the message.
        body = meta | body
    span.fill("response_status", as_name(body.get("status")))
    span.fill("model", as_name(first_of(body, "model", "model_version", "modelVersion")))
    if "usage" in body or "output" in body:
        span.fill("response_id", as_name(body.get("id")))
    if body.get("object") == "response":  # A Responses body repeats its request.
        repeated = ("instructions", "tools", "previous_response_id", "conversation", "prompt")
        fill_from_request(span, {key: body.get(key) for key in repeated}, has_prompt=has_prompt)
    fill_from_summary(span, body)
    for holder in (body, about):
        fill_usage(span, first_of(holder, "usage_metadata", "usageMetadata"))
    first = as_object(next(iter(listed(first_of(body, "choices", "candidates"))), None))
    blocked = as_object(first_of(body, "prompt_feedback", "promptFeedback"))
    note_finish_reason(span, first_of(blocked, "block_reason", "blockReason"))
    for holder in (body, first, as_object(message.get("generation_info")), as_object(about.get("response_metadata"))):
        note_finish_reason(span, first_of(holder, *_REASONS))


def note_finish_reason(span: Recorded, reason: Any) -> None:
    """Where a span records the reason twice, one that says that the answer was stopped wins."""
    if (name := as_name(reason)) and not (span.found.get("finish_reasons") and is_normal_end(name)):
        span.set("finish_reasons", [name])


def fill_from_summary(span: Recorded, summary: Json) -> None:
    """Usage and cost, from an object that holds them under those names."""
    if "usage" in summary:
        fill_usage(span, summary["usage"])
    if not span.found.get("cost"):
        cost = summary.get("cost")
        span.fill("cost", cost.get("total") if type(cost) is dict else cost or summary.get("total_cost"))


def fill_usage(span: Recorded, usage: Any) -> None:
    """Token counts, from an object or its JSON text, under any provider's names."""
    if type(usage) is not dict and type(usage := parsed(usage)) is not dict:
        return
    counts: Json = {}
    for name, value in usage.items():
        if not value:
            continue
        if type(value) is dict:  # Such as `prompt_tokens_details`.
            counts = {_COUNTS[key]: count for key, count in value.items() if count and key in _COUNTS} | counts
        elif name in _COUNTS:
            counts[_COUNTS[name]] = value
    if "cache_read_input_tokens" in usage and "input_tokens" in usage and "total_tokens" not in counts:
        # Anthropic's input count leaves out what was cached. A total that includes it tells the reader so.
        parts = (count for fact, count in counts.items() if fact != "reasoning_tokens")
        counts["total_tokens"] = sum(count for count in parts if type(count) is int)
    found = span.found
    for fact, count in counts.items():
        if not found.get(fact):
            span.set(fact, count)
