"""The models of ATIF (Agent Trajectory Interchange Format), which records a run as numbered steps."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from spanloom import jsonio
from spanloom.formats import atif_rules
from spanloom.formats.base import Document, Model, builder, with_losses
from spanloom.losses import Losses, warn

if TYPE_CHECKING:
    from spanloom.formats.chat import ChatConversation
    from spanloom.formats.otel import OtelTrace
    from spanloom.formats.responses import ResponsesConversation

Version = Literal["1.7", "1.8"]
ImageType = Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
AudioType = Literal[
    "audio/wav", "audio/mpeg", "audio/mp4", "audio/aac", "audio/ogg", "audio/flac", "audio/webm", "audio/aiff"
]
Extra = dict[str, Any] | None


class AtifModel(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class AtifImageSource(AtifModel):
    media_type: ImageType
    path: str


class AtifAudioSource(AtifModel):
    media_type: AudioType
    path: str
    duration_sec: float | None = Field(default=None, ge=0)


class AtifContentPart(AtifModel):
    type: Literal["text", "image", "audio"]
    text: str | None = None
    source: AtifImageSource | AtifAudioSource | None = None

    @model_validator(mode="after")
    def _check_payload(self) -> Self:
        if self.type == "text":
            if self.text is None or self.source is not None:
                raise ValueError("a text part has text and no source")
        elif self.text is not None or self.source is None or not self.source.media_type.startswith(self.type):
            raise ValueError(f"an {self.type} part has an {self.type} source and no text")
        return self


AtifContent = str | list[AtifContentPart]


class AtifAgent(AtifModel):
    name: str
    version: str
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None
    extra: Extra = None


class AtifToolCall(AtifModel):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]
    extra: Extra = None


class AtifSubagentRef(AtifModel):
    trajectory_id: str | None = None
    trajectory_path: str | None = None
    session_id: str | None = None
    extra: Extra = None

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if self.trajectory_id is None and self.trajectory_path is None:
            raise ValueError("a subagent reference needs trajectory_id or trajectory_path")
        return self


class AtifObservationResult(AtifModel):
    source_call_id: str | None = None
    content: AtifContent | None = None
    subagent_trajectory_ref: list[AtifSubagentRef] | None = None
    extra: Extra = None


class AtifObservation(AtifModel):
    results: list[AtifObservationResult]


class AtifMetrics(AtifModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    prompt_token_ids: list[int] | None = None
    completion_token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    extra: Extra = None


class AtifFinalMetrics(AtifModel):
    total_prompt_tokens: int | None = None
    total_completion_tokens: int | None = None
    total_cached_tokens: int | None = None
    total_cost_usd: float | None = None
    total_steps: int | None = Field(default=None, ge=0)
    extra: Extra = None


class AtifStep(AtifModel):
    """One turn: a system or user message, or an agent's reply with the results of its calls."""

    step_id: int = Field(ge=1)
    timestamp: str | None = None
    source: Literal["system", "user", "agent"]
    model_name: str | None = None
    reasoning_effort: str | float | None = None
    message: AtifContent
    reasoning_content: str | None = None
    tool_calls: list[AtifToolCall] | None = None
    observation: AtifObservation | None = None
    metrics: AtifMetrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = Field(default=None, ge=0)
    extra: Extra = None

    @field_validator("timestamp")
    @classmethod
    def _check_timestamp(cls, timestamp: str | None) -> str | None:
        if timestamp is not None:
            datetime.fromisoformat(timestamp)
        return timestamp

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        atif_rules.check_step(self)
        return self


