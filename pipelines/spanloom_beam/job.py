"""The whole job."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from loguru import logger

from spanloom.jsonio import Json
from spanloom_beam import (
    convert,  # noqa: F401 - Loaded once, before the workers fork.
)
from spanloom_beam.config import Config
from spanloom_beam.monitoring import progress
from spanloom_beam.read.listing import TASK_BYTES, FileRange, json_bytes, match_inputs, plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.runners.pool import available_cores, local_workers, start_early
from spanloom_beam.write.publish import Run

if TYPE_CHECKING:
    import apache_beam as beam

    from spanloom_beam.runners.options import Launch


def build(pipeline: beam.Pipeline, run: Run) -> None:
    from spanloom_beam.transforms import ConvertTraces, GroupTraces, ReadSpans, WriteRows

    config = run.config
    read = pipeline | ReadSpans(config, scratch=run.scratch)
    rows = read.parcels | GroupTraces(config) | ConvertTraces(config)
    _ = (rows, read.notes) | WriteRows(run)


def run_job(
    config: Config,
    *,
    graph: Callable[[beam.Pipeline, Run], None] = build,
    committing: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Json | None:
    """Convert `config.inputs` into `config.out`, and return the manifest.

    Dataflow's `--dry_run` and `--template_location` only build the job, and there is then none.

    Args:
        graph: Builds the pipeline, for a job with steps of your own.
        committing: Entered around the commit. The command holds signals back with it.

    Raises:
        UsageError: Nothing was done, because of the config or the state of the output folder.
        RunFailed: The job failed, and nothing was published.
    """
    run = Run(config)
    launch = _launch(config)
    if launch == "dry_run":
        _execute(run, graph)
        return None
    run.detached = launch == "template"
    files, absent = match_inputs(config)
    for path in absent:
        logger.warning("no input for a neighbouring day, so traces that cross midnight may be partial", path=path)
    workers = _worker_count(config, files) if config.runner == "direct" else 0
    size = sum(part.size for part in files)
    with local_workers(workers), run:
        logger.info("started", files=len(files), bytes=size, runner=config.runner, workers=workers or config.workers)
        if graph is build and all(part.file.version is not None for part in files):  # A pipe can be read only once.
            start_early(key_records, ((task, config, run.scratch) for task in plan_reads(files)))
        del files
        with progress.bars(size) if config.runner == "direct" else nullcontext():
            _execute(run, graph)
        if run.detached:
            return None
        with committing():
            return run.publish()


def _launch(config: Config) -> Launch:
    """Beam's options are checked first. With none to check, Beam is not imported until the workers have forked."""
    if config.runner == "direct" and not config.beam_options:
        return "wait"
    from spanloom_beam.runners.options import check

    return check(config)


def _execute(run: Run, graph: Callable[[beam.Pipeline, Run], None]) -> None:
    from spanloom_beam.runners import open_pipeline

    with open_pipeline(run.config) as pipeline:
        graph(pipeline, run)


def _worker_count(config: Config, files: list[FileRange]) -> int:
    repaid = 2 * sum(map(json_bytes, files)) // TASK_BYTES
    return config.workers or max(min(available_cores(), repaid), 1)
