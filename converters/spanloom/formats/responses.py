"""The models of OpenResponses, which records a run as a list of items and each model call as a `Response`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, field_validator, model_validator

from spanloom.formats.base import Document, builder
from spanloom.formats.items import match_responses, unreadable_items
from spanloom.formats.response import Response
from spanloom.losses import warn

if TYPE_CHECKING:
    from spanloom.formats.atif import AtifTrajectory
    from spanloom.formats.chat import ChatConversation
    from spanloom.formats.otel import OtelTrace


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
        warn(unreadable_items(self.items))
        if self.responses:
            self.responses = match_responses(self.items, self.responses)
        return self

    def to_chat(self) -> ChatConversation:
        """Convert to chat.

        Lost: reasoning, retried attempts, items that chat has no message for, and each call's model and usage.
        """
        from spanloom import routes

        return routes.conversation_to_chat(self)

    def to_atif(
        self, *, agent_name: str = "unknown", agent_version: str = "unknown", session_id: str | None = None
    ) -> AtifTrajectory:
        """Convert to ATIF. Without a `session_id`, one is derived from the items.

        Lost: encrypted reasoning, non-text assistant parts, files (as markers), and unknown item types.
        """
        from spanloom import routes

        return routes.conversation_to_atif(self, agent_name, agent_version, session_id)

    def to_otel(self, *, agent_name: str = "unknown", agent_version: str = "unknown") -> OtelTrace:
        """Convert to a trace by way of ATIF. The losses of both conversions apply."""
        return self.to_atif(agent_name=agent_name, agent_version=agent_version).to_otel()


new_responses = builder(ResponsesConversation)
