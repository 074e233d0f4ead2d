"""Time the conversion of each real producer's captured traces to chat, on one core, slowest for its size first."""

import json
import time
from pathlib import Path

from spanloom import Options, convert_trace
from tests.producers import scoring

REPEATS = 10


def main() -> None:
    options, rows = Options(), []
    for archive in sorted(Path(scoring.__file__).parent.glob("*.tar.xz")):
        for name, files in scoring.read_archive(archive).items():
            if name.startswith("encoding-"):  # Other captures' spans, as a collector's binary files.
                continue
            traces = [
                [json.dumps(span).encode() for span in spans] for spans in scoring.capture_of(files).traces.values()
            ]
            runs = []
            for _ in range(REPEATS):
                began = time.process_time()
                for records in traces:
                    convert_trace(records, options)
                runs.append(time.process_time() - began)
            size = sum(len(record) for records in traces for record in records)
            rows.append((size / 1e6 / min(runs), min(runs) / len(traces) * 1e6, name))
    for rate, each, name in sorted(rows):
        print(f"{rate:6.1f} MB/s {each:7,.0f} µs a trace  {name}")


if __name__ == "__main__":
    main()
