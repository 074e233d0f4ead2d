"""Tag thresholds from a user's own traces. It runs the job's stages on one machine, and writes no rows."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from spanloom.signals import Calibrator
from spanloom_beam import storage
from spanloom_beam.batches import Batch, Tally
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.read.listing import match_inputs, plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.runners.pool import Offload, available_cores, local_workers
from spanloom_beam.shuffle.traces import assemble_traces

T = TypeVar("T")


def calibrate(config: Config) -> tuple[Calibrator, Tally]:
    """Measure the main conversation of each trace that the config selects. Raises `UsageError` if there is no input."""
    if any(map(storage.is_url, config.inputs)):
        storage.configure(config.beam_options)
    tasks = list(plan_reads(match_inputs(config)[0]))
    calibrator, tally, groups = Calibrator(), Tally(), dict[str, list[bytes]]()
    workers = config.workers or min(available_cores(), len(tasks))
    with tempfile.TemporaryDirectory(prefix="spanloom-") as scratch, local_workers(workers):
        for output in _each(key_records, tasks, config, scratch):
            if isinstance(output, Batch):
                tally.extend(output.tally)
            else:
                groups.setdefault(output[0], []).append(output[1])
        for measured, counted in _each(_measure, groups.values(), config):
            calibrator.merge(measured)
            tally.extend(counted)
    return calibrator, tally


def _each(work: Callable[..., Iterable[T]], tasks: Iterable[Any], *arguments: Any) -> Iterator[T]:
    offload = Offload(work)
    for task in tasks:
        yield from offload.submit(task, *arguments)
    yield from offload.drain()


def _measure(parcels: list[bytes], config: Config) -> Iterator[tuple[Calibrator, Tally]]:
    calibrator = Calibrator()
    traces = list(assemble_traces(parcels, most_bytes=config.limits.trace_mb * 1e6))
    (batch,) = convert(traces, config, write=lambda trace, _: calibrator.add(trace.rows[0].trajectory))
    yield calibrator, batch.tally
