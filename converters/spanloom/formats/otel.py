"""OpenTelemetry GenAI traces: spans whose messages are typed parts."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from spanloom.formats.base import Document, Model, builder
from spanloom.losses import Loss

if TYPE_CHECKING:
    from spanloom.formats.atif import AtifTrajectory
    from spanloom.formats.chat import ChatConversation
    from spanloom.formats.responses import ResponsesConversation

SpanStatus = Literal["ok", "error", "unset"]
NEVER = datetime.max.replace(tzinfo=UTC)
"""Where a missing time sorts."""


class OtelModel(Model):
    # Frozen, because spans that repeat a history share its message objects.
    model_config = ConfigDict(extra="allow", frozen=True)

    def __eq__(self, other: object) -> bool:
        """By value alone. Pydantic's also asks which fields were given, and takes several times as long."""
        if type(other) is not type(self):
            return NotImplemented
        return self.__dict__ == other.__dict__ and self.model_extra == other.model_extra


class OtelTextPart(OtelModel):
    type: Literal["text"] = "text"
    content: str


class OtelReasoningPart(OtelModel):
    type: Literal["reasoning"] = "reasoning"
    content: str


class OtelRefusalPart(OtelModel):
    type: Literal["refusal"] = "refusal"
    content: str


class OtelToolCallPart(OtelModel):
    type: Literal["tool_call"] = "tool_call"
    id: str | None = None
    name: str
    arguments: Any = None


class OtelToolCallResponsePart(OtelModel):
    type: Literal["tool_call_response"] = "tool_call_response"
    id: str | None = None
    response: Any
    is_error: bool | None = None


class OtelUriPart(OtelModel):
    type: Literal["uri"] = "uri"
    mime_type: str | None = None
    modality: str
    uri: str


class OtelBlobPart(OtelModel):
    type: Literal["blob"] = "blob"
    mime_type: str | None = None
    modality: str
    content: str


class OtelFilePart(OtelModel):
    type: Literal["file"] = "file"
    mime_type: str | None = None
    modality: str
    file_id: str


class OtelCompactionPart(OtelModel):
    type: Literal["compaction"] = "compaction"
    id: str | None = None
    content: Any = None


class OtelGenericPart(OtelModel):
    """A part of any other type, such as a server-side tool call, kept as it was recorded."""

    type: str


OtelPart = Annotated[
    OtelTextPart
    | OtelReasoningPart
    | OtelRefusalPart
    | OtelToolCallPart
    | OtelToolCallResponsePart
    | OtelUriPart
    | OtelBlobPart
    | OtelFilePart
    | OtelCompactionPart
    | OtelGenericPart,
    Field(union_mode="left_to_right"),
]


class OtelMessage(OtelModel):
    role: str
    parts: list[OtelPart]
    name: str | None = None
    finish_reason: str | None = None


class OtelSpan(Model):
    """One span. Attributes that were parsed into messages are no longer in `attributes`; a naive time is UTC."""

    __slots__ = ("_facts",)  # A cache of what follows from the fields: see `spans.facts.facts_of`.
    model_config = ConfigDict(frozen=True)

    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    span_type: str | None = None
    """Orq's own type, such as `trace` or `span.chat_completion`."""
    operation: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    status: SpanStatus = "unset"
    error_type: str | None = None
    input_messages: list[OtelMessage] | None = None
    output_messages: list[OtelMessage] | None = None
    system_instructions: list[OtelPart] | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)
    """As recorded: nested, dotted or both. `attribute` finds one under any of those spellings."""
    input_losses: dict[Loss, int] | None = None
    """What reading the input messages, instructions and tools dropped or repaired."""
    output_losses: dict[Loss, int] | None = None
    """The same for the output and the rest of the span."""

    @field_validator("start_time", "end_time")
    @classmethod
    def _assume_utc(cls, time: datetime | None) -> datetime | None:
        return time.replace(tzinfo=UTC) if time and time.tzinfo is None else time

    def attribute(self, name: str) -> Any:
        """The value of an attribute named with dots, however it is nested; None if there is none."""
        return look_up(self.attributes, name)


def look_up(attributes: Any, name: str) -> Any:
    """One attribute by its dotted name, however it is nested."""
    if not isinstance(attributes, dict):
        return None
    if name in attributes:
        return attributes[name]
    for head, rest in name_splits(name):
        if head in attributes and (value := look_up(attributes[head], rest)) is not None:
            return value
    return None


