"""Claude Code and Claude's Agent SDK: their own export, and Orq's plugin."""

from spanloom.formats.otel import look_up
from spanloom.jsonio import Json
from spanloom.losses import Loss
from spanloom.spans.logs import REQUEST_BODY, RESPONSE_BODY
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_name, as_object, is_true, parsed

_TRUNCATED, _TYPE = "claude_code.conversation_truncated", "span.type"
_REQUEST, _RESPONSE = "claude_code.request", "claude_code.response"


def _give_bodies(holder: Recorded, around: Around) -> None:
    """Requests and responses are logged under the span that was open, and not under their calls' own."""
    requests: dict[str | None, Json] = {}
    for name, fields in holder.events():
        key = as_name(fields.get("request_body_id"))
        if name == REQUEST_BODY:
            requests[key] = fields
        elif name == RESPONSE_BODY:
            response_id = look_up(fields, "message.id") or as_object(parsed(fields.get("body"))).get("id")
            if (call := around.first_with("response_id", as_name(response_id))) is None:
                continue
            for place, record in ((_REQUEST, requests.pop(key, {})), (_RESPONSE, fields)):
                call.fill(place, record.get("body"))
                call.fill(f"{place}.body_ref", record.get("body_ref"))


def _normalise(span: Recorded, around: Around) -> None:
    if is_true(span.found.get(_TRUNCATED)):  # The plugin drops the start of a long history, and leaves sound JSON.
        span.input_losses[Loss.INPUT_CUT] = 1
    if _TYPE not in span.found or not span.name.startswith("claude_code."):
        return
    _give_bodies(span, around)
    if span.name == "claude_code.tool":
        span.set("tool_name", span.get("tool_name") or span.found.get("tool_name"))  # As the model knows it.
        for name, fields in span.events():
            span.fill("tool_result", fields.get("output") if name == "tool.output" else None)


DIALECT = Dialect(
    spellings={"session": ("claude_code.session_id",), "cost": ("cost_usd",)},
    payloads=((_REQUEST, _RESPONSE),),
    marks=(_TRUNCATED, _TYPE),
    normalise=_normalise,
)
