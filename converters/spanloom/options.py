"""Every option of `convert_trace`. The job's `Config` extends them."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from spanloom.outputs import FORMATS, SPLIT_NAME
from spanloom.outputs.tokens import load_tokenizer
from spanloom.rows.options import RowOptions

if TYPE_CHECKING:  # Only a run that redacts imports the package, and with it RE2.
    from spanloom.redaction import Redactor

Secret = Literal["api_key", "token", "password", "email", "phone", "card", "iban"]


def _format(name: str) -> str:
    if name not in FORMATS:
        raise ValueError(f"{name!r} is not one of {', '.join(FORMATS)}")
    return name


def _pattern(source: str) -> str:
    from spanloom.redaction.patterns import custom_pattern

    return custom_pattern(source).source


@lru_cache(maxsize=8)
def _redactor(patterns: tuple[str, ...], kinds: tuple[str, ...], stand_ins: bool, key: str) -> Redactor:
    from spanloom.redaction import Redactor

    return Redactor(patterns, kinds=kinds, stand_ins=stand_ins, key=key)


class Options(RowOptions):
    to: list[Annotated[str, AfterValidator(_format)]] = Field(default=["chat"], min_length=1)
    redact_built_in: list[Secret] = Field(default=list(get_args(Secret)))
    redact_patterns: list[Annotated[str, AfterValidator(_pattern)]] = Field(default=[], repr=False)
    stand_ins: bool = False
    """Redaction writes made-up values of the same kind, in place of markers."""
    redact_key: str = Field(default_factory=lambda: os.environ.get("SPANLOOM_REDACT_KEY", ""), repr=False, exclude=True)
    """Goes into stand-ins and hashed ids, so that only its holder can work out what a secret becomes."""
    redact: bool = Field(default=False, validate_default=True)
    """Implied by `redact_patterns` and `stand_ins`."""

    @field_validator("to")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("redact")
    @classmethod
    def _redact_if_needed(cls, given: bool, info: ValidationInfo) -> bool:
        return given or bool(info.data.get("redact_patterns") or info.data.get("stand_ins"))

    @model_validator(mode="after")
    def _check_patterns(self) -> Self:
        if self.redact:
            self.redactor()
        return self

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        for name in self.split:
            if not SPLIT_NAME.fullmatch(name) or name == "all":  # `datasets` keeps that name for itself.
                raise ValueError(f"{name!r} cannot name a split: use small letters, digits and _")
        if self.tokenizer:
            if not any(FORMATS[name].is_training_set for name in self.to):
                raise ValueError("a tokenizer counts the rows of openai-sft and trl, and neither is written")
            load_tokenizer(self.tokenizer)
        return self

    def joins(self, name: str) -> bool:
        """Whether the format's rows join the traces of a conversation."""
        return FORMATS[name].can_join and (self.sessions == "join" if self.sessions else FORMATS[name].is_training_set)

    def dedups(self, name: str) -> bool:
        return FORMATS[name].can_join and (self.dedup == "exact" if self.dedup else FORMATS[name].is_training_set)

    def is_split(self, name: str) -> bool:
        return bool(self.split) and FORMATS[name].stored_as == "jsonl"

    @property
    def links_traces(self) -> bool:
        """Whether the run must know which traces are one conversation."""
        return any(self.joins(name) or self.is_split(name) for name in self.to)

    @property
    def assembled(self) -> list[str]:
        """The formats whose rows are made by `spanloom.joining`, and not straight from one trace."""
        return [
            name
            for name in self.to
            if self.joins(name) or self.dedups(name) or (self.filter.where and FORMATS[name].is_training_set)
        ]

    def redactor(self) -> Redactor:
        return _redactor(tuple(self.redact_patterns), tuple(self.redact_built_in), self.stand_ins, self.redact_key)
