"""The attributes that conversion reads, under every known spelling, nested or dotted.

Attributes are never flattened. One walk, guided by the table below, visits only the branches that can hold a fact.
"""

from copy import deepcopy
from typing import Any

from spanloom.edges import slots
from spanloom.formats.otel import OtelSpan
from spanloom.jsonio import Json

Facts = dict[str, Any]
"""A fact's name to its value as recorded."""

INPUT_PLACES = (
    "gen_ai.input.messages",
    "gen_ai.input",
    "openresponses.input",
    "span.input",  # The span's own `input` member, which `layouts` files under this name.
    "llm.input_messages",
    "gen_ai.prompt",
    "input.value",
    "input",
    "orq.input.value",
    "orq.openresponses.request",
    "gcp.vertex.agent.llm_request",
    "span.events.input",
)
OUTPUT_PLACES = (
    "gen_ai.output.messages",
    "gen_ai.output",
    "openresponses.output",
    "span.output",
    "llm.output_messages",
    "gen_ai.completion",
    "output.value",
    "output",
    "orq.output.value",
    "orq.openresponses.response",
    "gcp.vertex.agent.llm_response",
    "span.events.output",
)
"""Where messages can be, best first. Each place is a fact under its own name."""


def _usage(*names: str) -> tuple[str, ...]:
    return tuple(f"gen_ai.usage.{name}" for name in names)


SPELLINGS: dict[str, tuple[str, ...]] = {
    "operation": ("gen_ai.operation.name", "llm.request.type"),
    "span_type": ("orq.span_type",),
    "bare_type": ("type",),
    "kind_hint": ("orq.span.kind", "openinference.span.kind", "traceloop.span.kind"),
    "parent_id": ("orq.bridge.parent_span_id",),
    "duration_ms": ("orq.duration",),
    "status": ("otel.status_code",),
    "error_type": ("error.type",),
    "error_message": ("otel.status_description", "otlp.status.message", "error.message"),
    "http_status": ("http.response.status_code", "http.status_code"),
    "agent": ("gen_ai.agent.name", "orq.agent_name"),
    "agent_version": ("gen_ai.agent.version",),
    "conversation": ("gen_ai.conversation.id", "orq.thread_id"),
    "session": ("orq.session_id", "session.id", "metadata.session_id", "claude_code.session_id"),
    "model": ("gen_ai.response.model", "llm.model_name"),
    "requested_model": ("gen_ai.request.model",),
    "response_id": ("gen_ai.response.id",),
    "response_status": ("openresponses.status",),
    "finish_reasons": ("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"),
    "choices": ("gen_ai.request.choice.count",),
    "temperature": ("gen_ai.request.temperature", "openresponses.temperature"),
    "top_p": ("gen_ai.request.top_p", "openresponses.top_p"),
    "max_output_tokens": ("gen_ai.request.max_tokens", "openresponses.max_output_tokens"),
    "prompt_tokens": (*_usage("input_tokens", "prompt_tokens"), "llm.token_count.prompt"),
    "completion_tokens": (*_usage("output_tokens", "completion_tokens"), "llm.token_count.completion"),
    "cached_tokens": (
        *_usage("cache_read.input_tokens", "cache_read_input_tokens", "prompt_tokens_details.cached_tokens"),
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": _usage(
        "cache_creation.input_tokens", "cache_creation_input_tokens", "prompt_tokens_details.cache_creation_tokens"
    ),
    "reasoning_tokens": (
        *_usage("reasoning.output_tokens", "completion_tokens_details.reasoning_tokens"),
        "llm.token_count.completion_details.reasoning",
        "llm.usage.reasoning_tokens",
    ),
    "cost": (*_usage("total_cost", "cost"), "orq.billing.total_cost", "llm.cost.total", "operation.cost"),
    "instructions": ("gen_ai.system_instructions", "openresponses.instructions"),
    "tools": ("gen_ai.tool.definitions", "openresponses.tools", "llm.tools", "llm.request.functions"),
    "tool_name": ("gen_ai.tool.name", "tool.name"),
    "tool_call_id": ("gen_ai.tool.call.id", "tool_call.id"),
    "tool_arguments": ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args"),
    "tool_result": ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response"),
    "input_masked": ("orq.masking.input", "orq.masking.system"),
    "output_masked": ("orq.masking.output",),
    "input_cut": ("claude_code.conversation_truncated",),
    **{place: (place,) for place in INPUT_PLACES + OUTPUT_PLACES},
    **{name: (name,) for name in vars(slots).values() if str(name).startswith(("evaluatorq.atif.", "spanloom."))},
}
"""Each fact's spellings. The first is the one that wins, and the one that is written."""

