"""Keeps the records of a trace that is too large out of a cluster's shuffle.

A runner gathers all of a key's values on one worker, and Flink holds them in memory at once. A placeholder trace id on
a tenth of an export would end the job there, before the trace could be rejected. So the few large elements wait until
their sizes have been summed, and those of a trace over the limits go on without their records.
"""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from spanloom.rows.options import Limits
from spanloom_beam.shuffle import ClusterShuffle, Keyed, unpack
from spanloom_beam.shuffle.traces import Fragment

_LARGE_BYTES = 32 << 10


class TrimOversizedTraces(beam.PTransform):
    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits

    def expand(self, elements: beam.PCollection[Keyed]) -> beam.PCollection[Keyed]:
        small, large = elements | "BySize" >> beam.Partition(_is_large, 2).with_output_types(Keyed)
        oversized = (
            large
            | "Size" >> beam.Map(_size)
            | "Sum" >> beam.CombinePerKey(_sum)
            | "OverLimit" >> beam.FlatMap(_over, self._limits)
        )
        trimmed = large | "Trim" >> beam.FlatMap(_trim, beam.pvalue.AsList(oversized))
        return (small, trimmed) | "Join" >> beam.Flatten()


def _is_large(element: Keyed, _: int) -> int:
    return int(len(element[1]) > _LARGE_BYTES)


def _size(element: Keyed) -> tuple[str, tuple[int, int]]:
    """The trace id, with the element's bytes of JSON and its number of records."""
    return element[0], _sum((fragment.size, fragment.count) for fragment in unpack([element[1]], Fragment))


def _sum(sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    pairs = list(sizes)
    return sum(size for size, _ in pairs), sum(count for _, count in pairs)


def _over(total: tuple[str, tuple[int, int]], limits: Limits) -> Iterator[str]:
    if not limits.allows_trace(*total[1]):
        yield total[0]


def _trim(element: Keyed, oversized: Iterable[str]) -> Iterator[Keyed]:
    trace_id, value = element
    if trace_id in oversized:
        yield from ClusterShuffle().pack((trace_id, each.without_records()) for each in unpack([value], Fragment))
    else:
        yield element
