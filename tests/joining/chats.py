"""Conversations that are recorded a trace at a time, and the rows that they give without Beam."""

import json
from collections import Counter
from datetime import timedelta

from spanloom import Options
from spanloom.abreast import alone
from spanloom.convert import convert_in_stages
from spanloom.joining.stages import run_in_memory
from tests.job.dumps import START

SYSTEM = {"role": "system", "content": "You are the support bot."}


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


def asks(call_id, arguments='{"order": 7}'):
    call = {"id": call_id, "type": "function", "function": {"name": "get_order", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def result(call_id, text="found"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def trace(name, minute, *calls, session=None, previous=None, score=None, ids=None, prompt=SYSTEM, **attributes):
    """Each call is its input messages and then its reply. The last call's response id is `resp_<name>`."""
    start = START + timedelta(minutes=minute)
    about = {"gen_ai.agent.name": "support", "session.id": session, "user.id": attributes.pop("user_id", None)}
    root = {"trace_id": name, "span_id": "root", "type": "span.agent", "started_at": start.isoformat()}
    spans = [root | {"attributes": about}]
    ids = ids or [f"resp_{name}" + "_" * later for later in reversed(range(len(calls)))]
    for number, (*history, reply) in enumerate(calls):
        began = start + timedelta(seconds=2 * number)
        own = {
            "gen_ai.input.messages": [prompt, *history],
            "gen_ai.output.messages": [reply],
            "gen_ai.request.model": "m",
            "gen_ai.response.id": ids[number],
            "gen_ai.request.previous_response.id": previous and (ids[number - 1] if number else f"resp_{previous}"),
            "gen_ai.usage.input_tokens": 10,
        }
        times = {"started_at": began.isoformat(), "ended_at": (began + timedelta(seconds=1)).isoformat()}
        call = {"span_id": f"c{number}", "parent_span_id": "root", "type": "span.chat_completion", **times}
        spans.append(root | call | {"attributes": own | attributes})
    if score is not None:
        verdict = {"gen_ai.evaluation.name": "good", "gen_ai.evaluation.score.value": score}
        spans.append(
            root | {"span_id": "judge", "parent_span_id": "root", "type": "span.evaluator", "attributes": verdict}
        )
    return [span | {"attributes": {k: v for k, v in span["attributes"].items() if v is not None}} for span in spans]


def exchange(name, turn):
    return [user(f"What about order {name}{turn}?"), bot(f"{name}{turn}")]


def chat(name, turns, *, minute=0, chained=False, window=99, scores=None, opening=(), **options):
    """One trace for each turn. The answers are `<name>0`, `<name>1` and so on, as the traces' ids are."""
    traces, history = [], []
    for turn in range(turns):
        new = list(opening) if opening and not turn else exchange(name, turn)
        more = {"previous": f"{name}{turn - 1}"} if chained and turn else {}
        said = new if chained else history[-2 * window :] + new
        traces.append(trace(f"{name}{turn}", minute + turn, said, score=scores and scores[turn], **more, **options))
        history += new
    return traces


def week():
    """Every way to continue a conversation, with bad turns, a stock opening and a stock question."""
    ways = [{}, {"chained": True}, {"window": 1}, {"opening": [user("hi"), bot("Hello!")]}]
    traces = [trace(f"faq{n}", n, [user("Do you ship to Norway?"), bot("Yes.")], score=1) for n in range(5)]
    for n in range(40):
        traces += chat(f"c{n}-", 3, minute=5 * n, scores=[1, int(n % 3 > 0), 1], **ways[n % 4])
    return traces


def run(traces, **options):
    """The rows of each folder."""
    options = Options(**{"to": ["openai-sft", "trl"]} | options)
    converted = [alone(convert_in_stages(spans, options, None, (), (), among_others=True)) for spans in traces]
    assert [each.rejection for each in converted if each.rejection] == []
    found = [each.lines() for each in converted]
    for outcome in run_in_memory([post for each in converted for post in each.posts], options):
        found.append(outcome.written.by_folder(outcome.format, outcome.split))
    folders = {}
    for folder, lines in (entry for each in found for entry in each.items()):
        folders.setdefault(folder, []).extend(lines)
    return {folder: [json.loads(line) for line in sorted(lines)] for folder, lines in folders.items()}


def answers(rows):
    """Each row's answers, in brackets where they are only context."""
    return sorted(
        " ".join(
            message["content"] if message.get("weight", 1) else f"({message['content']})"
            for message in row["messages"]
            if message["role"] == "assistant" and message.get("content")
        )
        for row in rows
    )


def taught(rows):
    said = (message for row in rows for message in row["messages"] if message["role"] == "assistant")
    return Counter(message["content"] for message in said if message.get("content") and message.get("weight", 1))


def reasons(folders, name="trl"):
    return {row["trace_id"]: row["reason"] for row in folders.get("excluded", ()) if row["format"] == name}


def splits(folders, name="trl"):
    """The split of each trace that is in a row."""
    held = ((folder.partition("/")[2], rows) for folder, rows in folders.items() if folder.startswith(f"{name}/"))
    return {each: split for split, rows in held for row in rows for each in row.get("trace_ids", [row["trace_id"]])}
