"""The job's steps as PTransforms, for the job itself and for pipelines of your own.

Each wraps a plain function that does not need Beam: `key_records`, `assemble_traces`, `convert` and `ShardWriter`.
"""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import GlobalWindows

from spanloom import jsonio
from spanloom.convert import ConvertedTrace
from spanloom.errors import Rejected
from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS, index_of, stored_as
from spanloom.rows.options import Limits
from spanloom_beam import storage
from spanloom_beam.batches import Batch, BatchBuilder, Counts
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.monitoring import metrics
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import FileRange, group_into_tasks, plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.runners.direct import LocalHandle, local_handle
from spanloom_beam.runners.pool import TaskQueue
from spanloom_beam.scores.matching import BySession, ScoreFile, key_by_session, key_scores, match_sessions
from spanloom_beam.shuffle import Keyed, Shuffle, fetch, shuffle_for
from spanloom_beam.shuffle.oversized import TrimOversizedTraces
from spanloom_beam.shuffle.traces import RawTrace, assemble_traces
from spanloom_beam.storage import Storage, compression
from spanloom_beam.write.publish import RESULT, Run
from spanloom_beam.write.shards import Shard, ShardWriter

_TASK_BYTES = 4 << 20
_TASK_TRACES = 1000
_PARCEL = beam.typehints.KV[str, bytes]
_TraceWork = Callable[[list[RawTrace], Config], Iterable[Any]]


class Read(NamedTuple):
    parcels: beam.PCollection[Keyed]
    """The records, keyed for `GroupTraces`."""
    notes: beam.PCollection[Batch]
    """The rejections and counts of reading. Pass them on with the converted batches."""


class _Composite(beam.PTransform):
    """Beam cannot use an annotation that names several collections, and would warn of it each time."""

    def default_type_hints(self) -> Any:
        return beam.typehints.decorators.IOTypeHints.empty()


class ReadSpans(_Composite):
    """Read `config.inputs`. Files are listed on a worker, so their number does not swell the job request.

    Args:
        scratch: On the direct runner, a folder to hold bulk data, so that the in-memory shuffle stays small.
    """

    def __init__(self, config: Config, *, scratch: str | None = None) -> None:
        super().__init__()
        self._config, self._shuffle = config.for_workers(), shuffle_for(scratch)

    def expand(self, start: beam.pvalue.PBegin) -> Read:
        config = _with_store_options(self._config, start.pipeline)
        store, started = Storage(config.beam_options), start | "Start" >> beam.Impulse()
        read = self._read_inputs(started, config, store)
        return self._with_scores(read, started, config) if config.scores else read

    def _with_scores(self, read: Read, started: Any, config: Config) -> Read:
        shuffle = self._shuffle
        lines = (
            started
            | "ListScores" >> beam.FlatMap(_list_scores, config, os.getcwd())
            | "SpreadScores" >> beam.Reshuffle()
            | "KeyScores" >> _routed(key_scores, config, shuffle)
        )
        # Finding the traces' sessions costs a second conversion, so it is done only if some score names a session.
        is_needed = lines.sessions | "AnySession" >> beam.combiners.Count.Globally()
        members = (
            read.parcels
            | "IfSessions" >> beam.Filter(_if_needed, beam.pvalue.AsSingleton(is_needed))
            | "GroupForSessions" >> GroupTraces(config)
            | "FindSessions" >> MapTraces(partial(key_by_session, shuffle), config)
        )
        members.element_type = lines.sessions.element_type = _PARCEL
        matched = (
            (members, lines.sessions)
            | "JoinSessions" >> beam.Flatten()
            | "GroupSessions" >> beam.GroupByKey()
            | "SessionValues" >> beam.Values()
            | "MatchSessions" >> _routed(match_sessions, shuffle)
        )
        for each in (lines, matched):
            each.parcels.element_type, each.notes.element_type = _PARCEL, Batch
        # Flink's job server refuses a graph in which one Flatten feeds another, and reading may end in one.
        records = read.parcels | "PassOn" >> beam.Map(lambda parcel: parcel).with_output_types(_PARCEL)
        parcels = (records, lines.parcels, matched.parcels) | "JoinScores" >> beam.Flatten()
        return Read(parcels, (read.notes, lines.notes, matched.notes) | "JoinNotes" >> beam.Flatten())

    def _read_inputs(self, started: Any, config: Config, store: Storage) -> Read:
        if self._shuffle.on_one_machine:
            plan = partial(plan_reads, store=store)
            return self._read(started | "List" >> beam.FlatMap(_list, config, os.getcwd(), plan), config)
        # Dividing a file means opening it, which is too slow for the one worker that lists the files.
        tasks = (
            started
            | "List" >> beam.FlatMap(_list, config, os.getcwd(), group_into_tasks)
            | "SpreadFiles" >> beam.Reshuffle()
            | "Divide" >> beam.FlatMap(plan_reads, store)
            | "SpreadRanges" >> beam.Reshuffle()
        )
        records, notes = self._read(tasks, config)
        return Read(records | TrimOversizedTraces(config.limits), notes)

    def _read(self, tasks: Any, config: Config) -> Read:
        step = beam.ParDo(_KeyRecords(config, self._shuffle, local_handle(tasks.pipeline)))
        read = tasks | "KeyRecords" >> step.with_outputs("notes", main="records")
        read.records.element_type, read.notes.element_type = beam.typehints.KV[str, bytes], Batch
        return Read(read.records, read.notes)


