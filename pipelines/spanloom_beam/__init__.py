"""The Beam job, the `spanloom` command, and PTransforms for pipelines of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanloom_beam.batches import Batch
    from spanloom_beam.config import Config
    from spanloom_beam.inspect.loading import dataset_args
    from spanloom_beam.job import run_job
    from spanloom_beam.monitoring.metrics import counters
    from spanloom_beam.runners import open_pipeline
    from spanloom_beam.shuffle.traces import RawTrace
    from spanloom_beam.transforms import ConvertTraces, GroupTraces, ReadSpans, Rows, Totals, WriteRows
    from spanloom_beam.write.publish import Run

__all__ = ["Batch", "Config", "ConvertTraces", "GroupTraces", "RawTrace", "ReadSpans", "Run", "WriteRows", "run_job"]
__all__ += ["Rows", "Totals", "counters", "dataset_args", "open_pipeline"]

_MODULES = {
    "Batch": "batches",
    "Config": "config",
    "ConvertTraces": "transforms",
    "GroupTraces": "transforms",
    "RawTrace": "shuffle.traces",
    "ReadSpans": "transforms",
    "Rows": "transforms",
    "Run": "write.publish",
    "Totals": "transforms",
    "WriteRows": "transforms",
    "counters": "monitoring.metrics",
    "dataset_args": "inspect.loading",
    "open_pipeline": "runners",
    "run_job": "job",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `spanloom --help` does not import Beam."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