@lru_cache(maxsize=1024)
def name_splits(name: str) -> list[tuple[str, str]]:
    """Each way to read a dotted name as a key and a name below it."""
    return [(name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == "."]


def time_order(span: OtelSpan) -> tuple[datetime, str]:
    """A total order that does not depend on list position: by start, untimed last, then by id."""
    return span.start_time or NEVER, span.span_id


class OtelTrace(Document):
    """The spans that share a trace id (or leave it empty). There can be several roots if spans were lost."""

    __slots__ = ("_children",)
    model_config = ConfigDict(frozen=True)

    spans: list[OtelSpan]

    @model_validator(mode="after")
    def _check_trace_id(self) -> Self:
        only_trace_id(span.trace_id for span in self.spans)
        return self

    @classmethod
    def from_orq(cls, spans: Iterable[dict[str, Any]]) -> OtelTrace:
        """Parse raw span dicts, in any of Orq's layouts or OTLP's, and in any order.

        Raises:
            ValueError: A span is not a dict, or the spans name more than one trace.
        """
        from spanloom import routes

        return routes.trace_from_spans(spans)

    @classmethod
    def from_json(cls, records: Iterable[bytes | str] | bytes | str) -> OtelTrace:
        """Build a trace from JSON that is not yet parsed, `bytes` or `str`. It takes the same layouts as the job.

        A record is a span, an array or envelope of spans, an OTLP/JSON request of spans or logs, or a whole file.

        Raises:
            ValueError: A record is damaged or holds something other than spans, or they name more than one trace.
        """
        from spanloom import routes

        return routes.trace_from_json(records)

    @classmethod
    def from_otlp(cls, request: dict[str, Any]) -> OtelTrace:
        """Read one OTLP/JSON export request that holds one trace: the inverse of `to_otlp`.

        Raises:
            ValueError: It holds something other than spans, or the spans of more than one trace.
        """
        from spanloom import routes

        return routes.trace_from_otlp(request)

    @property
    def trace_id(self) -> str:
        """The id that the spans share; empty if none has one."""
        for span in self.spans:
            if span.trace_id:
                return span.trace_id
        return ""

    def roots(self) -> list[OtelSpan]:
        """The top-level spans, earliest first. A span whose parent was not recorded counts as one."""
        return self.children(None)

    def children(self, span_id: str | None) -> list[OtelSpan]:
        """The direct children of a span in start-time order: untimed ones last, ties by span id."""
        if not hasattr(self, "_children"):
            known = {span.span_id for span in self.spans}
            children: dict[str | None, list[OtelSpan]] = {}
            for span in sorted(self.spans, key=time_order):
                children.setdefault(span.parent_span_id if span.parent_span_id in known else None, []).append(span)
            object.__setattr__(self, "_children", children)
        return list(object.__getattribute__(self, "_children").get(span_id, ()))

    def to_atif(self, *, agent_name: str = "unknown", agent_version: str = "unknown") -> AtifTrajectory:
        """Reconstruct the main conversation, with subagents and side conversations embedded in it.

        The agent's name and version default to those on its `invoke_agent` span. Lost: alternative choices, and
        attributes other than model, settings, usage, finish reasons and errors.

        Raises:
            ValueError: No span records a model call with messages.
        """
        from spanloom import routes

        return routes.trace_to_atif(self, agent_name, agent_version)

    def to_responses(self, *, agent_name: str = "unknown", agent_version: str = "unknown") -> ResponsesConversation:
        """Convert the main conversation by way of ATIF. The losses of both conversions apply."""
        return self.to_atif(agent_name=agent_name, agent_version=agent_version).to_responses()

    def to_chat(self) -> ChatConversation:
        """Convert the main conversation by way of ATIF and Responses. The losses of each conversion apply."""
        from spanloom import routes

        return routes.trace_to_chat(self)

    def to_otlp(self) -> dict[str, Any]:
        """One OTLP/JSON export request. Ids that OTLP cannot hold are hashed; the originals travel as attributes."""
        from spanloom import routes

        return routes.trace_to_otlp(self)


def only_trace_id(trace_ids: Iterable[str]) -> str:
    distinct = set(trace_ids)
    distinct.discard("")
    if len(distinct) > 1:
        raise ValueError(f"the spans name {len(distinct)} different trace ids; group them by trace_id first")
    return distinct.pop() if distinct else ""


new_text_part = builder(OtelTextPart)
new_reasoning_part = builder(OtelReasoningPart)
new_call_part = builder(OtelToolCallPart)
new_response_part = builder(OtelToolCallResponsePart)
new_otel_message = builder(OtelMessage)
new_span = builder(OtelSpan)
new_trace = builder(OtelTrace)
