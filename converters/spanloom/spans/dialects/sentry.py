"""Sentry's SDKs, which record a reply's text and its tool calls apart."""

from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_list, as_name, as_object, is_true, listed, parsed

_ASKED, _TEXT, _CALLS = "gen_ai.request.messages", "gen_ai.response.text", "gen_ai.response.tool_calls"


def _lists_choices(span: Recorded) -> bool:
    """A whole chat completion's text is recorded as a list, with an entry for each choice."""
    is_chat = not (as_name(span.found.get("response_id")) or "").startswith(("resp_", "msg_"))
    return is_chat and not is_true(span.get("gen_ai.response.streaming"))


def _normalise(span: Recorded, _: Around) -> None:
    span.fill(INPUT, span.take(_ASKED))
    if span.found.get(OUTPUT) or (_TEXT not in span.found and _CALLS not in span.found):
        return
    text, calls = span.take(_TEXT), listed(parsed(span.take(_CALLS)))
    calls = [call for call in calls if as_object(call).get("type") not in ("message", "reasoning")]
    if (reasons := listed(parsed(span.found.get("finish_reasons"))))[:1] == ["in_progress"]:
        span.set("finish_reasons", reasons[-1:])  # A Responses stream gives each status that it had.
    if _lists_choices(span) and (texts := as_list(parsed(text))) and all(type(each) is str for each in texts):
        text = texts[0]
    span.set(OUTPUT, [{"role": "assistant", "content": text or None, "tool_calls": calls}])


DIALECT = Dialect(
    spellings={"tools": ("gen_ai.request.available_tools",)},
    marks=(_ASKED, _TEXT, _CALLS),
    normalise=_normalise,
)
