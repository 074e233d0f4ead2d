"""Convert traces of awkward shapes at full size and at a tenth. Linear work gives a ratio near 10.

    python benchmarks/scaling.py [SHAPE...]

Exits 1 if any ratio is above 20. The OTel line is left out: it repeats the history in each call's span.
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from spanloom import Options, convert_trace

Json = dict[str, Any]
Shape = Callable[[int], list[Json]]

SHAPES: dict[str, tuple[Shape, int]] = {}
"""Each shape's builder and full size."""


def shape(size: int) -> Callable[[Shape], Shape]:
    def register(build: Shape) -> Shape:
        SHAPES[build.__name__] = build, size
        return build

    return register


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def answer(text: str) -> Json:
    return {"role": "assistant", "content": text}


def asks(*calls: tuple[str, int]) -> Json:
    made = [{"id": name, "function": {"name": "look", "arguments": f'{{"n": {n}}}'}} for name, n in calls]
    return {"role": "assistant", "tool_calls": made}


def result(call_id: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": "found"}


def span(name: str, operation: str, at: int | None, *, parent: str | None = None, **attributes: Any) -> Json:
    times = {} if at is None else {"started_at": 1_800_000_000 + 2 * at, "ended_at": 1_800_000_001 + 2 * at}
    attributes = {f"gen_ai.{key.replace('_', '.')}": value for key, value in attributes.items() if value is not None}
    ids = {"trace_id": "t", "span_id": name, "parent_span_id": parent}
    return ids | times | {"attributes": attributes | {"gen_ai.operation.name": operation}}


def call(n: int, asked: Any, reply: Json | None, *, at: int | None, parent: str | None = None) -> Json:
    return span(f"c{n}", "chat", at, parent=parent, input_messages=asked, output_messages=reply and [reply])


def history(name: str, size: int) -> list[Json]:
    return [(answer if n % 2 else user)(f"{name} {n}") for n in range(size | 1)]


@shape(20_000)
def flat_spans(size: int) -> list[Json]:
    return [call(n, [user(f"q{n}")], answer(f"a{n}"), at=n) for n in range(size)]


@shape(20_000)
def nested_copies(size: int) -> list[Json]:
    return [call(n, [user("q")], answer("a"), at=0, parent=f"c{n - 1}") for n in range(size)]


@shape(20_000)
def nested_calls(size: int) -> list[Json]:
    return [call(n, [user(f"q{n}")], answer(f"a{n}"), at=n, parent=f"c{n - 1}") for n in range(size)]


@shape(10_000)
def nested_subagents(size: int) -> list[Json]:
    agents = [span(f"a{n}", "invoke_agent", n, parent=f"a{n - 1}") for n in range(size)]
    return agents + [call(n, [user(f"q{n}")], answer(f"a{n}"), at=n, parent=f"a{n}") for n in range(size)]


@shape(5_000)
def summaries_over_calls(size: int) -> list[Json]:
    said = {"input_messages": [user("q")], "output_messages": [answer("a")]}
    wrappers = [span(f"w{n}", "chain" if n % 2 else "chat", 0, parent=f"w{n - 1}", **said) for n in range(size)]
    return wrappers + [call(n, [user("q")], answer("a"), at=n, parent=f"w{size - 1}") for n in range(size)]


@shape(20_000)
def one_long_cycle(size: int) -> list[Json]:
    loop = [span(f"w{n}", "chain", n, parent=f"w{(n + 1) % size}") for n in range(size)]
    return [*loop, call(0, [user("q")], answer("a"), at=0, parent="w0")]


@shape(5_000)
def copies_of_one_span(size: int) -> list[Json]:
    return [span("c", "chat", 0, input_messages=[user("q")], **{f"note{n}": n}) for n in range(size)]


def _tool_round(ids: list[str], *, span_ids: bool = True, timed: bool = True) -> list[Json]:
    turn = asks(*((name, n) for n, name in enumerate(ids)))
    known = [{"tool_call_arguments": {"n": n}, "tool_call_id": ids[n] if span_ids else None} for n in range(len(ids))]
    times = (0, 1, 2) if timed else (None,) * 3
    tools = [span(f"t{n}", "execute_tool", times[1], tool_name="look", **each) for n, each in enumerate(known)]
    # The edited question takes the trace off the path for histories that only grow.
    after = call(1, [user("Q"), turn, *map(result, ids)], answer("done"), at=times[2])
    return [call(0, [user("q")], turn, at=times[0]), *tools, after]


@shape(5_000)
def parallel_tool_calls(size: int) -> list[Json]:
    return _tool_round([f"k{n}" for n in range(size)])


@shape(5_000)
def parallel_tool_calls_with_one_id(size: int) -> list[Json]:
    return _tool_round(["k"] * size, timed=False)


@shape(5_000)
def parallel_tool_spans_without_ids(size: int) -> list[Json]:
    return _tool_round([f"k{n}" for n in range(size)], span_ids=False)


@shape(5_000)
def parallel_subagents(size: int) -> list[Json]:
    agents = [span(f"a{n}", "invoke_agent", 1, parent=f"t{n}" if n % 2 else None) for n in range(size)]
    inner = [call(n + 2, [user(f"q{n}")], answer("a"), at=1, parent=f"a{n}") for n in range(size)]
    return parallel_tool_calls(size) + agents + inner


@shape(5_000)
def parallel_model_calls(size: int) -> list[Json]:
    return [call(n, [user(f"q{n}")], answer("OK"), at=0) for n in range(size)]


@shape(5_000)
def parallel_samples(size: int) -> list[Json]:
    asked = [user("q"), answer("a"), user("more")]
    return [call(size, asked[:1], asked[1], at=0), *(call(n, asked, answer(f"a{n}"), at=1) for n in range(size))]


@shape(2_000)
def branches_from_a_wide_turn(size: int) -> list[Json]:
    turn = asks(*((f"k{n}", n) for n in range(size)))
    return [call(size, [user("q")], turn, at=0), *(call(n, [result(f"k{n}")], answer("a"), at=1) for n in range(size))]


@shape(2_000)
def branches_from_a_long_history(size: int) -> list[Json]:
    branches = [call(n, [answer("end"), user(f"q{n}")], answer(f"a{n}"), at=1) for n in range(size)]
    return [call(size, history("A", size), answer("end"), at=0), *branches]


@shape(5_000)
def unrelated_histories(size: int) -> list[Json]:
    return [call(n, history(name, size), answer(name), at=n) for n, name in enumerate("AB")]


@shape(5_000)
def histories_of_one_reply(size: int) -> list[Json]:
    said = [[answer("OK") if n % 2 else user(f"{name} {n}") for n in range(size | 1)] for name in "AB"]
    return [call(n, asked, answer("OK"), at=n) for n, asked in enumerate(said)]


@shape(5_000)
def untimed_window(size: int) -> list[Json]:
    said = history("A", 2 * size + 2)
    return [call(n, said[max(2 * n - 4, 0) : 2 * n + 1], said[2 * n + 1], at=None) for n in range(size)]


@shape(5_000)
def blank_calls(size: int) -> list[Json]:
    blanks = [call(n, None, None, at=n) for n in range(size)]
    return [*blanks, call(size, history("A", 2 * size), answer("end"), at=size)]


@shape(5_000)
def failed_calls(size: int) -> list[Json]:
    failures = [call(n, [user("q")] if n % 2 else None, None, at=n) | {"status": "error"} for n in range(size)]
    return [*failures, call(size, [user("q")], answer("a"), at=size)]


@shape(5_000)
def cut_calls(size: int) -> list[Json]:
    cut = json.dumps(history("A", 4))[:100]
    return [call(n, cut, answer(f"a{n % 7}"), at=n) for n in range(size)]


@shape(2_000)
def cut_calls_then_the_whole(size: int) -> list[Json]:
    said = history("A", 2 * size)
    cut = [call(n, json.dumps(said[:3])[:60], said[2 * n + 1], at=n) for n in range(size)]
    return [*cut, call(size, said, answer("end"), at=size)]


@shape(5_000)
def wrapped_tool_arguments(size: int) -> list[Json]:
    turn = asks(*((f"k{n}", n) for n in range(size)))
    tools = [
        span(f"t{n}", "execute_tool", 1, tool_name="run", tool_call_arguments=f"n={n // 2}") for n in range(2 * size)
    ]
    return [call(0, [user("q")], turn, at=0), *tools, call(1, [user("q"), turn], answer("done"), at=2)]


@shape(5_000)
def results_without_ids(size: int) -> list[Json]:
    turn = asks(*((f"k{n}", n) for n in range(size)))
    return [call(0, [user("q")], answer(""), at=0), call(1, [user("q"), turn, *[result("")] * size], answer("a"), at=1)]


@shape(5_000)
def loop_with_one_input(size: int) -> list[Json]:
    tools = [span(f"t{n}", "execute_tool", 2 * n + 1, tool_name="look", tool_call_result="found") for n in range(size)]
    return tools + [call(n, [user("q")], asks((f"k{n}", n)), at=2 * n) for n in range(size)]


@shape(5_000)
def drafts(size: int) -> list[Json]:
    return [call(n, [user("q")], answer(f"Draft {n}."), at=n) for n in range(size)]


@shape(5_000)
def blank_copies(size: int) -> list[Json]:
    return [*flat_spans(size), *(call(size + n, None, None, at=n) for n in range(size))]


def convert(spans: list[Json]) -> None:
    convert_trace(spans, Options(to=["atif", "chat", "responses"], limits={"trace_mb": 1e6}), trace_id="t").rows()


def seconds(spans: list[Json]) -> float:
    gc.collect()
    start = time.process_time()
    convert(spans)
    return time.process_time() - start


def main() -> int:
    gc.disable()  # A full collection visits everything alive, which would be timed as if it were the work.
    worst = 0.0
    for name in sys.argv[1:] or SHAPES:
        build, size = SHAPES[name]
        tenth, full = min(seconds(build(size // 10)) for _ in range(3)), seconds(build(size))
        worst = max(worst, full / tenth)
        print(f"{name:34}{size:8,}{full:8.2f} s{full / tenth:8.1f}x", flush=True)
    return int(worst > 20)


if __name__ == "__main__":
    sys.exit(main())
