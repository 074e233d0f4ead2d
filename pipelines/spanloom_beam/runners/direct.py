"""Beam's direct runner, in this process."""

from collections.abc import Iterator
from contextlib import contextmanager

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from spanloom_beam.config import Config


@contextmanager
def open_pipeline(config: Config) -> Iterator[beam.Pipeline]:
    # A list is always passed, or Beam would parse `sys.argv`.
    options = PipelineOptions([*config.beam_options, "--direct_num_workers=1", "--direct_running_mode=in_memory"])
    # Beam's `DirectRunner` would download and start Prism. This one runs in the process and opens no port.
    pipeline = beam.Pipeline(runner=FnApiRunner(), options=options)
    yield pipeline
    pipeline.result = pipeline.run()
    pipeline.result.wait_until_finish()
