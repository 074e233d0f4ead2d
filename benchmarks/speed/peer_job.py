"""Span JSONL to chat JSONL with evaluatorq, as a plain Beam pipeline or on a process pool.

Usage, in the peer's environment: peer_job.py beam|pool SPANS OUT
"""

import itertools
import sys
from multiprocessing import get_context
from pathlib import Path

import orjson
from evaluatorq.formats import OtelTrace
from loguru import logger


def trace_id(line):
    return orjson.loads(line)["trace_id"]


def chat_json(lines):
    return OtelTrace.from_orq(list(map(orjson.loads, lines))).to_chat().model_dump_json(exclude_none=True)


def with_beam(spans, out):
    import apache_beam as beam

    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        lines = pipeline | beam.io.ReadFromText(str(spans / "*"), coder=beam.coders.BytesCoder())
        # With the types known, Beam picks quicker coders for the shuffle.
        pairs = lines | beam.Map(lambda line: (trace_id(line), line)).with_output_types(tuple[str, bytes])
        rows = pairs | beam.GroupByKey() | beam.Map(lambda pair: chat_json(pair[1]).encode()).with_output_types(bytes)
        _ = rows | beam.io.WriteToText(str(out), coder=beam.coders.BytesCoder())


def with_pool(spans, out):
    with get_context("fork").Pool() as pool, out.open("w") as file:
        groups = {}
        for line in itertools.chain.from_iterable(path.open("rb") for path in spans.iterdir()):
            groups.setdefault(trace_id(line), []).append(line)
        for row in pool.imap_unordered(chat_json, groups.values(), 32):
            print(row, file=file)


if __name__ == "__main__":
    logger.remove()
    {"beam": with_beam, "pool": with_pool}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
