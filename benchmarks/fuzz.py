"""Coverage-guided fuzzing of the framing and span readers, through to every core format's lines.

    uv run --with atheris python -m benchmarks.fuzz CORPUS_DIR tests/cases/inputs -max_total_time=600 -timeout=10

A finding is a crash, a hang, an `internal_error`, a line that is not strict JSON, or counts that do not add up.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spanloom.spans", "spanloom.reconstruct", "spanloom.edges", "spanloom_beam"]):
    from spanloom_beam import Config
    from spanloom_beam.batches import Batch, Counts
    from spanloom_beam.convert import convert
    from spanloom_beam.read.ranges import FileRange
    from spanloom_beam.read.records import key_records
    from spanloom_beam.shuffle import ClusterShuffle
    from spanloom_beam.shuffle.traces import assemble_traces
    from spanloom_beam.storage import local_file

CONFIG = Config(to=["chat", "responses", "atif", "otel"], attributes=["gen_ai.input"], tags=True)
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1e308,
    float("nan"),
    "",
    "\ud800",
    "[",
    '{"',
    "error",
    [],
    {},
    [[]],
    {"0": None},
]


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Bytes alone seldom stay JSON, so most mutations move or replace a value instead."""
    rng = random.Random(seed)
    try:
        records = [json.loads(line) for line in data.splitlines()]
        holders = [records]
        for holder in holders:
            holders += [
                each for each in (holder.values() if type(holder) is dict else holder) if type(each) in (dict, list)
            ]
    except (ValueError, RecursionError):
        holders = []
    places = [(holder, key) for holder in holders for key in (holder if type(holder) is dict else range(len(holder)))]
    if not places or rng.random() < 0.25:
        return atheris.Mutate(data, most)
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    moved = json.dumps(other[other_key])
    value = rng.choice([rng.choice(ODD_VALUES), json.loads(moved), moved[: rng.randint(1, len(moved))]])
    holder[other_key if type(holder) is dict and type(other_key) is str and rng.random() < 0.3 else key] = value
    return "\n".join(map(json.dumps, records)).encode()[:most]


def check(data: bytes, path: Path) -> None:
    path.write_bytes(data)
    scanned = list(
        key_records([FileRange(local_file(str(path)), str(path.parent), named=True)], CONFIG, ClusterShuffle())
    )
    traces = list(assemble_traces([each[1] for each in scanned if not isinstance(each, Batch)], most_bytes=1e9))
    total = Counts()
    for batch in [each for each in scanned if isinstance(each, Batch)] + list(convert(traces, CONFIG)):
        total.extend(batch.counts)
        for chunk in batch.chunks:
            for line in chunk.data.splitlines():
                row = json.loads(line.decode(), parse_constant=sys.exit)
                assert row.get("reason") != "internal_error", row["detail"]
    counts = total.nested()["counts"]
    assert counts["traces"] == counts["traces_converted"] + counts["traces_rejected"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: check(data, Path(folder, "input")), custom_mutator=mutate)
        atheris.Fuzz()
