"""The job's options. Defaults live here; a TOML file overrides them, and flags override the file."""

import argparse
import tomllib
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from spanloom.jsonio import Json, repair
from spanloom.losses import Losses
from spanloom.options import Options
from spanloom.rows.options import Fraction, Section
from spanloom_beam.errors import UsageError

Compression = Literal["gzip", "zstd"]


def runner_name(name: Any) -> Any:
    return name.lower().removesuffix("runner").replace("fnapi", "direct") if isinstance(name, str) else name


class Gates(Section):
    """What makes a published run exit with 3."""

    max_damaged_files: int = Field(default=0, ge=0)
    max_unreadable_records: Fraction = 0.01
    max_rejected_traces: Fraction = 0.1
    """Of the traces that have a model call."""
    max_content_loss: Fraction = 1.0
    """Of the rows of each format."""
    max_internal_errors: int = Field(default=0, ge=0)
    min_traces: int = Field(default=1, ge=0)


class Config(Options):
    """The library's options, and those of the job: where to read and write, and how to run."""

    inputs: list[str] = Field(default=[])
    scores: list[str] = Field(default=[])
    """Files of scores, named as `inputs` are."""
    out: str = ""
    runner: Annotated[Literal["direct", "flink", "dataflow"], BeforeValidator(runner_name)] = "direct"
    workers: int | None = Field(default=None, ge=1)
    """On the direct runner, a larger input gets more by default, and at most one for each core."""
    compress: Compression | None = None
    shard_mb: float = Field(default=100, gt=0)
    overwrite: bool = False
    refresh: bool = False
    """Replace a finished run only if its inputs or options have changed. `overwrite` replaces it regardless."""
    force: bool = False
    """Let `overwrite` or `refresh` replace a finished run with a worse one."""
    gates: Gates = Field(default_factory=Gates)
    beam_options: list[str] = Field(default=[])

    def for_scores(self) -> Config:
        """A copy whose inputs are the files of scores, to list them as inputs are listed."""
        return self.model_copy(update={"inputs": self.scores, "scores": []})

    def for_workers(self) -> Config:
        """Beam lets only the submitter impersonate an account. A cluster's workers act as themselves."""
        if self.runner == "direct" or not self.beam_options:
            return self
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--impersonate_service_account")
        return self.model_copy(update={"beam_options": parser.parse_known_args(self.beam_options)[1]})

    def recorded(self) -> Json:
        """The options as the manifest holds them. Beam's are left out: they may hold credentials."""
        options = self.model_dump(mode="json", by_alias=True, exclude={"beam_options"})
        options = dict(repair(options, Losses()))  # A file's name need not be UTF-8.
        options["filter"]["trace_ids"].sort()
        if self.redact:
            options["redact_patterns"] = ["(withheld)"] * len(self.redact_patterns)  # One may spell out its secret.
            for section, names in (
                (options, ["inputs", "scores"]),
                (options["filter"], ["agents", "models", "trace_ids", "where"]),
            ):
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
        if "refresh" in flags:
            stored.pop("overwrite", None)
        if "split" in flags:  # The flags name all the splits.
            stored.pop("split", None)
        if isinstance(stored.get("beam_options"), list):  # Beam takes the last of a repeated option.
            flags = flags | {"beam_options": stored["beam_options"] + flags.get("beam_options", [])}
        if isinstance(stored.get("redact_patterns"), list):  # A flag must not switch the file's patterns off.
            flags = flags | {"redact_patterns": stored["redact_patterns"] + flags.get("redact_patterns", [])}
        if isinstance(section := stored.get("filter"), dict) and isinstance(section.get("where"), list):
            given = flags.get("filter", {})  # Every expression is required, the file's too.
            flags = flags | {"filter": given | {"where": section["where"] + given.get("where", [])}}
        return Config.model_validate(_overlay(stored, flags))
    except ValidationError as error:
        raise wrong_options(error, path) from None
    except OverflowError:
        raise UsageError("date, since or until is out of range") from None
