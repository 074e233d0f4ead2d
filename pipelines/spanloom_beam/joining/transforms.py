"""One shuffle and one step for each stage that the run needs."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from spanloom.joining.posts import Stage
from spanloom.joining.stages import shuffled_stages
from spanloom_beam.batches import Batch
from spanloom_beam.config import Config
from spanloom_beam.joining.tasks import Sent, run_groups
from spanloom_beam.monitoring import metrics
from spanloom_beam.runners.direct import LocalHandle, local_handle
from spanloom_beam.runners.pool import TaskQueue
from spanloom_beam.shuffle import Shuffle, packed_size

_TASK_BYTES = dict.fromkeys(Stage, 4 << 20) | {Stage.ASSEMBLE: 512 << 10}
"""A task sends an element to every group of the next shuffle, so tasks are large. Assembling is the slow stage."""
_BATCHES = "batches"


class JoinTraces(beam.PTransform):
    """What `convert_and_send` gives, to the batches of all stages."""

    def __init__(self, config: Config, shuffle: Shuffle) -> None:
        super().__init__()
        self._config, self._shuffle = config, shuffle

    def expand(self, converted: Any) -> Any:
        stages = shuffled_stages(self._config)
        inboxes: dict[Stage, list[Any]] = {stage: [] for stage in stages}
        batches = []

        def sort(outcomes: Any, label: str, receivers: list[Stage]) -> None:
            sorter = beam.FlatMap(_tagged).with_outputs(*(stage.name for stage in receivers), main=_BATCHES)
            outputs = outcomes | f"Sort{label}" >> sorter
            outputs[_BATCHES].element_type = Batch
            batches.append(outputs[_BATCHES])
            for stage in receivers:
                outputs[stage.name].element_type = beam.typehints.KV[str, bytes]
                inboxes[stage].append(outputs[stage.name])

        sort(converted, "Converted", stages)
        for number, stage in enumerate(stages):
            label = stage.name.title()
            step = _RunStage(stage, self._config, self._shuffle, local_handle(converted.pipeline))
            groups = inboxes[stage] | f"To{label}" >> beam.Flatten() | f"Shuffle{label}" >> beam.GroupByKey()
            sort(groups | label >> beam.ParDo(step), label, stages[number + 1 :])
        return batches | "AllBatches" >> beam.Flatten()


def _tagged(outcome: Any) -> Iterator[Any]:
    yield beam.pvalue.TaggedOutput(outcome.stage.name, outcome.element) if isinstance(outcome, Sent) else outcome


class _RunStage(beam.DoFn):
    """Collects small groups into tasks, since each task has a fixed cost."""

    def __init__(self, stage: Stage, config: Config, shuffle: Shuffle, handle: LocalHandle) -> None:
        self._stage, self._config, self._shuffle, self._handle = stage, config, shuffle, handle

    def start_bundle(self) -> None:
        self._tasks, self._values, self._size = TaskQueue(self._handle.get().pool, run_groups), list[bytes](), 0

    def process(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Any]:
        for value in group[1]:
            self._values.append(value)
            self._size += packed_size(value)
        if self._size >= _TASK_BYTES[self._stage]:
            yield from map(self._reported, self._submit())

    def _submit(self) -> Iterator[Sent | Batch]:
        values, self._values, self._size = self._values, [], 0
        return self._tasks.submit(self._stage, values, self._config, self._shuffle) if values else iter(())

    def _reported(self, outcome: Sent | Batch) -> Sent | Batch:
        if isinstance(outcome, Batch):
            metrics.report(outcome.counts, losses_of=self._config.to[0])
        return outcome

    def finish_bundle(self) -> Iterator[Any]:
        for outcomes in (self._submit(), self._tasks.drain()):
            yield from map(GlobalWindows.windowed_value, map(self._reported, outcomes))
