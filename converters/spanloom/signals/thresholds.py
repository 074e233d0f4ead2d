"""The numbers that measures are compared with, and their TOML file."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, ValidationError

from spanloom.formats.base import Model

_Amount = Annotated[float, Field(ge=0, strict=True)]
_Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class Thresholds(Model):
    """Each is named after its measure. The defaults are evaluatorq 1.82.0's, taken from long coding-agent runs."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    max_autonomous_steps: _Amount = 230.4
    max_autonomous_duration_ms: _Amount = 1_372_870.6
    subagent_step_share: _Share = 0.7007
    tool_call_count: _Amount = 175
    tool_error_count: _Amount = 2
    tool_error_rate: _Share = 0.0909
    tool_retry_count: _Amount = 13
    looping_retry_count: _Amount = 19.6
    """The higher bar for `tool_retry_count`, above which retries alone are a `tool_loop`."""
    duplicate_tool_call_count: _Amount = 12
    distinct_tool_arg_ratio: _Share = 0.9445
    consecutive_same_tool_max: _Amount = 71.8
    tool_loop_count: _Amount = 0
    empty_tool_result_count: _Amount = 0
    max_tool_result_bytes: _Amount = 58_914.4
    total_tool_result_bytes: _Amount = 1_412_671.2

    @classmethod
    def from_toml(cls, document: str | bytes, *, source: str = "thresholds") -> Self:
        """Read `name = number` lines. A threshold that is left out keeps its default.

        Raises:
            ValueError: It is not TOML, or a key is unknown or has an impossible value. The text starts with `source`.
        """
        try:
            return cls.model_validate(tomllib.loads(document if isinstance(document, str) else document.decode()))
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]!r}: {fault['msg']}" for fault in error.errors())
            raise ValueError(f"{source}: {faults}") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise ValueError(f"{source}: not TOML: {error}") from None

    def to_toml(self) -> str:
        return "".join(f"{name} = {float(value)!r}\n" for name, value in self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a local file. Raises `OSError`, or `ValueError` as `from_toml` does."""
        return cls.from_toml(Path(path).read_bytes(), source=str(path))

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.to_toml(), encoding="utf-8")


BUNDLED = Thresholds.model_construct()  # Validating would build the schema, at every import of the package.
