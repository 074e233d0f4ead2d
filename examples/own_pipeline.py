"""The job with steps of your own: keep the traces in which a span failed, and count their rows by agent.

python examples/own_pipeline.py examples/spans failures
"""

import sys

import apache_beam as beam

from spanloom_beam import Config, ConvertTraces, GroupTraces, RawTrace, ReadSpans, Rows, Run, WriteRows, run_job


def has_error(trace: RawTrace) -> bool:
    return any(span.status == "error" for span in trace.otel().spans)


def graph(pipeline: beam.Pipeline, run: Run) -> None:
    config = run.config
    read = pipeline | ReadSpans(config, scratch=run.scratch)
    batches = read.parcels | GroupTraces(config) | ConvertTraces(config, keep=has_error)
    _ = (batches, read.notes) | WriteRows(run)
    _ = (
        batches
        | Rows("chat")
        | "Agent" >> beam.Map(lambda row: row["agent"] or "unknown")
        | "Count" >> beam.combiners.Count.PerElement()
        | "Print" >> beam.MapTuple(lambda agent, rows: print(f"{agent}: {rows}"))
    )


if __name__ == "__main__":
    *inputs, out = sys.argv[1:]
    manifest = run_job(Config(inputs=inputs, out=out), graph=graph)
    print(manifest and manifest["counts"])
