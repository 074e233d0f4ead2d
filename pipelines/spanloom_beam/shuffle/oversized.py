"""Keeps a trace that is too large out of the shuffle.

A runner gathers all of a key's values on one worker, and Flink holds them in memory at once. A placeholder trace id on
a tenth of an export would end the job there, before the trace could be rejected. So the few large parcels wait until
their sizes have been summed, and those of a trace over the limit go on without their records.
"""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from spanloom_beam.shuffle.traces import Keyed, fragments_in, without_records

_HEAVY_BYTES = 32 << 10


class TrimOversizedTraces(beam.PTransform):
    def __init__(self, most_bytes: float) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def expand(self, parcels: beam.PCollection[Keyed]) -> beam.PCollection[Keyed]:
        light, heavy = parcels | "Weigh" >> beam.Partition(_is_heavy, 2).with_output_types(Keyed)
        hot = (
            heavy
            | "Size" >> beam.Map(_size)
            | "Sum" >> beam.CombinePerKey(sum)
            | "Hot" >> beam.FlatMap(_over, self._most_bytes)
        )
        trimmed = heavy | "Trim" >> beam.Map(_trim, beam.pvalue.AsList(hot))
        return (light, trimmed) | "Join" >> beam.Flatten()


def _is_heavy(parcel: Keyed, _: int) -> int:
    return int(len(parcel[1]) > _HEAVY_BYTES)


def _size(parcel: Keyed) -> tuple[str, int]:
    return parcel[0], sum(fragment.size for fragment in fragments_in(parcel[1]))


def _over(total: tuple[str, int], most_bytes: float) -> Iterator[str]:
    if total[1] > most_bytes:
        yield total[0]


def _trim(parcel: Keyed, hot: Iterable[str]) -> Keyed:
    return (parcel[0], without_records(parcel[1])) if parcel[0] in hot else parcel
