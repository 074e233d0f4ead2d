"""Coverage-guided fuzzing, from bytes through to every core format's lines.

    uv run --with atheris python -m benchmarks.fuzz TARGET [FOLDER...] -max_total_time=420

`framer` damages JSON files of every layout, and `protobuf` damages OTLP protobuf files; both go through the job's two
stages. `dialects` changes values inside one trace's spans, and calls `convert_trace`. The seeds are the captures in the
tests, and the `*.jsonl` files of OTLP requests under each FOLDER.

A finding is a crash, a hang, an `internal_error`, a line that is not strict JSON, or counts that do not add up. Each
new kind is printed and its input saved in the current folder, and the search goes on. Atheris sees no coverage in
compiled modules, so `benchmarks.fuzz.builds` fuzzes those.
"""

import json
import random
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spanloom", "spanloom_beam"]):
    from spanloom import Reason, convert_trace
    from spanloom.spans.framing import protobuf  # noqa: F401 - The job imports it late, and it would not be instrumented.
    from spanloom_beam import Config
    from spanloom_beam.batches import Batch, Counts
    from spanloom_beam.convert import convert
    from spanloom_beam.read.ranges import FileRange
    from spanloom_beam.read.records import key_records
    from spanloom_beam.shuffle import ClusterShuffle
    from spanloom_beam.shuffle.traces import assemble_traces
    from spanloom_beam.storage import compression, local_file

from benchmarks.fuzz.mutations import TESTS, as_text, captured_traces, change_value
from tests.job import otlp
from tests.job.dumps import jsonl, trace

EVERYTHING = Config(to=["chat", "responses", "atif", "otel", "openai-sft"], attributes=["gen_ai.input"], tags=True)
CHAT = Config()


def mutate_trace(data: bytes, most: int, seed: int) -> bytes:
    try:
        changed = as_text(change_value(json.loads(data), random.Random(seed))).encode()
    except ValueError, RecursionError:
        return b"[]"
    return changed if len(changed) <= most else data


def check_lines(lines: list[bytes]) -> None:
    for line in lines:
        row = json.loads(line.decode(), parse_constant=int)
        assert row.get("reason") != Reason.INTERNAL_ERROR, row["detail"]


def check_trace(data: bytes, _: Path) -> None:
    result = convert_trace(data, EVERYTHING)
    if result.rejection and result.rejection.reason is Reason.INTERNAL_ERROR:
        raise result.rejection.__cause__
    check_lines([line for lines in result.lines().values() for line in lines])


def check_file(data: bytes, path: Path) -> None:
    path.write_bytes(data)
    scanned = list(key_records([FileRange(local_file(str(path)), "", named=True)], CHAT, ClusterShuffle()))
    traces = list(assemble_traces([each[1] for each in scanned if not isinstance(each, Batch)], CHAT.limits))
    total = Counts()
    for batch in [each for each in scanned if isinstance(each, Batch)] + list(convert(traces, CHAT)):
        total.extend(batch.counts)
        for chunk in batch.chunks:
            check_lines(chunk.data.splitlines())
    counts = total.nested()["counts"]
    assert counts["traces"] == counts["traces_converted"] + counts["traces_rejected"] + counts["traces_filtered"]
    assert min(counts.values()) >= 0


def traces(folders: list[str]) -> Iterator[bytes]:
    return (json.dumps(spans).encode() for spans in captured_traces(folders))


def json_files(_: list[str]) -> Iterator[bytes]:
    spans, requests = trace("t", turns=1), otlp.every_signal()
    yield from (jsonl(spans), jsonl(requests), json.dumps(requests, indent=1, sort_keys=True).encode())
    yield json.dumps({"result": requests[0]}).encode()
    yield json.dumps({"object": "list", "data": spans, "has_more": False}, indent=1).encode()
    yield json.dumps([{"id": "t", "spans": [span | {"trace_id": None} for span in spans]}]).encode()
    yield from (pack({"a.jsonl": jsonl(spans)}) for pack in (otlp.tarred, otlp.zipped))
    yield from (path.read_bytes() for path in (TESTS / "cases/inputs").glob("otlp*"))


def protobuf_files(_: list[str]) -> Iterator[bytes]:
    for backwards in (False, True):
        requests = [otlp.protobuf(request, backwards=backwards) for request in otlp.every_signal()]
        yield from (*requests, b"".join(requests), otlp.with_lengths(requests))
        yield otlp.with_lengths([compression.compress(request, "zstd") for request in requests])


TARGETS = {
    "framer": (json_files, check_file, None, 20_000),
    "protobuf": (protobuf_files, check_file, None, 10_000),
    "dialects": (traces, check_trace, mutate_trace, 150_000),
}


def keep_going(check: Callable[[bytes, Path], None], path: Path) -> Callable[[bytes], None]:
    seen = set()

    def run(data: bytes) -> None:
        try:
            check(data, path)
        except Exception as error:  # noqa: BLE001 - Any exception is a finding.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := f"{Path(frame.filename).stem}-{frame.lineno}-{type(error).__name__}") not in seen:
                seen.add(kind)
                Path(f"finding-{kind}").write_bytes(data)
                print(f"FINDING {kind}\n{traceback.format_exc(-4)}", flush=True)

    return run


if __name__ == "__main__":
    seeds, check, mutator, longest = TARGETS[sys.argv[1]]
    flags = [argument for argument in sys.argv[2:] if argument.startswith("-")]
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(set(seeds([each for each in sys.argv[2:] if each not in flags]))):
            (corpus / str(number)).write_bytes(seed)
        arguments = [sys.argv[0], str(corpus), f"-max_len={longest}", "-timeout=30", *flags]
        options = {"custom_mutator": mutator} if mutator else {}
        atheris.Setup(arguments, keep_going(check, Path(folder, "input")), **options)
        atheris.Fuzz()
