"""What a span is for."""

import re
from enum import StrEnum
from typing import Final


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
CALL: Final = Kind.CALL
TOOL: Final = Kind.TOOL
AGENT: Final = Kind.AGENT
JUDGE: Final = Kind.JUDGE
GATEWAY: Final = Kind.GATEWAY
WRAPPER: Final = Kind.WRAPPER
OTHER: Final = Kind.OTHER
UNKNOWN: Final = Kind.UNKNOWN

REQUESTS: Final = ("chat", "responses")
"""The operations by which a gateway's span says that it is one request to a model."""

COMMON_WORDS: Final = {
    CALL: "chat chat_completion chat_completions responses completion text_completion generate_content llm",
    TOOL: "tool execute_tool",
    AGENT: "agent invoke_agent subagent",
    JUDGE: "evaluator evaluate guardrail",
    WRAPPER: "chain workflow invoke_workflow task event retry",
    OTHER: "retrieval retriever query rerank reranker embedding embeddings speech transcription translation ocr "
    "moderation create_agent",
}
"""The span types and operations that mean the same whoever wrote them. Each dialect may add its own."""

_FIRST_WORD: Final = re.compile(r"\s*([\w-]*)")


def first_word(text: str | None) -> str:
    """The word that decides in a span type or an operation, which may go on with a model's or a tool's name."""
    match = _FIRST_WORD.match((text or "")[:60].removeprefix("span."))
    return match[1].lower().replace("-", "_") if match else ""
