"""The whole job: its graph, and a run from the config to the manifest."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from loguru import logger

from spanloom.jsonio import Json
from spanloom_beam import convert  # noqa: F401 - Loaded once, before the workers fork.
from spanloom_beam.config import Config
from spanloom_beam.days import check_window
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import FileRange, plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.runners import open_pipeline
from spanloom_beam.runners.local import LocalResources, SharedPool, import_beam_leanly, local_resources, worker_count
from spanloom_beam.shuffle import shuffle_for
from spanloom_beam.storage import Storage, manifest
from spanloom_beam.write.publish import Run
from spanloom_beam.write.replacing import describe_inputs, what_changed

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

    Dataflow's `--dry_run` and `--template_location` only build the job, and there is then none. With `refresh`, a
    run that is up to date is left alone, and its manifest is returned.

    Args:
        graph: Builds the pipeline, for a job with steps of your own.
        committing: Entered around the commit. The command holds signals back with it.

    Raises:
        UsageError: Nothing was done, because of the config or the state of the output folder.
        RunFailed: The job failed, and nothing was published.
    """
    return unchanged_run(config) or run_anew(config, graph=graph, committing=committing)


def unchanged_run(config: Config) -> Json | None:
    """The manifest of the finished run, if `refresh` is to leave it alone. It reads no dump and runs no pipeline."""
    if not config.refresh or config.overwrite or _launch(config) != "wait":
        return None
    run = Run(config)
    if not (earlier := run.published()):
        return None
    if change := what_changed(earlier, _list_inputs(config)[1], config, run.out):
        logger.info("refreshing", out=run.out, cause=change)
        return None
    if run.store.folders_in(run.out, manifest.WORK_PREFIX):
        with run:  # Entering it clears what a killed run left, which may include replaced shards.
            pass
    return earlier


def run_anew(
    config: Config,
    *,
    graph: Callable[[beam.Pipeline, Run], None] = build,
    committing: Callable[[], AbstractContextManager[object]] = nullcontext,
    pool: SharedPool | None = None,
    owns_process: bool = False,
) -> Json | None:
    """The rest of `run_job`, once `unchanged_run` has found nothing to keep.

    Args:
        owns_process: No other code in this process will use Beam.
    """
    run = Run(config)
    launch = _launch(config)
    if launch == "dry_run":
        with open_pipeline(config) as pipeline:
            graph(pipeline, run)
        return None
    run.detached = launch == "template"
    files, run.inputs = _list_inputs(config)
    if days := [day for day in run.inputs["absent_days"] if day < datetime.now(UTC).date().isoformat()]:
        logger.warning("no input for a neighbouring day; --refresh redoes the run when there is", days=days)
    with local_resources(config, files, pool) as local, run:
        size, workers = sum(part.size for part in files), worker_count(config, files)
        logger.info("started", files=len(files), bytes=size, runner=config.runner, workers=workers)
        local.scratch = run.scratch
        if graph is build:
            start_reading(local, files, config, run.scratch)
        del files
        if owns_process and config.runner == "direct":
            import_beam_leanly()
        with open_pipeline(config, local=local) as pipeline:
            graph(pipeline, run)
        if run.detached:
            return None
        with committing():
            return run.publish()


def _list_inputs(config: Config) -> tuple[list[FileRange], Json]:
    """The files to read, and what the manifest records of them."""
    files, absent = match_inputs(config)
    if config.date and config.since and config.until:
        check_window(config.inputs, config.date, config.since, config.until, absent=absent)
    scores = match_inputs(config.for_scores())[0] if config.scores else []
    return files, describe_inputs(config, [part.file for part in files + scores], absent)


def start_reading(local: LocalResources, files: list[FileRange], config: Config, scratch: str | None) -> None:
    """Give the workers the first tasks of `ReadSpans(config, scratch=scratch)`, to do while Beam is imported."""
    if local.pool and all(part.file.version is not None for part in files):  # A pipe can be read only once.
        tasks = plan_reads(files, Storage(config.beam_options))
        local.pool.start_early(key_records, ((task, config, shuffle_for(scratch)) for task in tasks))


def _launch(config: Config) -> Launch:
    """Check Beam's options. With none to check, Beam is not imported until the workers have forked."""
    if config.runner == "direct" and not config.beam_options:
        return "wait"
    from spanloom_beam.runners.options import check

    return check(config)
