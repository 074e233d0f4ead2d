"""Small dumps to run the job on, and its output read back."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from spanloom_beam import Config, run_job
from spanloom_beam.storage import compression

START = datetime(2026, 12, 1, 12, tzinfo=UTC)


def call(trace_id, number, history, answer, *, start=START, **attributes):
    began = start + timedelta(seconds=2 * number)
    return {
        "trace_id": trace_id,
        "span_id": f"c{number}",
        "parent_span_id": "root",
        "type": "span.chat_completion",
        "started_at": began.isoformat(),
        "ended_at": (began + timedelta(seconds=1)).isoformat(),
        "attributes": {
            "gen_ai.input.messages": history,
            "gen_ai.output.messages": [{"role": "assistant", "content": answer}],
            "gen_ai.request.model": "small-1",
            "gen_ai.usage.input_tokens": 10,
            **attributes,
        },
    }


def trace(trace_id, *, turns=2, start=START, agent="clerk", **attributes):
    """A root span and one call per turn."""
    root = {"trace_id": trace_id, "span_id": "root", "type": "span.agent", "started_at": start.isoformat()}
    spans, history = [root | {"attributes": {"gen_ai.agent.name": agent, "app": {"user": 7}}}], []
    for turn in range(1, turns + 1):
        history = [*history, {"role": "user", "content": f"{trace_id} asks {turn} é"}]
        spans.append(call(trace_id, turn, history, f"{trace_id} hears {turn}", start=start, **attributes))
        history = [*history, {"role": "assistant", "content": f"{trace_id} hears {turn}"}]
    return spans


def said(trace_id, turns=2):
    """The texts of the conversation that `trace` records."""
    return [text for turn in range(1, turns + 1) for text in (f"{trace_id} asks {turn} é", f"{trace_id} hears {turn}")]


def traces(count, **options):
    return [span for number in range(count) for span in trace(f"t{number:04}", **options)]


def jsonl(spans):
    return b"".join(json.dumps(span, ensure_ascii=False).encode() + b"\n" for span in spans)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else jsonl(data))
    return path


def convert(source, out, **options):
    inputs = source if isinstance(source, list) else [source]
    return run_job(Config.model_validate({"inputs": list(map(str, inputs)), "out": str(out), "workers": 1, **options}))


def lines(out, folder="chat"):
    """The sorted lines of the shards that the manifest lists."""
    found = []
    for entry in json.loads((out / "manifest.json").read_bytes())["files"]:
        if entry["path"].startswith(f"{folder}/"):
            with (out / entry["path"]).open("rb") as file:
                found += compression.inflating(file) or file
    return sorted(found)


def rows(out, folder="chat"):
    return [json.loads(line) for line in lines(out, folder)]


def conversations(out):
    return {row["trace_id"]: [message["content"] for message in row["messages"]] for row in rows(out)}


def gates(manifest):
    return [failure["gate"] for failure in manifest["failed_gates"]]


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def listed(manifest):
    return sorted([entry["path"] for entry in manifest["files"]] + ["manifest.json"])


def command(*arguments):
    return [sys.executable, "-m", "spanloom_beam", *map(str, arguments)]


def spanloom(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, check=False, **options)