class AtifTrajectory(Document, AtifModel):
    """One ATIF document: the agent, its steps in order, and the trajectories of its subagents.

    Versions 1.7 and 1.8 are supported. Prefer `from_json` to pydantic's `model_validate_json`, which accepts a
    missing version and audio in version 1.7. Each embedded trajectory has its own `losses`.
    """

    schema_version: Literal["ATIF-v1.7", "ATIF-v1.8"] = "ATIF-v1.7"
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: AtifAgent
    steps: list[AtifStep] = Field(min_length=1)
    notes: str | None = None
    final_metrics: AtifFinalMetrics | None = None
    continued_trajectory_ref: str | None = None
    extra: Extra = None
    subagent_trajectories: list[AtifTrajectory] | None = None

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        atif_rules.check_ids(self)
        return self

    @classmethod
    def from_json(cls, document: str | bytes | dict[str, Any]) -> Self:
        """Parse a valid document of version 1.7 or 1.8. For older or damaged ones, use `spanloom.read_atif`.

        Raises:
            ValueError: The input is some other JSON value, its `schema_version` is missing or unsupported, it
                breaks a rule of the format, or it uses audio in version 1.7.
        """
        losses = Losses()
        try:
            value = jsonio.loads(document, losses) if isinstance(document, str | bytes) else document
        except RecursionError:
            raise ValueError("the ATIF document is nested too deeply") from None
        if not isinstance(value, dict):
            raise ValueError("an ATIF document is a JSON object")
        if value.get("schema_version") is None:
            raise ValueError("the ATIF document has no schema_version")
        trajectory = cls.model_validate(value)
        if trajectory.schema_version == "ATIF-v1.7" and trajectory.has_audio():
            raise ValueError("audio content needs ATIF-v1.8, and the document says ATIF-v1.7")
        if losses:
            warn(losses)
        return with_losses(trajectory, losses)

    def walk(self) -> Iterator[AtifTrajectory]:
        """This trajectory and every embedded one, parents first."""
        yield self
        for child in self.subagent_trajectories or ():
            yield from child.walk()

    def all_losses(self) -> Losses:
        """The losses of this trajectory and of every embedded one, added up."""
        total = Losses()
        for trajectory in self.walk():
            total.extend(trajectory.losses)
        return total

    def has_audio(self) -> bool:
        """Whether any content part, here or in an embedded trajectory, is audio."""
        return atif_rules.has_audio(self)

    def _stamped(self, version: Version | None) -> AtifTrajectory:
        if version not in (None, "1.7", "1.8"):
            raise ValueError(f"version is '1.7' or '1.8', not {version!r}")
        if self.has_audio():
            if version == "1.7":
                raise ValueError("audio content needs ATIF-v1.8, so this trajectory cannot be written as 1.7")
            version = "1.8"
        return _restamp(self, f"ATIF-v{version}" if version else self.schema_version)

    def to_json_dict(self, *, version: Version | None = None) -> dict[str, Any]:
        """The JSON-ready document, with one `schema_version` stamped on all of it."""
        return self._stamped(version).model_dump(mode="json", exclude_none=True)

    def to_json(self, *, version: Version | None = None, indent: int | None = None) -> str:
        """Write JSON. Unless `version` is given, `schema_version` is kept, or raised to 1.8 if there is audio."""
        return self._stamped(version).model_dump_json(exclude_none=True, indent=indent)

    def to_responses(self) -> ResponsesConversation:
        """Convert to Responses items, with one `Response` per agent step.

        Lost: subagents, cost, token ids, logprobs, audio and local images (as markers), and assistant media.
        """
        from spanloom import routes

        return routes.trajectory_to_responses(self)

    def to_chat(self) -> ChatConversation:
        """Convert to chat by way of Responses. The losses of both conversions apply."""
        from spanloom import routes

        return routes.trajectory_to_chat(self)

    def to_otel(self) -> OtelTrace:
        """Convert to one trace: a root `invoke_agent` span with `chat` and `execute_tool` children.

        Lost: results with no call id, subagents that are not embedded, token ids and logprobs.
        """
        from spanloom import routes

        return routes.trajectory_to_otel(self)


def _restamp(trajectory: AtifTrajectory, version: str) -> AtifTrajectory:
    children = trajectory.subagent_trajectories
    if not children and trajectory.schema_version == version:
        return trajectory
    stamped = children and [_restamp(child, version) for child in children]
    return trajectory.model_copy(update={"schema_version": version, "subagent_trajectories": stamped})


new_agent = builder(AtifAgent)
new_content_part = builder(AtifContentPart)
new_call = builder(AtifToolCall)
new_result = builder(AtifObservationResult)
new_observation = builder(AtifObservation)
new_metrics = builder(AtifMetrics)
new_final_metrics = builder(AtifFinalMetrics)
new_step = builder(AtifStep)
new_trajectory = builder(AtifTrajectory)
