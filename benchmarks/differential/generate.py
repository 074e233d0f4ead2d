"""Seeded agent runs, each written in all four formats without the help of either library."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random

WORDS = ["route", "naïve", "7", "the", "harbour", "🙂", "is", "closed", "until", "noon", '"quoted"', "two\nlines"]
PICTURE = "https://example.com/map.png"
START = 1_772_000_000


@dataclass
class Turn:
    role: str
    texts: list[str]
    picture: bool = False
    reasoning: str | None = None
    calls: list[tuple[str, dict, str]] = field(default_factory=list)  # The id, arguments and result of each.
    usage: tuple[int, int, int] = (0, 0, 0)  # Prompt, completion and cached tokens.
    ending: str = "stop"


def make_run(random: Random, exchanges: int) -> list[Turn]:
    def sentence():
        return " ".join(random.choices(WORDS, k=random.randint(3, 30)))

    def reply(calls):
        texts = [sentence()] if not calls or random.random() < 0.5 else []
        reasoning = sentence() if random.random() < 0.3 else None
        usage = random.randint(50, 900), random.randint(1, 90), random.randint(0, 40)
        return Turn("assistant", texts, reasoning=reasoning, calls=calls, usage=usage)

    run = [Turn(random.choice(["system", "system", "developer"]), [sentence()])] if random.random() < 0.7 else []
    for _ in range(exchanges):
        run.append(Turn("user", [sentence() for _ in range(random.choice([1, 1, 2]))], picture=random.random() < 0.1))
        for _ in range(random.randint(0, 2)):
            ids = [f"call_{len(run)}_{number}" for number in range(random.randint(1, 3))]
            results = [random.choice([sentence(), json.dumps([{"row": 1}, {"row": 2}])]) for _ in ids]
            run.append(reply([(id, {"q": sentence(), "n": 3}, text) for id, text in zip(ids, results, strict=True)]))
        run.append(reply([]))
    run[-1].ending = random.choice(["stop", "stop", "length", "content_filter", "error"])
    return run


def input_parts(turn: Turn) -> list[dict]:
    parts = [{"type": "input_text", "text": text} for text in turn.texts]
    return parts + [{"type": "input_image", "image_url": PICTURE, "detail": "auto"}] * turn.picture


def as_chat(run: list[Turn]) -> dict:
    messages = []
    for turn in run:
        plain = len(turn.texts) < 2 and not turn.picture
        messages.append({"role": turn.role, "content": "".join(turn.texts) or None if plain else input_parts(turn)})
        if turn.calls:
            messages[-1]["tool_calls"] = [
                {"id": id, "function": {"name": "look", "arguments": json.dumps(value)}} for id, value, _ in turn.calls
            ]
        messages += [{"role": "tool", "tool_call_id": id, "content": text} for id, _, text in turn.calls]
    return {"messages": messages}


def as_responses(run: list[Turn]) -> dict:
    items, responses = [], []
    for number, turn in enumerate(run):
        if turn.role != "assistant":
            items.append({"type": "message", "role": turn.role, "content": input_parts(turn)})
            continue
        if turn.reasoning:
            summary = [{"type": "summary_text", "text": turn.reasoning}]
            items.append({"type": "reasoning", "id": f"rs_{number}", "summary": summary})
        for text in turn.texts:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            items.append({"type": "message", "role": "assistant", "content": content})
        for id, value, _ in turn.calls:
            call = {"call_id": id, "id": f"fc_{id}", "name": "look", "arguments": json.dumps(value)}
            items.append({"type": "function_call", **call})
        items += [{"type": "function_call_output", "call_id": id, "output": text} for id, _, text in turn.calls]
        responses.append(response_of(turn, number))
    return {"items": items, "responses": responses}


def response_of(turn: Turn, number: int) -> dict:
    prompt, completion, cached = turn.usage
    outcome = {
        "stop": {"status": "completed"},
        "length": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
        "content_filter": {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
        "error": {"status": "failed", "error": {"code": "rate_limit_exceeded", "message": "Slow down."}},
    }
    usage = {
        "input_tokens": prompt,
        "output_tokens": completion,
        "total_tokens": prompt + completion,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    fixed = {"object": "response", "output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    own = {"id": f"resp_{number}", "created_at": START + 10 * number, "model": "small", "usage": usage}
    return fixed | own | outcome[turn.ending]


def moment(number: int, later: int = 0) -> str:
    return datetime.fromtimestamp(START + 10 * number + later, UTC).isoformat()


def as_atif(run: list[Turn]) -> dict:
    steps = []
    for number, turn in enumerate(run):
        parts = [{"type": "text", "text": text} for text in turn.texts]
        parts += [{"type": "image", "source": {"media_type": "image/png", "path": PICTURE}}] * turn.picture
        source = {"assistant": "agent", "developer": "system"}.get(turn.role, turn.role)
        step = {"step_id": number + 1, "source": source, "message": parts if parts[1:] else "".join(turn.texts)}
        if source == "agent":
            step |= {
                "timestamp": moment(number),
                "model_name": "small",
                "reasoning_content": turn.reasoning,
                "metrics": dict(zip(("prompt_tokens", "completion_tokens", "cached_tokens"), turn.usage, strict=True)),
                "extra": {"finish_reasons": [turn.ending]}
                | ({"error_type": "timeout"} if turn.ending == "error" else {}),
            }
        if turn.calls:
            step["tool_calls"] = [
                {"tool_call_id": id, "function_name": "look", "arguments": value} for id, value, _ in turn.calls
            ]
            step["observation"] = {"results": [{"source_call_id": id, "content": text} for id, _, text in turn.calls]}
        steps.append(step)
    agent = {"name": "scout", "version": "2"}
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": agent, "steps": steps}


def as_otel(run: list[Turn]) -> list[dict]:
    """Raw spans with cumulative input. They hold no pictures, which evaluatorq does not pass on to chat."""
    spans, history = [], []

    def add(operation, start, end, attributes, **members):
        ids = {"trace_id": "t", "span_id": f"s{len(spans):05}", "parent_span_id": "s00000" if spans else None}
        attributes["gen_ai.operation.name"] = operation
        spans.append(
            ids | {"name": operation, "started_at": start, "ended_at": end, "attributes": attributes} | members
        )

    add("invoke_agent", moment(0), moment(len(run)), {"gen_ai.agent.name": "scout", "gen_ai.agent.version": "2"})
    for number, turn in enumerate(run):
        parts = [{"type": "reasoning", "content": turn.reasoning}] if turn.reasoning else []
        parts += [{"type": "text", "content": text} for text in turn.texts]
        parts += [{"type": "tool_call", "id": id, "name": "look", "arguments": value} for id, value, _ in turn.calls]
        message = {"role": turn.role, "parts": parts}
        if turn.role == "assistant":
            counts = zip(("input_tokens", "output_tokens", "cache_read.input_tokens"), turn.usage, strict=True)
            attributes = {f"gen_ai.usage.{name}": count for name, count in counts} | {
                "gen_ai.response.model": "small",
                "gen_ai.response.finish_reasons": [turn.ending],
                "gen_ai.input.messages": list(history),
                "gen_ai.output.messages": [message],
            }
            if failed := turn.ending == "error":
                attributes["error.type"] = "timeout"
            add("chat", moment(number), moment(number, 2), attributes, status="error" if failed else "ok")
        history.append(message)
        for id, _, text in turn.calls:
            tool = {"gen_ai.tool.name": "look", "gen_ai.tool.call.id": id, "gen_ai.tool.call.result": text}
            add("execute_tool", moment(number, 3), moment(number, 4), tool)
            history.append({"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]})
    return spans


def make_sources(seed: int, exchanges: int) -> dict:
    run = make_run(Random(seed), exchanges)
    return {"chat": as_chat(run), "responses": as_responses(run), "atif": as_atif(run), "otel": as_otel(run)}
