"""Files to keyed records, with the scores of `--scores` files among them."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import GlobalWindows

from spanloom_beam import storage
from spanloom_beam.batches import Batch
from spanloom_beam.config import Config
from spanloom_beam.monitoring import metrics
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import FileRange, group_into_tasks, plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.runners.direct import LocalHandle, local_handle
from spanloom_beam.runners.pool import TaskQueue
from spanloom_beam.scores.matching import BySession, ScoreFile, key_by_session, key_scores, match_sessions
from spanloom_beam.shuffle import Keyed, Shuffle, shuffle_for
from spanloom_beam.shuffle.oversized import TrimOversizedTraces
from spanloom_beam.storage import Storage
from spanloom_beam.transforms.base import Composite
from spanloom_beam.transforms.traces import GroupTraces, MapTraces

_PARCEL = beam.typehints.KV[str, bytes]


class Read(NamedTuple):
    parcels: beam.PCollection[Keyed]
    """The records, keyed for `GroupTraces`."""
    notes: beam.PCollection[Batch]
    """The rejections and counts of reading. Pass them on with the converted batches."""


class ReadSpans(Composite):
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
