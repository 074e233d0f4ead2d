"""Beam's direct runner, in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.utils.shared import Shared

from spanloom_beam.config import Config
from spanloom_beam.runners.local import LocalResources

_SAMPLING_MS = 10


class LocalHandle:
    """How a step reaches its pipeline's `LocalResources`. Beam pickles every step, and a pool cannot be pickled."""

    def __init__(self, local: LocalResources) -> None:
        self._shared = Shared()  # It holds them weakly, and only its key is pickled.
        self._shared.acquire(lambda: local)

    def get(self) -> LocalResources:
        local: LocalResources = self._shared.acquire(LocalResources)
        return local


class _Runner(FnApiRunner):
    """Runs in the process and opens no port. Beam's `DirectRunner` would download and start Prism."""

    def __init__(self, local: LocalResources) -> None:
        super().__init__()
        self.local = local


def local_handle(pipeline: Any) -> LocalHandle:
    return LocalHandle(pipeline.runner.local if isinstance(pipeline.runner, _Runner) else LocalResources())


@contextmanager
def open_pipeline(config: Config, local: LocalResources) -> Iterator[beam.Pipeline]:
    # A list is always passed, or Beam would parse `sys.argv`.
    options = PipelineOptions([*config.beam_options, "--direct_num_workers=1", "--direct_running_mode=in_memory"])
    pipeline = beam.Pipeline(runner=_Runner(local), options=options)
    yield pipeline
    with _prompt_stages():
        pipeline.result = pipeline.run()
        pipeline.result.wait_until_finish()


@contextmanager
def _prompt_stages() -> Iterator[None]:
    """A stage ends only once Beam's timing thread wakes, which by default is every 200 ms. No option sets that."""
    usual, StateSampler.__init__.__defaults__ = StateSampler.__init__.__defaults__, (_SAMPLING_MS,)
    try:
        yield
    finally:
        StateSampler.__init__.__defaults__ = usual
