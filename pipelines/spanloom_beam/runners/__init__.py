"""A Beam pipeline for each runner, with the workarounds that runner needs."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from spanloom_beam.config import Config
from spanloom_beam.runners.local import LocalResources

if TYPE_CHECKING:
    import apache_beam as beam


def open_pipeline(config: Config, *, local: LocalResources | None = None) -> AbstractContextManager[beam.Pipeline]:
    """A pipeline on `config.runner`. It runs to its end when the block is left, and then has a `result`.

    Args:
        local: Worker processes and progress bars for the direct runner's steps.

    Raises:
        UsageError: Beam's options are wrong.
        RunFailed: The job failed on Flink or Dataflow.
    """
    # Each runner imports Beam, and Dataflow also needs the gcp extra, so only the chosen one is imported.
    if config.runner == "flink":
        from spanloom_beam.runners import flink

        return flink.open_pipeline(config)
    if config.runner == "dataflow":
        from spanloom_beam.runners import dataflow

        return dataflow.open_pipeline(config)
    from spanloom_beam.runners import direct

    return direct.open_pipeline(config, local or LocalResources())
