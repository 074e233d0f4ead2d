"""Genkit, which records each action's input and output: for a model, its request and response."""

from spanloom.spans.kinds import CALL, JUDGE, OTHER, TOOL, WRAPPER
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_name, as_object, parsed

_TYPE, _INPUT, _OUTPUT = "genkit:type", "genkit:input", "genkit:output"
_KINDS = {
    "model": CALL,
    "tool": TOOL,
    "evaluator": JUDGE,
    **dict.fromkeys(("embedder", "retriever", "reranker"), OTHER),
}


def _normalise(span: Recorded, _: Around) -> None:
    kind = _KINDS.get(as_name(span.get("genkit:metadata:subtype")) or "", WRAPPER)
    span.set_kind(kind)
    if kind is CALL:
        span.fill("requested_model", span.get("genkit:name"))
        raw = as_object(as_object(parsed(span.found.get(_OUTPUT))).get("raw"))
        if raw.get("object") == "chat.completion":  # Its own form of the reply leaves out any text beside a call.
            span.set(_OUTPUT, raw)
    elif kind is TOOL:
        span.fill("tool_name", span.get("genkit:name"))
        span.fill("tool_result", parsed(span.found.get(_OUTPUT)))


DIALECT = Dialect(
    spellings={"session": ("genkit:sessionId",)}, payloads=((_INPUT, _OUTPUT),), marks=(_TYPE,), normalise=_normalise
)
