"""What each captured trace should convert to: the wire, less what its recipe says the producer does not record."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.lab.apis.parts import text_of
from benchmarks.lab.catalogue import Recipe

ID_PREFIXES = {"chat": "call_", "responses": "call_", "anthropic": "toolu_", "bedrock": "tooluse_"}


def write_expected(recipe: Recipe, api: str, folder: Path) -> list[str]:
    """Write expected.jsonl beside wire.json. Returns the scenarios that did not run to their end in one trace."""
    runs = {run["scenario"]: run for run in json.loads((folder / "wire.json").read_bytes())}
    lines, broken = [], []
    for scenario in (run["scenario"] for run in recipe.runs if run["api"] == api):
        run = runs.get(scenario, {"exchanges": [], "traces": []})
        main = [exchange for exchange in run["exchanges"] if exchange["agent"] == "main"]
        if not main or main[-1]["reply"]["calls"] or len(run["traces"]) != 1:
            broken.append(scenario)
            continue
        line = {"trace_id": run["traces"][0], "why": f"{folder.name}, {recipe.versions()}, {scenario}"}
        line |= _from_wire(main, api) | _other_rows(run["exchanges"])
        for gap in recipe.gaps_in(api, scenario):
            line = _allowing(gap, line)
        lines.append(json.dumps(line, ensure_ascii=False) + "\n")
    (folder / "expected.jsonl").write_text("".join(lines), encoding="utf-8")
    return broken


def _from_wire(exchanges: list[dict], api: str) -> dict:
    replies = [exchange["reply"] for exchange in exchanges]
    return {
        "messages": list(_messages(exchanges, api)),
        "tools": exchanges[0]["request"]["tools"],
        "tool_schemas": True,
        "prompt_tokens": sum(reply["prompt_tokens"] for reply in replies),
        "completion_tokens": sum(reply["completion_tokens"] for reply in replies),
        "status": "incomplete" if replies[-1]["cut"] else "ok",
    }


def _messages(exchanges: list[dict], api: str) -> Iterator[dict]:
    """The first request, then each reply as it was sent, followed by the results that the next request added."""
    yield from exchanges[0]["request"]["messages"]
    answered = 0
    for exchange in exchanges:
        results = [message for message in exchange["request"]["messages"] if message["role"] == "tool"]
        yield from results[answered:]
        answered = len(results)
        calls = [
            {
                "id": ID_PREFIXES[api] + call["id"] if api in ID_PREFIXES else "*",
                "name": call["name"],
                "arguments": json.dumps(call["arguments"], ensure_ascii=False),
            }
            for call in exchange["reply"]["calls"]
        ]
        yield {"role": "assistant", "content": exchange["reply"]["text"] or None} | (
            {"tool_calls": calls} if calls else {}
        )


def _other_rows(exchanges: list[dict]) -> dict:
    inner = [exchange["request"] for exchange in exchanges if exchange["agent"] == "archivist"]
    return {"other_rows": 1, "elsewhere": [inner[0]["messages"][-1]["content"]]} if inner else {}


def _allowing(gap: dict, line: dict) -> dict:
    for message in line.get("messages", ()):
        if gap.get("calls_only") and "tool_calls" in message:
            message["content"] = None
        if message["role"] == "tool" and "unwrap" in gap:
            message["content"] = _unwrapped(message["content"], gap["unwrap"])
        if message["role"] == "tool" and gap.get("unquote") and message["content"].startswith('"'):
            message["content"] = json.loads(message["content"])
        for call in message.get("tool_calls", ()) if gap.get("any_ids") else ():
            call["id"] = "*"
    if gap.get("no_prompt"):
        line["messages"] = line["messages"][1:]
    omitted = gap.get("omit", ())
    kept = {key: value for key, value in line.items() if key not in omitted}
    # A line with no status asks for "ok", and one with a null status for any.
    return kept | ({"status": None} if "status" in omitted else {}) | gap.get("expect", {})


def _unwrapped(text: str, keys: list[str]) -> str:
    envelope = json.loads(text) if text.startswith("{") else {}
    value = next((envelope[key] for key in keys if key in envelope), text)
    if isinstance(value, list):
        return text_of(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
