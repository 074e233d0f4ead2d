"""A row, a rejection and an exclusion. Writing, reading back and the JSON Schemas all use these models."""

from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from spanloom.errors import Reason
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

ROW_KEY = "spanloom.row"
"""The key in `AtifTrajectory.extra` that holds the conversation's row, so that converting it again loses nothing."""
FILE_REASONS = (
    Reason.FILE_UNREADABLE,
    Reason.FILE_CUT,
    Reason.FILE_CHANGED,
    Reason.INFLATES_TOO_MUCH,
    Reason.OTHER_STORE,
)

RowKind = Literal["main", "subagent", "side"]
Status = Literal["ok", "incomplete", "failed"]

# Version 0.1.0 copied these from other tools' rows unchecked, so they accept more than their schemas say.
_Tokens = Annotated[int | float | None, Meta(extra_json_schema={"type": ["integer", "null"]})]
_Time = Annotated[str | None, Meta(extra_json_schema={"type": ["string", "null"], "format": "date-time"})]
_TEXT = {"type": "string"}
_Ids = Annotated[
    list[str | None] | None, Meta(extra_json_schema={"type": "array", "items": {"type": ["string", "null"]}})
]
_Attributes = Annotated[
    dict[str, Any] | None,
    Meta(extra_json_schema={"type": "object", "additionalProperties": {"type": ["string", "null"]}}),
]
_Scores = Annotated[
    dict[str, Any] | None,
    Meta(extra_json_schema={"type": "object", "additionalProperties": {"type": ["number", "boolean", "string"]}}),
]


class Usage(Struct, gc=False):
    prompt_tokens: _Tokens
    completion_tokens: _Tokens
    cached_tokens: _Tokens
    reasoning_tokens: _Tokens
    cost_usd: float | None


class LossCount(Struct, gc=False):
    code: Annotated[str, Meta(extra_json_schema={"type": "string", "enum": [loss.value for loss in Loss]})]
    count: int


class Row(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What every format says of a conversation, apart from its messages. A field with a default may be absent."""

    trace_id: str
    id: str
    parent_id: str | None
    kind: RowKind
    session_id: str | None
    agent: str | None
    model: str | None
    started_at: _Time
    ended_at: _Time
    status: Status
    usage: Usage
    scores: _Scores = None
    """The trace's. This and `side_call` are None only on a row that version 0.1.0 wrote."""
    side_call: Annotated[bool | None, Meta(extra_json_schema={"type": "boolean"})] = None
    """Whether it is a judge's, a tool's or another side conversation, even if it is the trace's only one."""
    response_ids: _Ids = None
    """One for each reply from the first that the trace recorded. Earlier replies come only from a history."""
    previous_response_id: str | None = None
    """The response in another trace that the conversation continues."""
    trace_ids: Annotated[list[str] | None, Meta(extra_json_schema={"type": "array", "items": _TEXT})] = None
    """Where sessions are joined: the traces that the row holds, in order."""
    attributes: _Attributes = None
    tags: dict[str, bool | None] | None = None
    losses: list[LossCount]
    """Empty until the row is written, because each format loses different things."""

    def as_json(self, losses: Losses) -> Json:
        """The row as it is written in a format that has these losses."""
        members: Json = msgspec.to_builtins(self)
        members["response_ids"], members["previous_response_id"] = self.response_ids or [], self.previous_response_id
        members["losses"] = losses.entries()
        return members


class Rejection(Struct, gc=False):
    """A line of `rejected/`: why a file, record or trace gave no row, and its place in the input."""

    stage: Literal["read", "convert"]
    reason: Reason
    detail: str
    trace_id: str | None
    source: str
    offset: int | None
    length: int | None
    line: int | None
    sources: list[str] | None
    record: str | None

    @property
    def is_of_file(self) -> bool:
        return self.reason in FILE_REASONS

    @property
    def place(self) -> str:
        if self.line:
            return f"{self.source}:{self.line}"
        return f"{self.source}, byte {self.offset}" if self.offset else self.source


class ExclusionReason(StrEnum):
    """The closed set of `reason` values in `excluded/`, in the order in which they are looked for."""

    SIDE_CALL = "side_call"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
    CONTENT_LOSS = "content_loss"
    UNPAIRED_CALL = "unpaired_call"
    NO_FINAL_ANSWER = "no_final_answer"
    NO_PROMPT = "no_prompt"
    INVALID_ARGUMENTS = "invalid_arguments"
    INVALID_TOOL_NAME = "invalid_tool_name"
    IMAGE_FORMAT = "image_format"
    HAS_IMAGE = "has_image"
    NUMBER_TOO_LARGE = "number_too_large"
    TOO_LONG = "too_long"
    FOLLOWS_CONTEXT = "follows_context"
    SUPERSEDED = "superseded"
    DUPLICATE = "duplicate"


class Exclusion(Struct, gc=False):
    """A line of `excluded/`: a row that a format left out."""

    format: str
    reason: ExclusionReason
    detail: str
    trace_id: str
    id: str