@beam.typehints.with_output_types(RawTrace)
class GroupTraces(beam.PTransform):
    """`Read.parcels` to one `RawTrace` per trace id."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._limits = config.limits

    def expand(self, parcels: beam.PCollection[Keyed]) -> beam.PCollection[RawTrace]:
        return parcels | "Shuffle" >> beam.GroupByKey() | "Assemble" >> beam.FlatMap(_assemble, self._limits)


@beam.typehints.with_input_types(RawTrace)
@beam.typehints.with_output_types(Batch)
class ConvertTraces(beam.PTransform):
    """Traces to batches of finished lines in the formats of `config.to`, with their rejections and counts.

    Args:
        keep: Your own filter. A trace that it refuses counts as filtered, and one for which it raises `Rejected` as
            rejected. It is not shown a trace over `limits.trace_mb` or `limits.trace_spans`.
        scratch: As for `ReadSpans`. Joining, splitting and removing duplicates use it. `run_job` supplies it.
    """

    def __init__(
        self, config: Config, *, keep: Callable[[RawTrace], object] | None = None, scratch: str | None = None
    ) -> None:
        super().__init__()
        self._config, self._keep, self._scratch = config.for_workers(), keep, scratch

    def expand(self, traces: beam.PCollection[RawTrace]) -> beam.PCollection[Batch]:
        config, handle = self._config, local_handle(traces.pipeline)
        if not (config.links_traces or any(map(config.dedups, config.to))):
            return traces | "Convert" >> beam.ParDo(_Convert(convert, config, self._keep, handle))
        # A run that needs no other shuffle does not pay for importing these.
        from spanloom_beam.joining.tasks import convert_and_send
        from spanloom_beam.joining.transforms import JoinTraces

        shuffle = shuffle_for(self._scratch or handle.get().scratch)
        step = beam.ParDo(_Convert(partial(convert_and_send, shuffle), config, self._keep, handle))
        return traces | "Convert" >> step | JoinTraces(config, shuffle)


class MapTraces(_Composite):
    """The results of `work(traces, config)`, called with a few megabytes of traces at a time, on the local workers."""

    def __init__(self, work: _TraceWork, config: Config) -> None:
        super().__init__()
        self._work, self._config = work, config.for_workers()

    def expand(self, traces: beam.PCollection[RawTrace]) -> Any:
        return traces | "Map" >> beam.ParDo(_MapTraces(self._work, self._config, local_handle(traces.pipeline)))


class Rows(_Composite):
    """One or more collections of batches to the lines of one folder, such as `chat` or `trl/train`, as dicts."""

    def __init__(self, folder: str) -> None:
        if folder.partition("/")[0] not in FOLDERS or stored_as(folder) != "jsonl":
            raise ValueError(f"{folder!r} is not one of a run's JSONL folders")
        super().__init__(f"Rows({folder})")
        self._folder = folder

    def expand(self, batches: beam.PCollection[Batch] | Sequence[beam.PCollection[Batch]]) -> beam.PCollection[Json]:
        return _from_each(batches, "Parse", lambda: beam.FlatMap(_rows, self._folder))


class Totals(_Composite):
    """One or more collections of batches to one dict, with a manifest's `counts`, `rows`, `losses` and `rejected`."""

    def expand(self, batches: beam.PCollection[Batch] | Sequence[beam.PCollection[Batch]]) -> beam.PCollection[Json]:
        all_counts = _from_each(batches, "Counts", lambda: beam.Map(lambda batch: batch.counts))
        return all_counts | "Sum" >> beam.CombineGlobally(_sum) | "Nest" >> beam.Map(lambda counts: counts.nested())


