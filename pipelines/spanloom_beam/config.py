"""The job's options. Defaults live here; a TOML file overrides them, and flags override the file."""

import os
import tomllib
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from spanloom.jsonio import MAX_DEPTH, Json, repair
from spanloom.losses import Losses
from spanloom.signals import TAG_NAMES, Thresholds
from spanloom_beam.days import parse_day
from spanloom_beam.errors import UsageError

if TYPE_CHECKING:
    from spanloom.redaction import Redactor

Source = Literal["spans", "atif", "chat", "responses"]
Format = Literal["chat", "responses", "atif", "otel", "openai-sft", "trl", "parquet", "atif-files"]
Secret = Literal["api_key", "token", "password", "email", "phone", "card", "iban"]
Compression = Literal["gzip", "zstd"]
Share = Annotated[float, Field(ge=0, le=1)]


def runner_name(name: Any) -> Any:
    return name.lower().removesuffix("runner").replace("fnapi", "direct") if isinstance(name, str) else name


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


def _thresholds(value: Any) -> Any:
    """A file is read here, once, so that workers need not see it and the manifest holds the numbers."""
    try:
        return Thresholds.load(value) if isinstance(value, str | os.PathLike) else value
    except OSError as error:
        raise ValueError(f"cannot read {value}: {error.strerror}") from None


def _pattern(source: str) -> str:
    from spanloom.redaction.patterns import custom_pattern

    return custom_pattern(source).source


@lru_cache(maxsize=8)
def _redactor(patterns: tuple[str, ...], kinds: tuple[str, ...]) -> "Redactor":
    from spanloom.redaction import Redactor

    return Redactor(patterns, kinds=kinds)


Tag = Annotated[str, AfterValidator(_tag)]
Time = Annotated[datetime, BeforeValidator(_undashed), AfterValidator(_in_utc)]
Day = Annotated[date, BeforeValidator(_day)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, defer_build=True)


class Filter(Section):
    """Which traces and rows to keep. An empty list keeps all."""

    agents: list[str] = []
    models: list[str] = []
    statuses: list[Literal["ok", "incomplete", "failed"]] = []
    kinds: list[Literal["main", "subagent", "side"]] = []
    tags: list[Tag] = []
    """At least one of these fired."""
    without_tags: list[Tag] = []
    """None of these fired."""
    trace_ids: frozenset[str] = frozenset()
    sample: Share = 1.0
    """The share of traces to keep, chosen by a hash of the trace id and `seed`."""
    seed: int = 0


class Trl(Section):
    reasoning: bool = False
    """Write each turn's `reasoning_content`."""
    images: bool = False
    """Keep conversations with images, which only a vision model's template can render."""


class Limits(Section):
    """Far above real use. What exceeds one is rejected by the limit's name."""

    record_mb: float = Field(default=128, gt=0)
    trace_mb: float = Field(default=512, gt=0)
    depth: int = Field(default=MAX_DEPTH, ge=8, le=MAX_DEPTH)
    id_length: int = Field(default=1024, ge=64, le=100_000)
    inflation: int = Field(default=900, ge=2)
    """How many times its size an archive may inflate to, once it has passed four times `record_mb`."""
    bad_records_in_a_row: int = Field(default=100_000, ge=1)


class Gates(Section):
    """What makes a published run exit with 3."""

    max_damaged_files: int = Field(default=0, ge=0)
    max_unreadable_records: Share = 0.01
    max_rejected_traces: Share = 0.1
    """Of the traces that have a model call."""
    max_content_loss: Share = 1.0
    """Of the rows of each format."""
    max_internal_errors: int = Field(default=0, ge=0)
    min_traces: int = Field(default=1, ge=0)


