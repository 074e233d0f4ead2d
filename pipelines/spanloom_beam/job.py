"""The whole job."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from loguru import logger

from spanloom.jsonio import Json
from spanloom_beam import convert, progress, scan, storage  # noqa: F401 - Loaded once, before the workers fork.
from spanloom_beam.config import Config
from spanloom_beam.inputs import SPLIT_BYTES, Split, match_inputs, work_of
from spanloom_beam.pool import available_cores, local_workers
from spanloom_beam.publish import Run

if TYPE_CHECKING:
    import apache_beam as beam


def build(pipeline: beam.Pipeline, run: Run) -> None:
    from spanloom_beam.transforms import ConvertTraces, GroupTraces, ReadSpans, WriteRows

    config = run.config
    read = pipeline | ReadSpans(config, scratch=run.scratch)
    rows = read.parcels | GroupTraces(config) | ConvertTraces(config)
    _ = (rows, read.notes) | WriteRows(config, run.work)


def run_job(
    config: Config,
    *,
    graph: Callable[[beam.Pipeline, Run], None] = build,
    committing: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Json:
    """Convert `config.inputs` into `config.out`, and return the manifest.

    Args:
        graph: Builds the pipeline, for a job with steps of your own.
        committing: Entered around the commit. The command holds signals back with it.

    Raises:
        UsageError: Nothing was done, because of the config or the state of the output folder.
    """
    run = Run(config)
    if any(map(storage.is_url, [config.out, *config.inputs])):
        storage.configure(config.beam_options)
    files, absent = match_inputs(config)
    for path in absent:
        logger.warning("no input for a neighbouring day, so traces that cross midnight may be partial", path=path)
    workers, size = _worker_count(config, files), sum(split.size for split in files)
    with local_workers(workers if config.runner == "direct" else 0), run:
        logger.info("started", files=len(files), bytes=size, runner=config.runner, workers=workers)
        del files
        from spanloom_beam.runners import open_pipeline

        with progress.bars(size), open_pipeline(config) as pipeline:
            graph(pipeline, run)
        with committing():
            return run.publish()


def _worker_count(config: Config, files: list[Split]) -> int:
    repaid = 2 * sum(map(work_of, files)) // SPLIT_BYTES
    return config.workers or max(min(available_cores(), repaid), 1)