class WriteRows(_Composite):
    """Write one or more collections of batches into a run's work folder, for `Run.publish` to commit.

    Its output is the one path of the file that lists the shards and the totals.
    """

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, batches: beam.PCollection[Batch] | Sequence[beam.PCollection[Batch]]) -> beam.PCollection[str]:
        run, config = self._run, self._run.config.for_workers()
        bundles = _from_each(batches, "Write", lambda: beam.ParDo(_Write(config, run.work)))
        record = beam.Map(_record, config, run.work, run if run.detached else None)
        return bundles | "Gather" >> beam.GroupByKey() | "Record" >> record


def _from_each(batches: Any, label: str, step: Callable[[], beam.PTransform]) -> Any:
    """Apply the step to each collection, then join them. Joined first, the direct runner would hold them in memory."""
    streams = [batches] if isinstance(batches, beam.PCollection) else batches
    return [stream | f"{label}{number}" >> step() for number, stream in enumerate(streams)] | "Join" >> beam.Flatten()


def _with_store_options(config: Config, pipeline: beam.Pipeline) -> Config:
    """Endpoints travel inside the steps, because not every kind of worker is given the pipeline's options."""
    if config.beam_options or not any(map(storage.is_url, config.inputs + config.scores)):
        return config
    given = pipeline.options.get_all_options(drop_default=True)
    wanted = {name: value for name, value in given.items() if name.startswith(("s3_", "aws_", "no_auth")) and value}
    return config.model_copy(update={"beam_options": PipelineOptions.from_dictionary(wanted)._flags})


def _list(
    _: bytes, config: Config, folder: str, plan: Callable[[list[FileRange]], Iterator[list[FileRange]]]
) -> Iterator[list[FileRange]]:
    """`folder` is where the job was started, which relative paths are relative to."""
    if os.getcwd() != folder:
        out, *inputs = (
            p if not p or storage.is_url(p) else os.path.join(folder, p) for p in (config.out, *config.inputs)
        )
        config = config.model_copy(update={"inputs": inputs, "out": out})
    return plan(match_inputs(config)[0])


def _list_scores(start: bytes, config: Config, folder: str) -> list[ScoreFile]:
    (parts,) = _list(start, config.for_scores(), folder, lambda found: iter([found]))
    return [ScoreFile(part.file.path, rank) for rank, part in enumerate(parts)]


def _routed(work: Callable[..., Iterator[Keyed | BySession | Batch]], *arguments: object) -> Any:
    """A step that sends each kind of result of `work(element, *arguments)` to an output of its own."""

    def route(element: Any) -> Any:
        for output in work(element, *arguments):
            if isinstance(output, Batch):
                yield beam.pvalue.TaggedOutput("notes", output)
            else:
                yield beam.pvalue.TaggedOutput("sessions", output.element) if isinstance(output, BySession) else output

    return beam.FlatMap(route).with_outputs("sessions", "notes", main="parcels")


def _if_needed(_: Any, count: int) -> bool:
    return count > 0


def _assemble(group: tuple[str, Iterable[bytes]], limits: Limits) -> Iterator[RawTrace]:
    return assemble_traces(group[1], limits)


def _rows(batch: Batch, folder: str) -> Iterator[Json]:
    for chunk in batch.chunks:
        for name, data in ((chunk.folder, chunk.data), (index_of(chunk.folder), chunk.index_data)):
            if name and data and folder in (name, name.partition("/")[0]):
                stream = io.BufferedReader(io.BytesIO(fetch(data)))
                yield from map(jsonio.decode, compression.inflating(stream) or stream)


def _sum(all_counts: Iterable[Counts]) -> Counts:
    total = Counts()
    for counts in all_counts:
        total.extend(counts)
    return total


def _record(bundles: tuple[str, Iterable[Any]], config: Config, work: str, detached: Run | None) -> str:
    shards, all_counts = [], Counts()
    for written, counts in bundles[1]:
        shards += [shard._asdict() for shard in written]
        all_counts.extend(counts)
    path = storage.join(work, RESULT)
    Storage(config.beam_options).write(
        path, jsonio.dumps({"files": sorted(shards, key=lambda shard: shard["path"])} | all_counts.nested())
    )
    if detached:
        detached.publish_from_worker()
    return path