_LISTS = (*SPELLINGS["tools"], *SPELLINGS["instructions"], *SPELLINGS["finish_reasons"], *INPUT_PLACES, *OUTPUT_PLACES)
_INDEXED = tuple(f"{name}." for name in _LISTS if "." in name)
"""Lists that some tracers spread over keys such as `gen_ai.prompt.0.role`."""

_Node = dict[str, tuple[str | None, bool, "_Node | None"]]
"""A key, dotted or not, to: the fact that it holds, whether that is the winning spelling, and the keys below it."""


def _build(paths: dict[str, tuple[str, bool]]) -> _Node:
    below: dict[str, dict[str, tuple[str, bool]]] = {}
    for path, fact in paths.items():
        for at, character in enumerate(path):
            if character == ".":
                below.setdefault(path[:at], {})[path[at + 1 :]] = fact
    node: _Node = {}
    for key in paths | below:
        name, wins = paths.get(key, (None, False))
        node[key] = name, wins, _build(below[key]) if key in below else None
    return node


_ROOT = _build({name: (fact, name == names[0]) for fact, names in SPELLINGS.items() for name in names})


def _collect(attributes: Json, node: _Node, facts: Facts) -> None:
    for key in node if len(node) < len(attributes) and node is not _ROOT else attributes:
        if key not in node:
            if node is _ROOT and "." in key and key.startswith(_INDEXED):
                facts["indexed"] = True
            continue
        value = attributes.get(key)
        if value is None:
            continue
        fact, wins, below = node[key]
        if below and type(value) is dict:
            _collect(value, below, facts)
        # Summaries write 0 and "" for what they do not know, so those never displace a value.
        if fact and (fact not in facts or (value and (wins or not facts[fact]))):
            facts[fact] = value


def gather_indexed(attributes: Json) -> Json:
    """The attributes with each spread-out list put together again, as an object keyed by index."""
    gathered: Json = {}
    spread: Json = {}
    for key, value in attributes.items():
        prefix = max((prefix for prefix in _INDEXED if key.startswith(prefix)), key=len, default="")
        path = key[len(prefix) :].split(".")
        if not prefix or not path[0].isdecimal() or len(path) > 32:
            gathered[key] = value
            continue
        node = spread.setdefault(prefix[:-1], {})
        for name in path[:-1]:
            if type(node.get(name)) is not dict:
                node[name] = {}
            node = node[name]
        node.setdefault(path[-1], deepcopy(value) if type(value) is dict else value)
    return spread | gathered


def read_facts(attributes: Json) -> Facts:
    facts: Facts = {}
    _collect(attributes, _ROOT, facts)
    return facts


def facts_of(span: OtelSpan) -> Facts:
    """A span's facts: those found when it was read, else looked up now."""
    try:
        facts: Facts = _FACTS_SLOT.__get__(span)
    except AttributeError:
        facts = read_facts(gather_indexed(span.attributes))
        remember_facts(span, facts)
    return facts


_FACTS_SLOT = vars(OtelSpan)["_facts"]
remember_facts = _FACTS_SLOT.__set__


def look_up(attributes: Any, name: str) -> Any:
    """One attribute by its dotted name, however it is nested."""
    if not isinstance(attributes, dict):
        return None
    if name in attributes:
        return attributes[name]
    splits = (at for at, character in enumerate(name) if character == ".")
    found = (look_up(attributes.get(name[:at]), name[at + 1 :]) for at in splits)
    return next((value for value in found if value is not None), None)


def remove(attributes: Json, name: str) -> None:
    """Take one attribute out. Nested objects belong to the caller's input, so they are copied, not changed."""
    if attributes.pop(name, None) is not None:
        return
    head, _, rest = name.partition(".")
    while rest:
        if type(inner := attributes.get(head)) is dict:
            attributes[head] = inner = inner.copy()
            remove(inner, rest)
            if not inner:
                del attributes[head]
        step, _, rest = rest.partition(".")
        head = f"{head}.{step}"
