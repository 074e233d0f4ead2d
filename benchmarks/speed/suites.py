"""What is timed. Each suite yields table rows: what, spanloom's cost, what it is compared with, and the ratio."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median_low
from tempfile import mkdtemp

from benchmarks.speed import dumps
from benchmarks.speed.measure import Cost, measure
from tests import messy

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SPANLOOM = (sys.executable, "-m", "spanloom_beam")
TRACES = {"nightly": 20_000, "small": 80_000, "long": 250}

Row = tuple[str, object, object, float]
ROUNDS = 5
"""A shared host's speed drifts, so what is compared is run in turn this many times, and the median counts."""


class Bench:
    """Makes each input once, under `inputs`, unless one was given for that mix."""

    def __init__(self, scratch: Path, inputs: Path, peer: Path, *, share: float, seed: int, given: dict) -> None:
        self.scratch, self.inputs, self.peer = scratch, inputs, peer
        self.share, self.seed, self.given = share, seed, given

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (folder := self.inputs / name).exists():
            make(draft := Path(mkdtemp(dir=self.inputs)))
            draft.rename(folder)
        return folder

    def dump(self, mix: str, times: int = 1) -> Path:
        if times == 1 and mix in self.given:
            return self.given[mix]
        count = max(round(TRACES[mix] * self.share * times), dumps.FILES)
        return self._made(f"{mix}-{count}-{self.seed}", lambda folder: dumps.write_dump(folder, mix, count, self.seed))

    def changed(self, source: Path, change: Callable[[Path, Path], None]) -> Path:
        return self._made(f"{source.parent.name}-{source.name}-{change.__name__}", partial(change, source))

    def job(self, source: Path, *flags: object, out: str = "out", repeats: int = 1) -> Cost:
        costs = []
        for _ in range(repeats):
            shutil.rmtree(self.scratch / out, ignore_errors=True)
            costs.append(measure(*SPANLOOM, "convert", source, "--out", self.scratch / out, *flags))
        return min(costs)

    def jobs_in_turn(self, *sources: Path) -> list[Cost]:
        return _in_turn(*(partial(self.job, source) for source in sources))

    def peer_job(self, how: str, mix: str) -> Cost:
        return measure(self.peer, HERE / "peer_job.py", how, self.dump(mix), self.scratch / "peer-out")


def _in_turn(*runs: Callable[[], Cost], times: int = ROUNDS) -> list[Cost]:
    rounds = [[run() for run in runs] for _ in range(times)]
    return [median_low(costs) for costs in zip(*rounds, strict=True)]


def _faster(what: str, ours: Cost, theirs: Cost) -> Row:
    return what, ours, theirs, theirs.seconds / ours.seconds


def _slower(what: str, ours: Cost, base: Cost) -> Row:
    return what, ours, base, ours.seconds / base.seconds


def job(bench: Bench) -> Iterator[Row]:
    """The whole process, to chat, with default options. The ratio is how many times faster than evaluatorq."""
    plain = bench.dump("nightly")
    nightly, on_beam, on_pool, shuffled, gzipped, small, small_on_beam, long, long_on_beam = _in_turn(
        partial(bench.job, plain),
        partial(bench.peer_job, "beam", "nightly"),
        partial(bench.peer_job, "pool", "nightly"),
        partial(bench.job, bench.changed(plain, dumps.shuffled)),
        partial(bench.job, bench.changed(plain, dumps.gzipped)),
        partial(bench.job, bench.dump("small")),
        partial(bench.peer_job, "beam", "small"),
        partial(bench.job, bench.dump("long")),
        partial(bench.peer_job, "beam", "long"),
        times=3,  # Each round takes evaluatorq several minutes.
    )
    yield _faster("nightly, against Beam", nightly, on_beam)
    yield _faster("nightly, against a process pool", nightly, on_pool)
    yield _faster("nightly shuffled, against Beam", shuffled, on_beam)
    yield _faster("nightly gzipped, against Beam", gzipped, on_beam)
    yield _faster("small, against Beam", small, small_on_beam)
    yield _faster("long, against Beam", long, long_on_beam)


def scale(bench: Bench) -> Iterator[Row]:
    """Ten times the input, against spanloom itself. The ratio is how many times longer it takes."""
    large = bench.dump("nightly", 10)
    two = bench.job(large, "--workers", 2)
    yield _slower("ten nights against one", two, bench.job(bench.dump("nightly"), "--workers", 2))
    yield _slower("one worker against two", bench.job(large, "--workers", 1), two)
    packed = bench.changed(large, dumps.gzipped)
    yield _slower("gzipped against plain", bench.job(packed, "--workers", 2), two)


