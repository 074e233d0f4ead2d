"""The job's four steps as PTransforms, for the job itself and for pipelines of your own.

Each wraps a plain function that does not need Beam: `scan`, `group_shares`, `convert` and `ShardWriter`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from spanloom import jsonio
from spanloom_beam import metrics, progress, storage
from spanloom_beam.batches import Batch, Tally
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.inputs import Split, match_inputs, plan_reads
from spanloom_beam.pool import Offload
from spanloom_beam.publish import RESULT
from spanloom_beam.scan import scan
from spanloom_beam.shards import Shard, ShardWriter
from spanloom_beam.traces import Parcel, RawTrace, group_shares

_TASK_BYTES = 4 << 20
_TASK_TRACES = 1000


class Read(NamedTuple):
    parcels: beam.PCollection[Parcel]
    """The records, keyed for `GroupTraces`."""
    notes: beam.PCollection[Batch]
    """The rejections and counts of reading. Pass them to `WriteRows` with the rows."""


class ReadSpans(beam.PTransform):
    """Read `config.inputs`. Files are listed on a worker, so their number does not swell the job request.

    Args:
        scratch: On the direct runner, a folder to hold bulk data, so that the in-memory shuffle stays small.
    """

    def __init__(self, config: Config, *, scratch: str | None = None) -> None:
        super().__init__()
        self._config, self._scratch = config, scratch

    def expand(self, start: beam.pvalue.PBegin) -> Read:
        tasks = start | "Start" >> beam.Impulse() | "List" >> beam.FlatMap(_list, self._config)
        if self._scratch is None:
            tasks |= "Spread" >> beam.Reshuffle()
        scanned = tasks | "Scan" >> beam.ParDo(_Scan(self._config, self._scratch)).with_outputs("notes", main="parcels")
        scanned.parcels.element_type = beam.typehints.KV[str, bytes]
        return Read(scanned.parcels, scanned.notes)


@beam.typehints.with_output_types(RawTrace)
class GroupTraces(beam.PTransform):
    """`Read.parcels` to one `RawTrace` per trace id."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._most_bytes = config.limits.trace_mb * 1e6

    def expand(self, parcels: beam.PCollection[Parcel]) -> beam.PCollection[RawTrace]:
        return parcels | "Shuffle" >> beam.GroupByKey() | "Assemble" >> beam.FlatMap(_assemble, self._most_bytes)


@beam.typehints.with_input_types(RawTrace)
@beam.typehints.with_output_types(Batch)
class ConvertTraces(beam.PTransform):
    """Traces to batches of finished lines in the formats of `config.to`, with their rejections and counts."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def expand(self, traces: beam.PCollection[RawTrace]) -> beam.PCollection[Batch]:
        return traces | "Convert" >> beam.ParDo(_Convert(self._config))


class WriteRows(beam.PTransform):
    """Write one or more collections of batches into a run's work folder, for `Run.publish` to commit.

    Its output is the one path of the file that lists the shards and the totals.
    """

    def __init__(self, config: Config, work: str) -> None:
        super().__init__()
        self._config, self._work = config, work

    def expand(self, batches: beam.PCollection[Batch] | Sequence[beam.PCollection[Batch]]) -> beam.PCollection[str]:
        # Each is written where it is made: the direct runner would hold a Flatten of the rows in memory.
        streams = [batches] if isinstance(batches, beam.PCollection) else batches
        write = _Write(self._config, self._work)
        receipts = [stream | f"Write{number}" >> beam.ParDo(write) for number, stream in enumerate(streams)]
        return (
            receipts
            | "Receipts" >> beam.Flatten()
            | "Gather" >> beam.GroupByKey()
            | "Record" >> beam.Map(_record, self._work)
        )


def _list(_: bytes, config: Config) -> Iterator[list[Split]]:
    return plan_reads(match_inputs(config)[0])


def _assemble(group: tuple[str, Iterable[bytes]], most_bytes: float) -> Iterator[RawTrace]:
    return group_shares(group[1], most_bytes=most_bytes)


def _record(receipts: tuple[str, Iterable[Any]], work: str) -> str:
    shards, tallies = [], Tally()
    for written, tally in receipts[1]:
        shards += [shard._asdict() for shard in written]
        tallies.extend(tally)
    path = storage.join(work, RESULT)
    storage.write(path, jsonio.dumps({"files": sorted(shards, key=lambda shard: shard["path"])} | tallies.nested()))
    return path


class _Scan(beam.DoFn):
    def __init__(self, config: Config, scratch: str | None) -> None:
        self._config, self._scratch = config, scratch

    def start_bundle(self) -> None:
        self._offload = Offload(scan)

    def process(self, splits: list[Split]) -> Iterator[Any]:
        for output in self._offload.submit(splits, self._config, self._scratch):
            yield self._routed(output, output)

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._offload.drain():
            yield self._routed(output, GlobalWindows.windowed_value(output))

    def _routed(self, output: Parcel | Batch, value: Any) -> Any:
        if not isinstance(output, Batch):
            return value
        progress.advance("reading", output.progress, to_come=output.tally["counts", "spans_read"])
        return beam.pvalue.TaggedOutput("notes", value)


class _Convert(beam.DoFn):
    """Converts traces a few megabytes at a time, which spreads the fixed costs of a task and of a block."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def start_bundle(self) -> None:
        self._offload, self._traces, self._size = Offload(convert), list[RawTrace](), 0

    def process(self, trace: RawTrace) -> Iterator[Batch]:
        self._traces.append(trace)
        self._size += trace.size
        if self._size >= _TASK_BYTES or len(self._traces) >= _TASK_TRACES:
            yield from self._submit()

    def _submit(self) -> Iterator[Batch]:
        traces, self._traces, self._size = self._traces, [], 0
        progress.advance("converting", sum(len(share.places) for trace in traces for share in trace.shares) // 3)
        return self._offload.submit(traces, self._config)

    def finish_bundle(self) -> Iterator[Any]:
        for batches in (self._submit() if self._traces else (), self._offload.drain()):
            yield from map(GlobalWindows.windowed_value, batches)


class _Write(beam.DoFn):
    """Emits one receipt per bundle. Only a bundle that the runner commits has its shards and counts published."""

    def __init__(self, config: Config, work: str) -> None:
        self._config, self._work = config, work

    def start_bundle(self) -> None:
        self._writer, self._shards, self._tally = ShardWriter(self._work, self._config), list[Shard](), Tally()

    def process(self, batch: Batch) -> Iterable[tuple[str, Any]]:
        for block in batch.blocks:
            self._shards += self._writer.write(block)
        self._tally.extend(batch.tally)
        metrics.report(batch.tally, losses_of=self._config.to[0])
        return ()

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(("run", (self._shards + self._writer.close(), self._tally)))
