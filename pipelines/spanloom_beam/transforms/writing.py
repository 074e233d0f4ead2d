"""Batches to a run's shards, or to rows and totals for further steps."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS, index_of, stored_as
from spanloom_beam import storage
from spanloom_beam.batches import Batch, Counts
from spanloom_beam.config import Config
from spanloom_beam.shuffle import fetch
from spanloom_beam.storage import Storage, compression
from spanloom_beam.transforms.base import Composite
from spanloom_beam.write.publish import RESULT, Run
from spanloom_beam.write.shards import Shard, ShardWriter


class Rows(Composite):
    """One or more collections of batches to the lines of one folder, such as `chat` or `trl/train`, as dicts."""

    def __init__(self, folder: str) -> None:
        if folder.partition("/")[0] not in FOLDERS or stored_as(folder) != "jsonl":
            raise ValueError(f"{folder!r} is not one of a run's JSONL folders")
        super().__init__(f"Rows({folder})")
        self._folder = folder

    def expand(self, batches: beam.PCollection[Batch] | Sequence[beam.PCollection[Batch]]) -> beam.PCollection[Json]:
        return _from_each(batches, "Parse", lambda: beam.FlatMap(_rows, self._folder))


class Totals(Composite):
    """One or more collections of batches to one dict, with a manifest's `counts`, `rows`, `losses` and `rejected`."""

    def expand(self, batches: beam.PCollection[Batch] | Sequence[beam.PCollection[Batch]]) -> beam.PCollection[Json]:
        all_counts = _from_each(batches, "Counts", lambda: beam.Map(lambda batch: batch.counts))
        return all_counts | "Sum" >> beam.CombineGlobally(_sum) | "Nest" >> beam.Map(lambda counts: counts.nested())


class WriteRows(Composite):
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
