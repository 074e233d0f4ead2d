"""Time one library's public classes on one core, and print CPU seconds per trace as JSON.

Usage, in that library's environment: library.py spanloom|evaluatorq.formats SPANS
"""

import gc
import json
import sys
import time
from importlib import import_module
from pathlib import Path

import orjson
from loguru import logger

SAMPLE_BYTES = 20_000_000


def sample(folder):
    """Whole traces, as their lines, from the start of a dump."""
    traces, size = {}, 0
    for path in sorted(folder.iterdir()):
        for line in path.open("rb"):
            trace_id = orjson.loads(line)["trace_id"]
            if trace_id in traces or (size < SAMPLE_BYTES and len(traces) < 1500):
                traces.setdefault(trace_id, []).append(line)
                size += len(line)
    kept, size = [], 0
    for lines in traces.values():
        if size < SAMPLE_BYTES:
            kept.append(lines)
            size += sum(map(len, lines))
    return kept


def seconds_each(work, values):
    for value in values[: len(values) // 10 + 1]:
        work(value)
    gc.collect()
    gc.freeze()  # The inputs are not the library's garbage.
    began = time.process_time()
    for value in values:
        work(value)
    return (time.process_time() - began) / len(values)


def main(module, folder):
    formats, traces = import_module(module), sample(Path(folder))

    def parse(lines):
        return [orjson.loads(line) for line in lines]

    def read(lines):
        return formats.OtelTrace.from_orq(parse(lines))

    read_json = getattr(formats.OtelTrace, "from_json", read)  # evaluatorq has only `from_orq`.
    texts = [read(lines).to_atif().to_json() for lines in traces]
    timed = {
        "orjson.loads": (parse, traces),
        "spans to chat": (lambda lines: read(lines).to_chat().model_dump_json(exclude_none=True), traces),
        "from_json to chat": (lambda lines: read_json(lines).to_chat().model_dump_json(exclude_none=True), traces),
        "spans to Responses": (lambda lines: read(lines).to_responses().model_dump_json(exclude_none=True), traces),
        "spans to ATIF": (lambda lines: read(lines).to_atif().to_json(), traces),
        "ATIF read": (formats.AtifTrajectory.from_json, texts),
        "ATIF write": (formats.AtifTrajectory.to_json, list(map(formats.AtifTrajectory.from_json, texts))),
    }
    print(json.dumps({name: seconds_each(*work) for name, work in timed.items()}))


if __name__ == "__main__":
    logger.remove()
    main(*sys.argv[1:])
