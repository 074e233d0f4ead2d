"""Google Cloud Dataflow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import TestOptions, WorkerOptions
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner, DataflowRuntimeException
from apache_beam.runners.dataflow.internal.apiclient import DataflowJobAlreadyExistsError
from google.api_core.exceptions import GoogleAPIError, TooManyRequests
from google.auth.exceptions import GoogleAuthError
from loguru import logger

from spanloom_beam.config import Config
from spanloom_beam.errors import RunFailed
from spanloom_beam.runners.options import check, for_workers
from spanloom_beam.runners.remote import cause_of, new_pipeline, shipping_package

_FAILURES = (DataflowRuntimeException, DataflowJobAlreadyExistsError, GoogleAPIError, GoogleAuthError, RuntimeError)
_RETRY_SECONDS = 30


@contextmanager
def open_pipeline(config: Config) -> Iterator[beam.Pipeline]:
    launch = check(config)
    options = for_workers([*config.beam_options, *([f"--max_num_workers={config.workers}"] if config.workers else [])])
    options.view_as(TestOptions).dry_run = launch == "dry_run"
    with nullcontext() if options.view_as(WorkerOptions).sdk_container_image else shipping_package(options, config):
        pipeline = new_pipeline(DataflowRunner(), options)
        yield pipeline
        try:
            result = pipeline.result = pipeline.run()
            if launch == "wait":
                logger.info("submitted", job=result.job_id())
                _wait(pipeline.runner, result)
        except _FAILURES as error:
            raise RunFailed(f"Dataflow: {cause_of(error)}") from error


def _wait(runner: Any, result: Any) -> None:
    """Beam's `wait_until_finish` polls on a thread, which one 429 ends for good. So the polling is done on this one."""
    try:
        while not result.is_in_terminal_state():
            try:
                DataflowRunner.poll_for_job_completion(runner, result, None)
            except TooManyRequests:  # Beam itself retries server and network errors.
                logger.warning("Dataflow refused a status request as one too many; the job goes on")
                time.sleep(_RETRY_SECONDS)
    except BaseException:
        with suppress(*_FAILURES):  # Nobody is left to publish its work, so it would only cost money.
            result.cancel()
        raise
    if result.state != "DONE":
        raise RuntimeError(getattr(runner, "last_error_msg", None) or f"the job ended as {result.state}")
