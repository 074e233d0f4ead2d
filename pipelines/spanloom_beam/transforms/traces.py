"""Keyed records to traces, and traces to batches of rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import msgspec
from apache_beam.transforms.window import GlobalWindows

from spanloom.convert import ConvertedTrace
from spanloom.errors import Rejected
from spanloom.rows.options import Limits
from spanloom_beam.batches import Batch, BatchBuilder
from spanloom_beam.config import Config
from spanloom_beam.convert import convert_and_stash, work_on_encoded
from spanloom_beam.monitoring import metrics
from spanloom_beam.runners.direct import LocalHandle, local_handle
from spanloom_beam.runners.pool import TaskQueue
from spanloom_beam.shuffle import Keyed, encode, shuffle_for
from spanloom_beam.shuffle.traces import RawTrace, assemble_traces
from spanloom_beam.transforms.base import Composite

_TASK_BYTES = 4 << 20
_TASK_TRACES = 1000
_TraceWork = Callable[[list[RawTrace], Config], Iterable[Any]]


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
        shuffle = shuffle_for(self._scratch or handle.get().scratch)
        if not (config.links_traces or any(map(config.dedups, config.to))):
            return traces | "Convert" >> beam.ParDo(
                _Convert(partial(convert_and_stash, shuffle), config, self._keep, handle)
            )
        # A run that needs no other shuffle does not pay for importing these.
        from spanloom_beam.joining.tasks import convert_and_send
        from spanloom_beam.joining.transforms import JoinTraces

        step = beam.ParDo(_Convert(partial(convert_and_send, shuffle), config, self._keep, handle))
        return traces | "Convert" >> step | JoinTraces(config, shuffle)


class MapTraces(Composite):
    """The results of `work(traces, config)`, called with a few megabytes of traces at a time, on the local workers."""

    def __init__(self, work: _TraceWork, config: Config) -> None:
        super().__init__()
        self._work, self._config = work, config.for_workers()

    def expand(self, traces: beam.PCollection[RawTrace]) -> Any:
        return traces | "Map" >> beam.ParDo(_MapTraces(self._work, self._config, local_handle(traces.pipeline)))


def _assemble(group: tuple[str, Iterable[bytes]], limits: Limits) -> Iterator[RawTrace]:
    return assemble_traces(group[1], limits)


class _MapTraces(beam.DoFn):
    """Collects traces into tasks of a few megabytes, since each task has a fixed cost."""

    def __init__(self, work: _TraceWork, config: Config, handle: LocalHandle) -> None:
        self._work, self._config, self._handle = work, config, handle

    def start_bundle(self) -> None:
        self._local = self._handle.get()
        self._tasks, self._traces, self._size = TaskQueue(self._local.pool, work_on_encoded), list[RawTrace](), 0

    def process(self, trace: RawTrace) -> Iterable[Any]:
        self._traces.append(trace)
        self._size += trace.size
        return self._submit() if self._size >= _TASK_BYTES or len(self._traces) >= _TASK_TRACES else ()

    def _submit(self) -> Iterator[Any]:
        traces, self._traces, self._size = self._traces, [], 0
        if self._local.bars:
            self._local.bars.converted(sum(fragment.count for trace in traces for fragment in trace.fragments))
        return self._tasks.submit(self._work, encode(traces), self._config)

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

    def process(self, trace: RawTrace) -> Iterable[Any]:
        if (
            self._keep
            and trace.size
            and self._config.limits.allows_trace(trace.size, trace.count)
            and self._refuses(self._keep, trace)
        ):
            if not self._config.links_traces:
                return ()
            trace = msgspec.structs.replace(trace, is_refused=True)
        return map(self._reported, super().process(trace))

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