class _KeyRecords(beam.DoFn):
    def __init__(self, config: Config, shuffle: Shuffle, handle: LocalHandle) -> None:
        self._config, self._shuffle, self._handle = config, shuffle, handle

    def start_bundle(self) -> None:
        self._local = self._handle.get()
        self._tasks = TaskQueue(self._local.pool, key_records)

    def process(self, parts: list[FileRange]) -> Iterator[Any]:
        for output in self._tasks.submit(parts, self._config, self._shuffle):
            yield self._routed(output, output)

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._tasks.drain():
            yield self._routed(output, GlobalWindows.windowed_value(output))

    def _routed(self, output: Keyed | Batch, value: Any) -> Any:
        if not isinstance(output, Batch):
            return value
        if self._local.bars:
            self._local.bars.read(output.progress, output.counts["counts", "spans_read"])
        metrics.report(output.counts, losses_of=self._config.to[0])
        return beam.pvalue.TaggedOutput("notes", value)


class _MapTraces(beam.DoFn):
    """Collects traces into tasks of a few megabytes, since each task has a fixed cost."""

    def __init__(self, work: _TraceWork, config: Config, handle: LocalHandle) -> None:
        self._work, self._config, self._handle = work, config, handle

    def start_bundle(self) -> None:
        self._local = self._handle.get()
        self._tasks, self._traces, self._size = TaskQueue(self._local.pool, self._work), list[RawTrace](), 0

    def process(self, trace: RawTrace) -> Iterator[Any]:
        self._traces.append(trace)
        self._size += trace.size
        if self._size >= _TASK_BYTES or len(self._traces) >= _TASK_TRACES:
            yield from self._submit()

    def _submit(self) -> Iterator[Any]:
        traces, self._traces, self._size = self._traces, [], 0
        if self._local.bars:
            self._local.bars.converted(sum(fragment.count for trace in traces for fragment in trace.fragments))
        return self._tasks.submit(traces, self._config)

    def _remaining(self) -> Iterator[Any]:
        if self._traces:
            yield from self._submit()
        yield from self._tasks.drain()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._remaining())


class _Convert(_MapTraces):
    """Also applies the user's filter, and reports each batch to Beam's counters."""

    def __init__(
        self, work: _TraceWork, config: Config, keep: Callable[[RawTrace], object] | None, handle: LocalHandle
    ) -> None:
        super().__init__(work, config, handle)
        self._keep = keep

    def start_bundle(self) -> None:
        super().start_bundle()
        self._refused = BatchBuilder(self._config)

    def process(self, trace: RawTrace) -> Iterator[Any]:
        if (
            self._keep
            and trace.size
            and self._config.limits.allows_trace(trace.size, trace.count)
            and self._refuses(self._keep, trace)
        ):
            if not self._config.links_traces:
                return
            trace = msgspec.structs.replace(trace, is_refused=True)
        yield from map(self._reported, super().process(trace))

    def _refuses(self, keep: Callable[[RawTrace], object], trace: RawTrace) -> bool:
        try:
            if keep(trace):
                return False
            self._refused.counts.count("traces_filtered")
        except Rejected as fault:
            self._refused.judge_trace(ConvertedTrace(rejection=fault))
            self._refused.reject_trace(fault, trace.trace_id, trace.places())
        self._refused.counts.count("traces")
        return True

    def _reported(self, output: Any) -> Any:
        if isinstance(output, Batch):
            metrics.report(output.counts, losses_of=self._config.to[0])
        return output

    def _remaining(self) -> Iterator[Any]:
        yield from map(self._reported, super()._remaining())
        if self._refused.counts:
            yield self._reported(self._refused.close())


class _Write(beam.DoFn):
    """Writes shards, and emits their names and counts once per bundle. So a failed bundle's are never published."""

    def __init__(self, config: Config, work: str) -> None:
        self._config, self._work = config, work

    def start_bundle(self) -> None:
        self._writer, self._shards, self._counts = ShardWriter(self._work, self._config), list[Shard](), Counts()

    def process(self, batch: Batch) -> Iterable[tuple[str, Any]]:
        for chunk in batch.chunks:
            self._shards += self._writer.write(chunk)
        self._counts.extend(batch.counts)
        return ()

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(("run", (self._shards + self._writer.close(), self._counts)))
