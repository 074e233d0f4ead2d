"""Mastra. Its `chat` spans hold only a preview of the input, so the messages come from the spans around them."""

from typing import Any

from spanloom.spans.kinds import WRAPPER
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_list, as_object, listed, parsed

_TYPE = "mastra.span.type"


def _prompt_of(step: Recorded, around: Around) -> Any:
    """The last processor before the call was given the messages as the model got them."""
    inputs = (as_object(parsed(span.get("mastra.processor_run.input"))) for span in around.children(step.span_id)[::-1])
    return next((given["prompt"] for given in inputs if as_list(given.get("prompt"))), None)


def _normalise(span: Recorded, around: Around) -> None:
    kind = span.found[_TYPE]
    above = {str(other.found.get(_TYPE)): other for other in reversed(list(around.ancestors(span)))}
    if kind == "model_generation" and around.children(span.span_id):  # It sums up the steps below it.
        steps = around.children(span.span_id)
        if any(each.found.get(_TYPE) == "model_inference" for step in steps for each in around.children(step.span_id)):
            span.set_kind(WRAPPER)
    if kind != "model_inference" or "model_step" not in above:
        return
    step = above["model_step"]
    if prompt := _prompt_of(step, around):
        span.set(INPUT, prompt)
    if output := as_object(parsed(step.get("mastra.model_step.output"))):
        text = output.get("text") or output.get("object")
        span.fill(OUTPUT, [{"role": "assistant", "content": text, "tool_calls": listed(output.get("toolCalls"))}])
    if agent := above.get("agent_run"):
        names = listed(parsed(agent.found.get("tools")))
        span.fill("tools", [{"name": name} if type(name) is str else name for name in names])


DIALECT = Dialect(spellings={"conversation": ("mastra.metadata.threadId",)}, marks=(_TYPE,), normalise=_normalise)
