"""What a span is for: decided by its type, then by the first word of its operation."""

import re
from enum import StrEnum
from functools import lru_cache

from spanloom.spans.attributes import Facts
from spanloom.spans.values import as_name


class Kind(StrEnum):
    CALL = "model call"
    TOOL = "tool"
    AGENT = "agent"
    JUDGE = "judge"
    GATEWAY = "gateway"
    """Wraps a request. Its messages repeat those of the calls below it, if there are any."""
    WRAPPER = "wrapper"
    """Any other step of an application, whose input and output may only look like a conversation."""
    OTHER = "other"
    """A model or lookup that holds no conversation, such as an embedding."""
    UNKNOWN = "unknown"


# Looking a member up on an enum class takes five times as long as looking up a global.
CALL, TOOL, AGENT, JUDGE, GATEWAY, WRAPPER, OTHER, UNKNOWN = Kind

REQUESTS = ("chat", "responses")
"""The operations by which a gateway's span says that it is one request to a model."""

_WORDS = {
    word: kind
    for kind, words in {
        CALL: "chat chat_completion chat_completions responses completion text_completion generate_content llm",
        TOOL: "tool execute_tool agent_tool_execution",
        AGENT: "agent invoke_agent agent_execution subagent",
        JUDGE: "evaluator evaluate evaluation_engine guardrail agent_action_review agent_execution_review "
        "agent_execution_naming",
        GATEWAY: "trace workflow_run deployment playground spreadsheet",
        WRAPPER: "chain workflow invoke_workflow task event agent_thought retry fallback_selected auto_router "
        "load_balancer cache_retrieval",
        OTHER: "retrieval retriever query rerank reranker embedding embeddings file_retrieval prompt_snippet "
        "prompt_synthesize remote_config create_image create_image_edit create_image_variation speech transcription "
        "translation ocr moderation create_agent",
    }.items()
    for word in words.split()
}
_FIRST_WORD = re.compile(r"\s*([\w-]*)")


def _first_word(text: str) -> str:
    match = _FIRST_WORD.match(text[:60].removeprefix("span."))
    return match[1].lower().replace("-", "_") if match else ""


@lru_cache(maxsize=1024)
def _classify(span_type: str | None, operation: str | None) -> tuple[Kind, str | None]:
    word = _first_word(operation or "")
    by_type, by_operation = _WORDS.get(_first_word(span_type or "")), _WORDS.get(word)
    if by_type is GATEWAY and by_operation in (JUDGE, AGENT, TOOL, OTHER):
        by_type = None  # Orq types the root of every trace `trace`, whatever it does.
    if by_operation:
        operation = "chat" if word.startswith("chat") else word
    return by_type or by_operation or UNKNOWN, operation


def classify(span_type: str | None, operation: str | None, name: str, facts: Facts) -> tuple[Kind, str | None]:
    """A span's kind, and its operation without the model or tool name that may follow it."""
    kind, operation = _classify(span_type, operation)
    if kind is UNKNOWN:
        kind = _classify(as_name(facts.get("kind_hint")), as_name(facts.get("bare_type")))[0]
    if kind is UNKNOWN:
        if name.startswith(("invoke_agent", "subagent.")):
            kind = AGENT
        elif name.startswith("execute_tool") or ("tool_name" in facts and "gen_ai.input.messages" not in facts):
            kind = TOOL
    return kind, operation
