"""OpenResponses' record of one model call."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from spanloom.formats.base import Model, builder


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


new_output_item = builder(OutputItem)
new_input_details = builder(InputTokensDetails)
new_output_details = builder(OutputTokensDetails)
new_usage = builder(ResponseUsage)
new_response = builder(Response)
