"""The normal form of a span, and what a dialect needs in order to produce it.

A span is in normal form when each thing that conversion reads, called a fact, is under the attribute that `STANDARD`
names for it, and its messages are in `INPUT` and `OUTPUT`. The names are OpenTelemetry's wherever it has one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final

from spanloom.formats import slots
from spanloom.formats.otel import look_up
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.attributes import remove
from spanloom.spans.kinds import Kind
from spanloom.spans.otlp import key_values
from spanloom.spans.printed import read_printed
from spanloom.spans.values import as_name, as_object, listed, parsed, unboxed

INPUT: Final = "gen_ai.input.messages"
OUTPUT: Final = "gen_ai.output.messages"

STANDARD: Final = {
    "operation": "gen_ai.operation.name",
    "span_type": "orq.span_type",
    "kind": "spanloom.kind",  # A `Kind`, where a dialect knows better than the span's type and operation.
    "kind_hint": "spanloom.kind_hint",  # A word such as `llm` or `tool`, used if type and operation are both missing.
    "parent_id": "spanloom.parent_hint",
    "duration_ms": "spanloom.duration_ms",
    "is_summary": "spanloom.is_summary",  # The record is a list row, which never has messages.
    "status": "otel.status_code",
    "error_type": "error.type",
    "error_message": "otel.status_description",
    "http_status": "http.response.status_code",
    "agent": "gen_ai.agent.name",
    "agent_version": "gen_ai.agent.version",
    "conversation": "gen_ai.conversation.id",
    "session": "session.id",
    "model": "gen_ai.response.model",
    "requested_model": "gen_ai.request.model",
    "response_id": "gen_ai.response.id",
    "previous_response_id": "gen_ai.request.previous_response.id",
    "stored_input": "spanloom.stored_input",  # The id of a conversation, prompt or cache that the provider holds.
    "dropped": "spanloom.dropped",  # The tracer left out attributes or events that may have held messages.
    "response_status": "gen_ai.response.status",
    "finish_reasons": "gen_ai.response.finish_reasons",
    "choices": "gen_ai.request.choice.count",
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_output_tokens": "gen_ai.request.max_tokens",
    "prompt_tokens": "gen_ai.usage.input_tokens",
    "completion_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "total_tokens": "gen_ai.usage.total_tokens",
    "cost": "gen_ai.usage.total_cost",
    "instructions": "gen_ai.system_instructions",
    "tools": "gen_ai.tool.definitions",
    "scores": "spanloom.scores",  # See `spans.scores`.
    "judged_span": "spanloom.judged_span",  # On a judge's span: the id of the span that it judged.
    "tool_name": "gen_ai.tool.name",
    "tool_call_id": "gen_ai.tool.call.id",
    "tool_arguments": "gen_ai.tool.call.arguments",
    "tool_result": "gen_ai.tool.call.result",
    **{name: name for name in slots.SPAN_ATTRIBUTES},
}
"""Each fact, and the attribute that holds it in the normal form."""


class Recorded:
    """One span as its producer recorded it, on its way to the normal form."""

    __slots__ = ("attributes", "found", "input_losses", "name", "output_losses", "raw", "span_id", "start")

    def __init__(
        self, raw: Json, span_id: str, start: datetime | None, attributes: Json, found: Json, losses: Losses
    ) -> None:
        self.raw = raw
        """The whole record, with its events. It belongs to the caller and is never changed."""
        self.span_id, self.start, self.name = span_id, start, as_name(raw.get("name")) or ""
        self.attributes = attributes
        """A copy of the record's, which becomes `OtelSpan.attributes`."""
        self.found = found
        """The value of each fact, and of each attribute that a dialect names as a mark or a place for messages."""
        self.input_losses, self.output_losses = Losses(), losses

    @property
    def parent_id(self) -> str | None:
        return as_name(self.raw.get("parent_span_id") or self.raw.get("parent_id") or self.found.get("parent_id"))

    def get(self, name: str) -> Any:
        """Any attribute, by its dotted name."""
        return unboxed(look_up(self.attributes, name))

    def take(self, name: str) -> Any:
        """Remove an attribute that has been read, and give its value."""
        value = self.get(name)
        remove(self.attributes, name)
        self.found.pop(name, None)
        if (outer := name.rpartition(".")[0]) in self.found:  # Nested, `gen_ai.input` holds `gen_ai.input.messages`.
            self.found[outer] = look_up(self.attributes, outer)
        return value

    def events(self) -> Iterator[tuple[str, Json]]:
        """The name and attributes of each event. A log record's body is among its attributes."""
        for event in listed(self.raw.get("events") or self.raw.get("span_events")):
            if type(event) is dict:
                fields = event.get("attributes")
                fields = key_values(fields) if type(fields) is list else as_object(fields)
                yield as_name(event.get("name")) or "", fields | as_object(read_printed(parsed(event.get("body"))))

    def set_kind(self, kind: Kind) -> None:
        self.set("kind", kind.value)

    def set(self, fact: str, value: Any) -> None:
        """Record a fact or a place for messages. It goes into the attributes, so a copy of the span knows it too."""
        name = STANDARD.get(fact, fact)
        if fact in self.found:
            remove(self.attributes, name)
        self.found[fact] = self.attributes[name] = value

    def fill(self, fact: str, value: Any) -> None:
        """As `set`, unless the value is empty or the fact is already known."""
        if value and not self.found.get(fact):
            self.set(fact, value)


