"""The attributes that conversion reads, under every known spelling, nested or dotted.

Attributes are never flattened. One walk, guided by the table below, visits only the branches that can hold a fact.
"""

from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

from spanloom.formats import slots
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


class _Node(NamedTuple):
    """The keys, dotted or not, that matter in one object."""

    winners: dict[str, str]
    """Those that hold a fact under its first spelling."""
    branches: dict[str, Any]
    """Those with a `_Node` of keys below them."""
    others: dict[str, str]
    """Those that hold a fact under another spelling, or that can be a branch too."""


def _build(paths: dict[str, str], winning: set[str], prefix: str = "") -> _Node:
    below: dict[str, dict[str, str]] = {}
    for path, fact in paths.items():
        for at, character in enumerate(path):
            if character == ".":
                below.setdefault(path[:at], {})[path[at + 1 :]] = fact
    winners = {key: fact for key, fact in paths.items() if prefix + key in winning and key not in below}
    branches = {key: tuple(_build(inner, winning, f"{prefix}{key}.")) for key, inner in below.items()}
    return _Node(winners, branches, {key: fact for key, fact in paths.items() if key not in winners})


_PATHS = {name: fact for fact, names in SPELLINGS.items() for name in names}
_ROOT: Any = tuple(_build(_PATHS, {names[0] for names in SPELLINGS.values()}))


def read_facts(attributes: Json) -> Facts:
    facts: Facts = {}
    spare = []
    pending = [(attributes, _ROOT)]
    for members, (winners, branches, others) in pending:
        for key in members:
            if key in winners:
                if (value := members[key]) is not None:
                    facts[winners[key]] = value
            elif key in branches:
                value = members[key]
                if type(value) is dict:
                    pending.append((value, branches[key]))
                if key in others:
                    spare.append((others[key], value))
            elif key in others:
                spare.append((others[key], members[key]))
            elif members is attributes and "." in key and key.startswith(_INDEXED):
                facts["indexed"] = True
    for fact, value in spare:
        # Summaries write 0 and "" for what they do not know, so any value displaces those.
        if (value and not facts[fact]) if fact in facts else value is not None:
            facts[fact] = value
    return facts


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
    found = (look_up(attributes.get(head), rest) for head, rest in _splits(name))
    return next((value for value in found if value is not None), None)


def remove(attributes: Json, name: str) -> None:
    """Take one attribute out. Nested objects belong to the caller's input, so they are copied, not changed."""
    if name in attributes:
        del attributes[name]
        return
    for head, rest in _splits(name):
        if head in attributes and type(inner := attributes[head]) is dict:
            if len(inner) == 1 and rest in inner:
                del attributes[head]
            else:
                attributes[head] = inner = inner.copy()
                remove(inner, rest)


@lru_cache(maxsize=256)
def _splits(name: str) -> list[tuple[str, str]]:
    """Each way to read a dotted name as a key and a name below it."""
    return [(name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == "."]
