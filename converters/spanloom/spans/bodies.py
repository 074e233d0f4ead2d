"""What a provider's request or response body says of its call, beyond the messages."""

from spanloom.jsonio import Json
from spanloom.spans.normal import Recorded

_USAGE = {
    "prompt_tokens": "prompt_tokens",
    "input_tokens": "prompt_tokens",
    "completion_tokens": "completion_tokens",
    "output_tokens": "completion_tokens",
    "prompt_cached_tokens": "cached_tokens",
    "prompt_cache_creation_tokens": "cache_write_tokens",
    "completion_reasoning_tokens": "reasoning_tokens",
}


def fill_from_request(span: Recorded, body: Json) -> None:
    span.fill("instructions", body.get("instructions") or body.get("system"))
    span.fill("tools", body.get("tools"))


def fill_from_response(span: Recorded, body: Json) -> None:
    span.fill("response_status", body.get("status"))
    fill_from_summary(span, body)


def fill_from_summary(span: Recorded, summary: Json) -> None:
    """Usage, cost and model, from an object that holds them under those names."""
    found = span.found
    if type(usage := summary.get("usage")) is dict:
        for key in usage:
            if usage[key] and key in _USAGE and not found.get(fact := _USAGE[key]):
                span.set(fact, usage[key])
    if not found.get("cost"):
        cost = summary.get("cost")
        span.fill("cost", cost.get("total") if type(cost) is dict else cost or summary.get("total_cost"))
    if "model" in summary:
        span.fill("model", summary["model"])
