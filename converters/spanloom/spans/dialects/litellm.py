"""LiteLLM's OpenTelemetry callback.

It records a call on a `litellm_request` span, or else over whatever span its caller has open, so that only the last
call is left there. Below either is a `raw_gen_ai_request` span with the provider's request and response, printed.
"""

from typing import Any

from spanloom.jsonio import Json
from spanloom.spans.kinds import CALL, WRAPPER
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.printed import read_printed
from spanloom.spans.values import as_list, as_object, listed, parsed

_CALL_ID, _RAW_NAME = "litellm.call_id", "raw_gen_ai_request"
_REQUEST, _RESPONSE = "litellm.request", "litellm.response"
_ASKED = ("messages", "input", "contents")
_ANSWERED = ("choices", "content", "output", "candidates")


def _raw_members(span: Recorded) -> Json:
    """The `llm.<provider>.<member>` attributes, which hold the request's members and the response's together."""
    members = {key.split(".", 2)[-1]: value for key, value in span.attributes.items() if key.startswith("llm.")}
    for provider in as_object(span.attributes.get("llm")).values():
        members |= as_object(provider)
    return {key: read_printed(value) for key, value in members.items()}


def _read_raw(span: Recorded) -> bool:
    """Make the span a model call, if its request and response can be read."""
    members = _raw_members(span)
    if not all(any(type(members.get(key)) in (list, dict) for key in keys) for keys in (_ASKED, _ANSWERED)):
        return False
    span.attributes = {}
    span.set_kind(CALL)
    span.set(_REQUEST, {key: value for key, value in members.items() if key not in _ANSWERED})
    span.set(_RESPONSE, {key: value for key, value in members.items() if key not in _ASKED})
    return True


def _with_calls(reply: Any, numbered: Any) -> Any:
    """The reply's tool calls are left out of its message, and listed without ids under `gen_ai.completion`."""
    calls = [as_object(entry).get("function_call") for entry in as_list(numbered) or ()]
    if not (reply and all(calls) and calls) or "tool_call'" in str(as_object(reply[0]).get("parts")):
        return reply
    return [as_object(reply[0]) | {"tool_calls": calls}, *reply[1:]]


def _normalise(span: Recorded, around: Around) -> None:
    raws = [child for child in around.children(span.span_id) if child.name == _RAW_NAME]
    if raws and all(map(_read_raw, raws)):
        for place in (INPUT, OUTPUT, "gen_ai.completion"):  # They say less, and may be a mixture of several calls.
            span.take(place)
        if len(raws) > 1:
            span.set_kind(WRAPPER)
        return
    if reply := as_list(parsed(span.found.get(OUTPUT))):
        reasons = listed(parsed(span.found.get("finish_reasons")))
        numbered = span.take("gen_ai.completion")
        if len(raws) < 2 or reasons == ["tool_calls"]:  # Otherwise they are left over from an earlier call.
            span.set(OUTPUT, _with_calls(reply, numbered))


DIALECT = Dialect(
    spellings={"cost": ("gen_ai.cost.total_cost",), "tools": ("llm.request.functions",)},
    kinds={CALL: "acompletion aresponses atext_completion anthropic_messages"},
    payloads=((_REQUEST, _RESPONSE),),
    marks=(_CALL_ID,),
    normalise=_normalise,
)
