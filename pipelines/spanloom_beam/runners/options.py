"""The options that go to Beam, checked before anything is read or written. Beam itself ignores a misspelt one."""

import argparse
import re
from typing import Any, Literal

from apache_beam.options.pipeline_options import AwsOptions, PipelineOptions, S3Options

from spanloom_beam import storage
from spanloom_beam.config import Config, runner_name
from spanloom_beam.errors import UsageError

Launch = Literal["wait", "dry_run", "template"]
"""Whether the job is run and waited for, only built, or left for Dataflow to run once this process has gone."""

_SECRETS = ("access_key_id", "secret_access_key", "session_token")
_GCS_PATH = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/.*")


def parse(flags: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The values of the options that Beam's Python half knows, and the names of the others."""
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parsers[0].exit_on_error = False
    try:
        known, rest = parsers[0].parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise UsageError(f"a Beam option is wrong: {error}") from None
    known.dry_run = str(known.dry_run).lower() not in ("false", "no", "0", "")  # To Beam, any text is true.
    return known, [flag.partition("=")[0] for flag in rest if flag.startswith("-")]


def refuse_unknown(names: list[str]) -> None:
    if names:
        raise UsageError(f"Beam has no option {', '.join(names)}")


def check(config: Config) -> Launch:
    """Raises `UsageError` for what can be told without asking any service."""
    known, unknown = parse(config.beam_options)
    # Flink has more options, which only its job server can name, and a template's launcher adds some of its own.
    # A store's options are needed before either starts.
    is_open = config.runner == "flink" or known.template_location
    refuse_unknown([name for name in unknown if not is_open or name.startswith(("--s3", "--aws"))])
    if known.runner and runner_name(known.runner) != config.runner:
        raise UsageError(f"choose the runner with spanloom's own --runner, before the --; it is now {config.runner}")
    if known.streaming:
        raise UsageError("the job is a batch job, so --streaming does not apply")
    if config.runner == "dataflow":
        _check_dataflow(config, known)
    elif known.dry_run or known.template_location:
        raise UsageError("--dry_run and --template_location are for --runner dataflow")
    return "dry_run" if known.dry_run else "template" if known.template_location else "wait"


def _check_dataflow(config: Config, known: argparse.Namespace) -> None:
    """Left to itself, Beam would ask `gcloud` for a region and create a bucket."""
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(known, name)]:
        raise UsageError(f"Dataflow needs {', '.join(missing)}: put them after -- or in the config's beam_options")
    if not _GCS_PATH.fullmatch(known.temp_location):
        raise UsageError(f"--temp_location must be like gs://bucket/folder, not {known.temp_location}")
    for path in (*config.inputs, config.out):
        if path and not storage.is_url(path) and not known.dry_run:
            raise UsageError(f"{path} is a local path, which Dataflow's workers cannot reach; use gs:// or s3://")
    storage.require_extra("gs", "--runner dataflow")


def for_workers(flags: list[str]) -> Any:
    """Pipeline options without the S3 keys, as workers log their options and the runners' consoles show them."""
    options = PipelineOptions(flags)
    for name in _SECRETS:
        setattr(options.view_as(AwsOptions), f"aws_{name}", None)
        setattr(options.view_as(S3Options), f"s3_{name}", None)
    return options