class Around:
    """The other spans of a trace, for a dialect that spreads one model call over several."""

    def __init__(self, spans: list[Recorded]) -> None:
        self.spans = spans
        """In time order."""
        self._by_id: dict[str | None, Recorded] = {}
        self._by_parent: dict[str | None, list[Recorded]] = {}
        self._by_value: dict[str, dict[str | None, Recorded]] = {}

    def _index(self) -> None:
        """Done on first use, as most dialects never look around."""
        for span in () if self._by_id else self.spans:
            self._by_id[span.span_id] = span
            self._by_parent.setdefault(span.parent_id, []).append(span)

    def find(self, span_id: str | None) -> Recorded | None:
        self._index()
        return self._by_id.get(span_id)

    def first_with(self, mark: str, value: str | None) -> Recorded | None:
        """The earliest span on which a mark has this value."""
        if mark not in self._by_value:
            self._by_value[mark] = {as_name(span.found.get(mark)): span for span in reversed(self.spans)}
        return self._by_value[mark].get(value) if value else None

    def children(self, span_id: str | None) -> list[Recorded]:
        self._index()
        return self._by_parent.get(span_id, [])

    def ancestors(self, span: Recorded) -> Iterator[Recorded]:
        """The nearest first, and at most 16, as parent links may form a cycle."""
        self._index()
        for _ in range(16):
            if (parent := self._by_id.get(span.parent_id)) is None:
                return
            yield (span := parent)


Normalise = Callable[[Recorded, Around], None]


@dataclass(frozen=True, eq=False)
class Dialect:
    """How one family of producers records model calls. Most need only the tables."""

    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a fact in `STANDARD`, the attributes that hold it here."""
    kinds: Mapping[Kind, str] = field(default_factory=dict)
    """The span types and operations of each kind, separated by spaces."""
    message_lists: tuple[tuple[str, str], ...] = ()
    """Pairs of attributes, input and output, that are meant for lists of messages."""
    payloads: tuple[tuple[str, str], ...] = ()
    """Pairs that hold whatever went into and came out of a span: on a model call, perhaps its request and response."""
    marks: tuple[str, ...] = ()
    """Attributes by which a span is recognised: `normalise` is called for a span that has any of them."""
    members: tuple[str, ...] = ()
    """The same, for members of the record beside its attributes."""
    normalise: Normalise | None = None
    """Does what the tables cannot. The spans of a trace are given to it in time order."""
