"""The models of OpenResponses, which records a run as a list of items and each model call as a `Response`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from spanloom import edges
from spanloom.formats.base import Document, Model, builder
from spanloom.losses import warn

if TYPE_CHECKING:
    from spanloom.formats.atif import AtifTrajectory
    from spanloom.formats.chat import ChatConversation
    from spanloom.formats.otel import OtelTrace


class OutputItem(Model):
    """An item that a model call produced. Its members beyond `type` read as attributes too."""

    model_config = ConfigDict(extra="allow")

    type: str


class InputTokensDetails(Model):
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class OutputTokensDetails(Model):
    reasoning_tokens: int = 0


class ResponseUsage(Model):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: InputTokensDetails = Field(default_factory=InputTokensDetails)
    output_tokens_details: OutputTokensDetails = Field(default_factory=OutputTokensDetails)


class ResponseError(Model):
    code: str
    message: str


class IncompleteDetails(Model):
    reason: str | None = None


class Response(Model):
    """One model call. The defaults are placeholders for what the OpenResponses schema requires."""

    id: str
    object: Literal["response"] = "response"
    created_at: int | float = 0
    completed_at: int | float | None = None
    status: str | None = "completed"
    incomplete_details: IncompleteDetails | None = None
    error: ResponseError | None = None
    model: str = ""
    output: list[OutputItem] = Field(default_factory=list)
    usage: ResponseUsage | None = None
    metadata: dict[str, Any] | None = None
    previous_response_id: str | None = None
    instructions: Any = None
    tools: list[dict[str, Any]] = Field(default_factory=list)
    tool_choice: Any = "auto"
    truncation: str | None = "disabled"
    parallel_tool_calls: bool | None = True
    text: dict[str, Any] | None = Field(default_factory=lambda: {"format": {"type": "text"}})
    temperature: float | None = 1.0
    top_p: float | None = 1.0
    presence_penalty: float | None = 0.0
    frequency_penalty: float | None = 0.0
    top_logprobs: int | None = 0
    reasoning: dict[str, Any] | None = None
    max_output_tokens: int | None = None
    max_tool_calls: int | None = None
    store: bool | None = False
    background: bool | None = False
    service_tier: str | None = "default"
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None


class ResponsesConversation(Document):
    """A conversation in the OpenResponses format.

    Everything that was said is in `items`. `responses` may add each call's model, usage, times and outcome. A
    response's `output` must repeat, in order, the items that its call produced; left empty, it is filled in.
    """

    items: list[dict[str, Any]]
    responses: list[Response] | None = None
    tools: list[dict[str, Any]] | None = None
    """Tool definitions, as `{"type": "function", "name": ...}`."""

    @field_validator("items", "responses", mode="before")
    @classmethod
    def _accept_sdk_objects(cls, values: Any) -> Any:
        if not isinstance(values, list):
            return values
        return [
            value.model_dump(mode="json", by_alias=True, exclude_none=True)
            if isinstance(value, BaseModel) and not isinstance(value, Response)
            else value
            for value in values
        ]

    @model_validator(mode="after")
    def _match_responses(self) -> Self:
        from spanloom.formats.items import match_responses, unreadable_items

        warn(unreadable_items(self.items))
        if self.responses:
            self.__dict__["responses"] = match_responses(self.items, self.responses)
        return self

    def to_chat(self) -> ChatConversation:
        """Convert to chat.

        Lost: reasoning, retried attempts, items that chat has no message for, and each call's model and usage.
        """
        return self._logged(edges.responses_to_chat.responses_to_chat(self))

    def to_atif(
        self, *, agent_name: str = "unknown", agent_version: str = "unknown", session_id: str | None = None
    ) -> AtifTrajectory:
        """Convert to ATIF. Without a `session_id`, one is derived from the items.

        Lost: encrypted reasoning, non-text assistant parts, files (as markers), and unknown item types.
        """
        return self._logged(
            edges.responses_to_atif.responses_to_atif(
                self, agent_name=agent_name, agent_version=agent_version, session_id=session_id
            )
        )

    def to_otel(self, *, agent_name: str = "unknown", agent_version: str = "unknown") -> OtelTrace:
        """Convert to a trace by way of ATIF. The losses of both conversions apply."""
        return self.to_atif(agent_name=agent_name, agent_version=agent_version).to_otel()


new_output_item = builder(OutputItem)
new_input_details = builder(InputTokensDetails)
new_output_details = builder(OutputTokensDetails)
new_usage = builder(ResponseUsage)
new_response = builder(Response)
new_responses = builder(ResponsesConversation)
