"""A Beam pipeline for each runner, with every workaround that needs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from spanloom_beam.config import Config


def open_pipeline(config: Config) -> AbstractContextManager[beam.Pipeline]:
    """A pipeline on `config.runner`. It runs, to its end, when the block is left, and then has a `result`.

    Raises:
        UsageError: Beam's options are wrong.
        RunFailed: The job failed on Flink or Dataflow.
    """
    if config.runner == "direct":
        return _direct(config)
    opened: AbstractContextManager[beam.Pipeline] = import_module(f"{__name__}.{config.runner}").open_pipeline(config)
    return opened


@contextmanager
def _direct(config: Config) -> Iterator[beam.Pipeline]:
    # A list is always passed, or Beam would parse `sys.argv`.
    options = PipelineOptions([*config.beam_options, "--direct_num_workers=1", "--direct_running_mode=in_memory"])
    # Beam's `DirectRunner` would download and start Prism. This one runs in the process and opens no port.
    pipeline = beam.Pipeline(runner=FnApiRunner(), options=options)
    yield pipeline
    pipeline.result = pipeline.run()
    pipeline.result.wait_until_finish()
