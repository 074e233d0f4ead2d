"""Time joining, removing duplicates and splitting against plain conversion, on shapes that could make them slow.

    python -m benchmarks.joining [--share 0.05] [--only support chain ...]

Each shape is converted at a fifth of its size and at full size, by the command on one worker: once with
`--sessions keep --dedup off`, and once with the defaults and a split. The figures are the process's CPU time and peak
resident memory, as the kernel reports them. Linear time shows as a growth of at most 5.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

Json = dict[str, Any]
_TOOLS = json.dumps([{"type": "function", "name": "get_order", "parameters": {"type": "object"}}])
_PLAIN = ("--sessions", "keep", "--dedup", "off")
_JOINED = ("--split", "validation=0.1")


def _say(role: str, content: str) -> Json:
    return {"role": role, "content": content}


def _trace(name: str, second: int, history: list[Json], answer: str, about: Json) -> Iterator[Json]:
    """A root span and one model call. `about` holds more attributes of the call."""
    times = {"started_at": 1_796_000_000 + second, "ended_at": 1_796_000_001 + second}
    root = {"trace_id": name, "span_id": "root", "type": "span.agent", **times}
    yield root | {"attributes": {"gen_ai.agent.name": "support"}}
    attributes = {
        "gen_ai.request.model": "m",
        "gen_ai.response.id": f"resp_{name}",
        "gen_ai.tool.definitions": _TOOLS,
        "gen_ai.input.messages": json.dumps([_say("system", "You are the support bot."), *history]),
        "gen_ai.output.messages": json.dumps([_say("assistant", answer)]),
        "gen_ai.usage.input_tokens": 40,
    }
    call = {"span_id": "call", "parent_span_id": "root", "type": "span.chat_completion"}
    yield root | call | {"attributes": attributes | about}


def _conversation(
    name: str, second: int, turns: int, *, chained: bool = False, window: int = 0, greets: bool = False
) -> Iterator[Json]:
    history: list[Json] = []
    for turn in range(turns):
        question, answer = f"What about order {name}-{turn}?", f"Order {name}-{turn} is on its way."
        if greets and not turn:
            question, answer = "hi", "Hello! How can I help?"
        about = {} if chained or greets else {"session.id": name}
        if chained and turn:
            about, history = {"gen_ai.request.previous_response.id": f"resp_{name}-{turn - 1}"}, []
        history = [*history[-2 * window :], _say("user", question)]
        yield from _trace(f"{name}-{turn}", second + 60 * turn, history, answer, about)
        history.append(_say("assistant", answer))


def support(count: int) -> Iterator[Json]:
    """Conversations of one to four traces. A quarter keep their history on the server."""
    dice = random.Random(1)
    for number in range(count):
        yield from _conversation(f"c{number}", 5 * number, dice.randint(1, 4), chained=dice.random() < 0.25)


def greetings(count: int) -> Iterator[Json]:
    """Strangers with no session id, who all open with the same exchange."""
    for number in range(count):
        yield from _conversation(f"c{number}", 5 * number, 2, greets=True)


def identical(count: int) -> Iterator[Json]:
    for number in range(count):
        yield from _trace(f"t{number}", number, [_say("user", "Do you ship to Norway?")], "Yes, in five days.", {})


SHAPES: dict[str, tuple[Callable[[int], Iterator[Json]], int]] = {
    "support": (support, 100_000),
    "greetings": (greetings, 50_000),
    "identical": (identical, 100_000),
    "chain": (lambda count: _conversation("c", 0, count, chained=True), 5_000),
    "window": (lambda count: _conversation("c", 0, count, window=10), 5_000),
    "replay": (
        lambda count: _conversation("c", 0, count),
        1_000,
    ),  # Its input grows with the square of its size.
}


def _cost(dump: Path, out: Path, options: tuple[str, ...]) -> tuple[float, float, int]:
    """CPU seconds, megabytes, and the rows written."""
    command = [sys.executable, "-m", "spanloom_beam", "convert", dump, "--out", out, "--workers", "1"]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*command, "--to", "openai-sft,trl", *options], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{process.args} failed")
    rows = json.loads((out / "manifest.json").read_bytes())["rows"]["openai-sft"]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES), help="the shapes to run")
    parser.add_argument("--share", type=float, default=1, help="scale every input")
    options = parser.parse_args()
    print("| Shape | Size | Rows | Plain | Joined and split | Ratio |\n|---|---|---|---|---|---|")
    for name in options.only:
        make, full = SHAPES[name]
        for size in (int(full * options.share / 5), int(full * options.share)):
            with TemporaryDirectory() as folder:
                dump = Path(folder, "spans.jsonl")
                with dump.open("w") as file:
                    file.writelines(json.dumps(span) + "\n" for span in make(size))
                plain, joined = _cost(dump, Path(folder, "a"), _PLAIN), _cost(dump, Path(folder, "b"), _JOINED)
            costs = " | ".join(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes, _ in (plain, joined))
            print(f"| {name} | {size:,} | {joined[2]:,} | {costs} | {joined[0] / plain[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