def otlp(bench: Bench) -> Iterator[Row]:
    """The same night as OTLP, in requests of 512 spans. The ratio is how many times longer it takes."""
    night = bench.dump("nightly")
    as_json, as_protobuf = bench.changed(night, dumps.otlp_json), bench.changed(night, dumps.otlp_protobuf)
    plain, ours, binary = bench.jobs_in_turn(night, as_json, as_protobuf)
    sizes = [sum(path.stat().st_size for path in folder.iterdir()) for folder in (night, as_json)]
    yield "OTLP/JSON against Orq's layouts, per byte", ours, plain, ours.seconds / plain.seconds * sizes[0] / sizes[1]
    yield _slower("OTLP/JSON against Orq's layouts, per span", ours, plain)
    yield _slower("protobuf against OTLP/JSON, per span", binary, ours)


def library(bench: Bench) -> Iterator[Row]:
    """One core, through the public classes, in CPU time per trace. The ratio is how many times faster."""
    for mix in TRACES:
        tools = ((sys.executable, "spanloom"), (bench.peer, "evaluatorq.formats"))
        commands = [[python, HERE / "library.py", module, bench.dump(mix)] for python, module in tools]
        rounds = [[json.loads(subprocess.check_output(command)) for command in commands] for _ in range(ROUNDS)]
        for name in rounds[0][0]:
            ours, theirs = (median_low(times[name] for times in runs) for runs in zip(*rounds, strict=True))
            yield f"{mix}: {name}", f"{ours * 1e6:,.0f} µs", f"{theirs * 1e6:,.0f} µs", theirs / ours


def startup(bench: Bench) -> Iterator[Row]:
    """The ratio is how many times longer spanloom takes."""
    beam = measure(sys.executable, "-c", "import apache_beam", repeats=7)
    yield _slower("the README example, against importing Beam", bench.job(ROOT / "examples/spans", repeats=7), beam)
    peer = measure(bench.peer, "-c", "import evaluatorq.formats", repeats=7)
    ours = measure(sys.executable, "-c", "import spanloom", repeats=7)
    yield _slower("import spanloom, against importing evaluatorq.formats", ours, peer)
    yield _slower("spanloom --help, against the same", measure(*SPANLOOM, "--help", repeats=7), peer)


def rest(bench: Bench) -> Iterator[Row]:
    """The other features, against the same night to chat. The ratio is how many times longer they take."""
    night, scratch = bench.dump("nightly"), bench.scratch
    (chat,) = bench.jobs_in_turn(night)
    count = json.loads((scratch / "out/manifest.json").read_bytes())["counts"]["traces"]
    three = bench.job(night, "--to", "chat,responses,atif", out="three")
    yield _slower("--to chat,responses,atif", three, chat)
    for flags in ("--to otel", "--to openai-sft", "--to trl", "--to parquet", "--to atif-files", "--tags", "--redact"):
        yield _slower(flags, bench.job(night, *flags.split()), chat)
    yield _slower("--compress zstd", bench.job(night, "--compress", "zstd"), chat)
    for source in ("atif", "chat", "responses"):
        yield _slower(f"--from {source}", bench.job(scratch / "three", "--from", source), chat)
    with min(night.iterdir()).open("rb") as file:
        trace_id = json.loads(file.readline())["trace_id"]
    yield _slower("show, from the dump", measure(*SPANLOOM, "show", trace_id, night), chat)
    yield _slower("report", measure(*SPANLOOM, "report", scratch / "three"), chat)
    yield _slower("calibrate", measure(*SPANLOOM, "calibrate", night, "--out", scratch / "thresholds.toml"), chat)
    own = measure(sys.executable, ROOT / "examples/own_pipeline.py", night, scratch / "own")
    yield _slower("the PTransforms with a filter (`examples/own_pipeline.py`)", own, chat)
    with (scratch / "messy.jsonl").open("w") as file:
        for spans, _ in messy.traces(count, seed=bench.seed):
            file.writelines(json.dumps(span) + "\n" for span in spans)
    yield _slower("as many messy traces", *bench.jobs_in_turn(scratch / "messy.jsonl", night))


SUITES = {suite.__name__: suite for suite in (job, otlp, library, startup, rest, scale)}
SCRIPTS = {
    "edges": [
        ("differential.run", "--runs", "200", "--exchanges", "2"),
        ("differential.run", "--runs", "1", "--exchanges", "60"),
    ],
    "tags": [("tag_agreement",)],
    "growth": [("scaling",)],
    "joining": [("joining",)],
    "captures": [("captures",)],
}
"""Suites that are programs of their own, and print their own tables."""
