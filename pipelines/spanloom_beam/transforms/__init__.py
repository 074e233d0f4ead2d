"""The job's steps as PTransforms, for the job itself and for pipelines of your own.

Each wraps a plain function that does not need Beam: `key_records`, `assemble_traces`, `convert` and `ShardWriter`.
"""

from spanloom_beam.transforms.reading import Read, ReadSpans
from spanloom_beam.transforms.traces import ConvertTraces, GroupTraces, MapTraces
from spanloom_beam.transforms.writing import Rows, Totals, WriteRows

__all__ = ["ConvertTraces", "GroupTraces", "MapTraces", "Read", "ReadSpans", "Rows", "Totals", "WriteRows"]
