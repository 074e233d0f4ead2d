"""The options that decide which rows a trace gives. `spanloom.Options` adds the formats and redaction."""

import os
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from spanloom.errors import Reason, Rejected
from spanloom.jsonio import MAX_DEPTH
from spanloom.rows.days import parse_day
from spanloom.rows.models import RowKind, Status
from spanloom.rows.where import compile_where
from spanloom.signals import TAG_NAMES, Thresholds

Source = Literal["spans", "atif", "chat", "responses"]
Fraction = Annotated[float, Field(ge=0, le=1)]


def _undashed(value: Any) -> Any:
    """20261201 is a day. Pydantic would take it, or a bare year, for seconds since 1970."""
    text = str(value)
    return date.fromisoformat(text).isoformat() if text.isdigit() and 4 <= len(text) <= 8 else value


def _day(value: Any) -> Any:
    return parse_day(value) if str(value).startswith(("today", "yesterday")) else _undashed(value)


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _tag(name: str) -> str:
    if name not in TAG_NAMES:
        raise ValueError(f"{name!r} is not one of {', '.join(TAG_NAMES)}")
    return name


def _expression(text: str) -> str:
    compile_where(text)
    return text


def _reads_tags(text: str) -> bool:
    return any(name.startswith("tags.") for name in compile_where(text).names)


def _thresholds(value: Any) -> Any:
    """A file is read here, once, so that workers need not see it and the manifest holds the numbers."""
    try:
        return Thresholds.load(value) if isinstance(value, str | os.PathLike) else value
    except OSError as error:
        raise ValueError(f"cannot read {value}: {error.strerror}") from None


Tag = Annotated[str, AfterValidator(_tag)]
Time = Annotated[datetime, BeforeValidator(_undashed), AfterValidator(_in_utc)]
Day = Annotated[date, BeforeValidator(_day)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, defer_build=True)


class Filter(Section):
    """Which traces and rows to keep. An empty list keeps all."""

    agents: list[str] = []
    models: list[str] = []
    statuses: list[Status] = []
    kinds: list[RowKind] = []
    tags: list[Tag] = []
    """At least one of these fired."""
    without_tags: list[Tag] = []
    """None of these fired."""
    where: list[Annotated[str, AfterValidator(_expression)]] = []
    """Expressions that must all hold for the trace."""
    trace_ids: frozenset[str] = frozenset()
    sample: Fraction = 1.0
    """The share of traces to keep, chosen by a hash of the trace id and `seed`."""
    seed: int = 0


class Trl(Section):
    reasoning: bool = False
    """Write each turn's `reasoning_content`."""
    images: bool = False
    """Keep conversations with images, which only a vision model's template can render."""


class Limits(Section):
    """Each is far above real use. Input that exceeds one is rejected, and the rejection names the limit."""

    record_mb: float = Field(default=128, gt=0)
    trace_mb: float = Field(default=512, gt=0)
    trace_spans: int = Field(default=100_000, ge=1)
    depth: int = Field(default=MAX_DEPTH, ge=8, le=MAX_DEPTH)
    id_length: int = Field(default=1024, ge=64, le=100_000)
    inflation: int = Field(default=900, ge=2)
    """The highest ratio of unpacked to packed size. It is checked once four times `record_mb` is unpacked."""
    bad_records_in_a_row: int = Field(default=100_000, ge=1)

    def allows_trace(self, size: int, spans: int) -> bool:
        return size <= self.trace_mb * 1e6 and spans <= self.trace_spans

    def check_trace_size(self, size: int, spans: int) -> None:
        """Raises `Rejected` if this many bytes or spans are too many for one trace."""
        if size > self.trace_mb * 1e6:
            detail = f"The trace's records hold {size / 1e6:.0f} MB, over limits.trace_mb ({self.trace_mb:g})."
            raise Rejected(Reason.TRACE_TOO_LARGE, detail)
        if spans > self.trace_spans:
            detail = f"The trace has {spans:,} records, over limits.trace_spans ({self.trace_spans:,})."
            raise Rejected(Reason.TRACE_TOO_LARGE, detail)


class RowOptions(Section):
    # A field that others imply comes after them, because its validator reads their values.
    source: Source = Field(default="spans", alias="from")
    date: Day | None = None
    """Sets the window to that day. In the job, it also fills `{date}`, `{date-1}` and `{date+1}` in paths."""
    since: Time | None = Field(default=None, validate_default=True)
    until: Time | None = Field(default=None, validate_default=True)
    sessions: Literal["join", "keep"] | None = None
    """Whether a conversation of several traces becomes one row. By default it does in training sets only."""
    dedup: Literal["exact", "off"] | None = None
    """Whether rows that repeat another are left out. By default they are in training sets only."""
    split: dict[str, Fraction] = {}
    """Each split's share of the conversations. The rest is `train`."""
    split_by: str | None = None
    """An attribute, or `session_id`: conversations with one value of it are in one split."""
    tokenizer: str | None = None
    """Counts the tokens of training rows: a model's name on the Hugging Face Hub, or a `tokenizer.json`."""
    max_tokens: int | None = Field(default=None, ge=1)
    attributes: list[str] = Field(default=[], validate_default=True)
    """Span attributes to copy onto rows. `split_by` is among them."""
    filter: Filter = Field(default_factory=Filter)
    thresholds: Annotated[Thresholds | None, BeforeValidator(_thresholds)] = None
    """The path of a file from `spanloom calibrate`, or its content as a table."""
    tags: bool = Field(default=False, validate_default=True)
    """Implied by `thresholds`, and by a filter on tags."""
    trl: Trl = Field(default_factory=Trl)
    limits: Limits = Field(default_factory=Limits)

    @field_validator("since", "until")
    @classmethod
    def _window_of_date(cls, given: datetime | None, info: ValidationInfo) -> datetime | None:
        if given or not (day := info.data.get("date")):
            return given
        return datetime.combine(day, time(), UTC) + timedelta(days=info.field_name == "until")

    @field_validator("attributes")
    @classmethod
    def _with_split_by(cls, given: list[str], info: ValidationInfo) -> list[str]:
        name = info.data.get("split_by") if info.data.get("source") == "spans" else None
        return given if not name or name == "session_id" or name in given else [*given, name]

    @field_validator("tags")
    @classmethod
    def _tags_if_needed(cls, given: bool, info: ValidationInfo) -> bool:
        wanted = info.data.get("filter")
        filters_on_tags = wanted and (wanted.tags or wanted.without_tags or any(map(_reads_tags, wanted.where)))
        return bool(given or info.data.get("thresholds") or filters_on_tags)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.attributes and self.source != "spans":
            raise ValueError("attributes are copied from spans; rows read from another format keep their own")
        if sum(self.split.values()) > 1 + 1e-9:
            raise ValueError("the shares of the splits add up to more than 1")
        if self.split_by and not self.split:
            raise ValueError("split_by needs a split, such as --split validation=0.1")
        if self.max_tokens and not self.tokenizer:
            raise ValueError("max_tokens needs a tokenizer")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")
        return self