class Config(Section):
    inputs: list[str] = []
    out: str = ""
    source: Source = Field(default="spans", alias="from")
    to: list[Format] = Field(default=["chat"], min_length=1)
    runner: Annotated[Literal["direct", "flink", "dataflow"], BeforeValidator(runner_name)] = "direct"
    workers: int | None = Field(default=None, ge=1)
    """On the direct runner, every core when the input repays it."""
    compress: Compression | None = None
    shard_mb: float = Field(default=100, gt=0)
    overwrite: bool = False
    date: Day | None = None
    """Fills `{date}`, `{date-1}` and `{date+1}` in paths, and sets the window to that day."""
    since: Time | None = None
    until: Time | None = None
    attributes: list[str] = []
    """Span attributes to copy onto rows."""
    tags: bool = False
    """Implied by `thresholds`, and by a filter on tags."""
    thresholds: Annotated[Thresholds | None, BeforeValidator(_thresholds)] = None
    """The path of a file from `spanloom calibrate`, or its content as a table."""
    redact: bool = False
    """Implied by `redact_patterns`."""
    redact_built_in: list[Secret] = list(get_args(Secret))
    redact_patterns: list[Annotated[str, AfterValidator(_pattern)]] = Field(default=[], repr=False)
    trl: Trl = Field(default_factory=Trl)
    filter: Filter = Field(default_factory=Filter)
    limits: Limits = Field(default_factory=Limits)
    gates: Gates = Field(default_factory=Gates)
    beam_options: list[str] = []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        fields = self.__dict__
        fields["to"] = list(dict.fromkeys(self.to))
        fields["tags"] = bool(self.tags or self.thresholds or self.filter.tags or self.filter.without_tags)
        fields["redact"] = self.redact or bool(self.redact_patterns)
        if self.redact:
            self.redactor()
        if self.date:
            midnight = datetime.combine(self.date, time(), UTC)
            fields.update(since=self.since or midnight, until=self.until or midnight + timedelta(days=1))
        if self.attributes and self.source != "spans":
            raise ValueError("attributes are copied from spans; rows read from another format keep their own")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")
        return self

    def redactor(self) -> "Redactor":
        return _redactor(tuple(self.redact_patterns), tuple(self.redact_built_in))

    def recorded(self) -> Json:
        """The options as the manifest holds them. Beam's are left out: they may hold credentials."""
        options = self.model_dump(mode="json", by_alias=True, exclude={"beam_options"})
        options = dict(repair(options, Losses()))  # A file's name need not be UTF-8.
        options["filter"]["trace_ids"].sort()
        if self.redact:
            options["redact_patterns"] = ["(withheld)"] * len(self.redact_patterns)  # One may spell out its secret.
            for section, names in ((options, ["inputs"]), (options["filter"], ["agents", "models", "trace_ids"])):
                section |= {name: self.redactor().value(section[name], Losses()) for name in names}
        return options


def _overlay(base: Json, over: Json) -> Json:
    return base | {
        key: _overlay(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }


def read_config_file(path: str | None) -> Json:
    if not path:
        return {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the config {path}: {error}") from None


def wrong_options(error: ValidationError, path: str | None) -> UsageError:
    faults = [f"{'.'.join(map(str, fault['loc'])) or 'options'}: {fault['msg']}" for fault in error.errors()]
    return UsageError("; ".join(faults) + (f" (in {path} or the flags)" if path else ""))


def load_config(path: str | None, flags: Json) -> Config:
    """Raises `UsageError`, naming each option that is wrong."""
    stored = read_config_file(path)
    stored.pop("pull", None)  # That table is for `spanloom pull`.
    try:
        if "date" in flags:  # It stands for a window, so it overrides the file's.
            stored = {key: value for key, value in stored.items() if key not in ("since", "until")}
        if isinstance(stored.get("beam_options"), list):  # Beam takes the last of a repeated option.
            flags = flags | {"beam_options": stored["beam_options"] + flags.get("beam_options", [])}
        if isinstance(stored.get("redact_patterns"), list):  # A flag must not switch the file's patterns off.
            flags = flags | {"redact_patterns": stored["redact_patterns"] + flags.get("redact_patterns", [])}
        return Config.model_validate(_overlay(stored, flags))
    except ValidationError as error:
        raise wrong_options(error, path) from None
    except OverflowError:
        raise UsageError("date, since or until is out of range") from None
