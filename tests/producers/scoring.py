"""Compare what a capture converts to with the conversation that went over the wire.

A capture is a folder with `spans/` and `expected.jsonl`. `tests/producers/README.md` describes an expected line.
"""

import json
import tarfile
from pathlib import Path
from typing import NamedTuple

from spanloom import Options, convert_trace
from spanloom.spans.layouts import trace_id_of, unwrap
from tests.cases.checking import differences

OPTIONS = Options(to=["chat", "openai-sft"])


class Capture(NamedTuple):
    traces: dict[str, list[dict]]
    expected: list[dict]


class Verdict(NamedTuple):
    faults: list[str]
    is_ok: bool
    """The main row's status is `ok`."""
    is_trained_on: bool


def capture_of(files):
    """`files` gives the bytes of each file by its path within the capture."""
    traces = {}
    for name, data in files.items():
        for line in data.splitlines() if name.startswith("spans/") else ():
            for record in unwrap(json.loads(line)):
                if isinstance(record, dict):
                    traces.setdefault(trace_id_of(record), []).append(record)
    return Capture(traces, [json.loads(line) for line in files["expected.jsonl"].splitlines()])


def read_archive(path):
    """The files of each capture in an archive, by the capture's name."""
    captures = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile():
                name, _, inner = member.name.partition("/")
                captures.setdefault(name, {})[inner] = archive.extractfile(member).read()
    return captures


def faults_of_folder(folder: Path):
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.jsonl")}
    return faults_of(capture_of(files))


def faults_of(capture):
    faults = []
    for expected in capture.expected:
        verdict = judge(capture.traces.get(expected["trace_id"], []), expected)
        faults += [f"{expected.get('why', '')}: {fault}" for fault in verdict.faults]
    for trace_id in capture.traces.keys() - {None, *(expected["trace_id"] for expected in capture.expected)}:
        if convert_trace(capture.traces[trace_id], OPTIONS).conversations:
            faults.append(f"{trace_id}: it calls no model, and has a row")
    return faults


def judge(records, expected, *, null_is_unknown=False):
    result = convert_trace(records, OPTIONS, trace_id=expected["trace_id"])
    if result.rejection:
        if result.rejection.__cause__:
            raise result.rejection.__cause__
        allowed = expected.get("rejected") or expected.get("may_flag")
        return Verdict([] if allowed else [f"rejected: {result.rejection}"], False, False)
    rows, fit = result.rows("chat"), {row["id"] for row in result.rows("openai-sft-index")}
    is_ok = rows[0]["status"] == "ok"
    if expected.get("may_flag") and not is_ok and not fit:
        return Verdict([], False, False)
    if null_is_unknown:
        expected = expected | {name: None for name, count in rows[0]["usage"].items() if count is None}
    return Verdict(list(row_faults(rows, expected, is_fit=rows[0]["id"] in fit)), is_ok, bool(fit))


def row_faults(rows, expected, *, is_fit):
    main = rows[0]
    if expected.get("rejected"):
        yield "it should have been rejected"
    for got, wanted in differences(rows, _with_ids_of(main, expected)):
        keys = [key for key in wanted if got[key] != wanted[key]] if isinstance(wanted, dict) else []
        yield f"{[got[key] for key in keys]}, not {[wanted[key] for key in keys]}" if keys else f"{got} other rows"
    if expected.get("tool_schemas") and not all(tool["function"].get("parameters") for tool in main["tools"]):
        yield "a tool has no schema"
    if expected.get("lossy") and not main["losses"]:
        yield "no loss is listed"
    if _should_be_fit(expected) and not is_fit:
        yield f"it is kept out of the training set, with {main['losses']}"
    for text in expected.get("elsewhere", ()):
        holders = [row["kind"] for row in rows if text in [message["content"] for message in row["messages"]]]
        if holders not in (["side"], ["subagent"]):
            yield f"{text!r} is in {holders}"


def _with_ids_of(row, expected):
    """Where the wire has no call ids, `*` stands for the row's own. Results then answer the calls in their order."""
    if "messages" not in expected:
        return expected
    own = iter([call["id"] for message in row["messages"] for call in message.get("tool_calls", ())])
    messages, waiting, known = [], [], set()
    for message in expected["messages"]:
        if calls := message.get("tool_calls"):
            known = {call["id"] for call in calls} - {"*"}
            ids = [next(own, None) for _ in calls]
            waiting = [id_ for id_, call in zip(ids, calls, strict=True) if call["id"] == "*"]
            renamed = [call | {"id": id_} if call["id"] == "*" else call for id_, call in zip(ids, calls, strict=True)]
            message = message | {"tool_calls": renamed}
        elif message["role"] == "tool" and waiting and message.get("tool_call_id") not in known:
            message = message | {"tool_call_id": waiting.pop(0)}
        messages.append(message)
    return expected | {"messages": messages}


def _should_be_fit(expected):
    """A whole conversation of text that ends in an answer."""
    messages = expected.get("messages")
    if not messages or expected.get("status", "ok") != "ok" or expected.get("lossy"):
        return False
    calls = sum(len(message.get("tool_calls", ())) for message in messages)
    return (
        not any(isinstance(message.get("content"), list) for message in messages)
        and calls == sum(message["role"] == "tool" for message in messages)
        and messages[0]["role"] != "assistant" == messages[-1]["role"]
        and bool(messages[-1].get("content"))
    )
