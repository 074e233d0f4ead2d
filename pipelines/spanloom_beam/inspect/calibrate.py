"""Tag thresholds from a user's own traces: the job's graph on this machine, measuring in place of writing rows."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spanloom.signals import Calibrator
from spanloom_beam.batches import Counts
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.job import start_reading
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.runners import open_pipeline
from spanloom_beam.runners.local import import_beam_leanly, local_resources
from spanloom_beam.shuffle.traces import RawTrace

_Measured = tuple[Calibrator, Counts]


def calibrate(config: Config) -> _Measured:
    """Measure the main conversation of each trace that the config selects. Raises `UsageError` if there is no input."""
    config = config.model_copy(update={"runner": "direct"})
    files, _ = match_inputs(config)
    with tempfile.TemporaryDirectory(prefix="spanloom-") as scratch, local_resources(config, files) as local:
        start_reading(local, files, config, scratch)
        import_beam_leanly()
        result = Path(scratch, "result")
        with open_pipeline(Config(), local=local) as pipeline:  # The config's Beam options may be for a cluster.
            _build(pipeline, config, scratch, result)
        measured: _Measured = pickle.loads(result.read_bytes())
        return measured


def _build(pipeline: Any, config: Config, scratch: str, result: Path) -> None:
    import apache_beam as beam

    from spanloom_beam.transforms import GroupTraces, MapTraces, ReadSpans

    read = pipeline | ReadSpans(config, scratch=scratch)
    measured = read.parcels | GroupTraces(config) | MapTraces(_measure, config)
    counted = read.notes | "Counts" >> beam.Map(lambda batch: (Calibrator(), batch.counts))
    # The direct runner holds a Flatten's input in memory, so each side is merged first.
    sides = [side | f"Merge{number}" >> beam.CombineGlobally(_merge) for number, side in enumerate((measured, counted))]
    total = sides | beam.Flatten() | beam.CombineGlobally(_merge)
    _ = total | "Save" >> beam.Map(lambda value: result.write_bytes(pickle.dumps(value)))


def _measure(traces: list[RawTrace], config: Config) -> Iterator[_Measured]:
    calibrator = Calibrator()
    config = config.model_copy(update={"to": [], "redact": False})
    (batch,) = convert(traces, config, each=lambda trace: calibrator.add(trace.conversations[0].trajectory))
    yield calibrator, batch.counts


def _merge(parts: Iterable[Any]) -> Any:
    calibrator, counts = Calibrator(), Counts()
    for measured, counted in parts:
        calibrator.merge(measured)
        counts.extend(counted)
    return calibrator, counts
