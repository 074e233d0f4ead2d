"""MLflow Tracing, which writes every attribute as JSON text."""

from spanloom.spans.bodies import fill_from_request, fill_usage
from spanloom.spans.kinds import AGENT, CALL, JUDGE, OTHER, TOOL, WRAPPER
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_name, as_object, parsed

_TYPE, _INPUT, _OUTPUT = "mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"
_KINDS = {
    **dict.fromkeys(("CHAT_MODEL", "LLM"), CALL),
    **dict.fromkeys(("GUARDRAIL", "EVALUATOR"), JUDGE),
    **dict.fromkeys(("EMBEDDING", "RETRIEVER", "RERANKER"), OTHER),
    "TOOL": TOOL,
    "AGENT": AGENT,
}


def _normalise(span: Recorded, _: Around) -> None:
    kind = _KINDS.get(str(parsed(span.found[_TYPE])), WRAPPER)
    span.set_kind(kind)
    if kind is TOOL:
        span.fill("tool_arguments", parsed(span.found.get(_INPUT)))
        span.fill("tool_result", parsed(span.found.get(_OUTPUT)))
    elif kind is CALL:
        span.fill("model", as_name(parsed(span.get("mlflow.llm.model"))))
        span.fill("tools", span.get("mlflow.chat.tools"))
        fill_from_request(span, as_object(parsed(span.get("invocation_params"))), has_prompt=True)
        fill_usage(span, span.get("mlflow.chat.tokenUsage"))


DIALECT = Dialect(payloads=((_INPUT, _OUTPUT),), marks=(_TYPE,), normalise=_normalise)
