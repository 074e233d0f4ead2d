"""The numbers that tags are decided from. Their names and edge cases are evaluatorq's."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import AtifObservationResult, AtifStep, AtifToolCall, AtifTrajectory
from spanloom.formats.content import plain_text
from spanloom.formats.outcome import has_failed, was_retried
from spanloom.losses import Losses
from spanloom.signals.turns import UserTurn, first_results, user_turns

MEASURE_NAMES = (
    "max_autonomous_steps",
    "max_autonomous_duration_ms",
    "subagent_step_share",
    "terminal_answer_present",
    "tool_call_count",
    "tool_error_count",
    "tool_error_rate",
    "tool_retry_count",
    "duplicate_tool_call_count",
    "distinct_tool_arg_ratio",
    "consecutive_same_tool_max",
    "identical_tool_call_run_count",
    "tool_oscillation_count",
    "tool_loop_count",
    "empty_tool_result_count",
    "max_tool_result_bytes",
    "total_tool_result_bytes",
)
RATIO_DIGITS = 4


@dataclass(frozen=True, slots=True)
class Unknown:
    """What a measure or tag is when the run lacks the evidence for it."""

    why: str


Measures = dict[str, float | Unknown]

_NO_USER = Unknown("the run has no user turn")
_NO_TIMES = Unknown("no user turn has a timestamp")
_NO_AGENT = Unknown("the run has no agent step")
_NO_CALLS = Unknown("the run has no tool call")
_NO_RESULTS = Unknown("no tool call has a result")
_NO_STATUS = Unknown("no tool result has a status")
_NO_STATUS_BEFORE_REPEAT = Unknown("a tool was called again, and whether the call before failed is not recorded")
_UNTYPED_CALLS = Unknown("the run has custom, MCP or built-in tool calls, which ATIF does not hold as calls")

_EMPTY = re.compile(r'\s*+(?:""|null|\[\s*+\]|\{\s*+\})?\s*+')
_NO_ARGUMENTS = re.compile(r"\s*+(?:\{\s*+\})?\s*+")
_REPEATS_IN_LOOP = 3  # a a a
_ALTERNATIONS_IN_LOOP = 4  # a b a b
_LAST_SECOND = 253_402_300_800  # Year 10000. A larger time is in some other unit, or is not a time.


class _Call(NamedTuple):
    tool: str
    identity: tuple[str, bytes | str]
    result: AtifObservationResult | None
    failed: bool | None


def measure(trajectory: AtifTrajectory) -> Measures:
    """Every measure of a run, in time linear in its size."""
    turns = user_turns(trajectory)
    own = [step for turn in turns for step in turn.steps]
    agents = [own, *(steps for turn in turns for steps in turn.subagents)]
    if any(_has_untyped_calls(step.extra) for steps in agents for step in steps if step.extra):
        return dict.fromkeys(MEASURE_NAMES, _UNTYPED_CALLS)

    calls = [_calls(steps) for steps in agents]
    every_call = [call for made in calls for call in made]
    prompted = turns[1:]  # The first holds what came before any user message.
    sizes = [_size(turn.steps) + sum(map(_size, turn.subagents)) for turn in turns]
    total = sum(sizes)
    return {
        "max_autonomous_steps": max(sizes[1:], default=_NO_USER),
        "max_autonomous_duration_ms": _longest_time(prompted) if prompted else _NO_USER,
        "subagent_step_share": _ratio(total - _size(own), total, _NO_AGENT),
        "terminal_answer_present": _is_answer(trajectory, own[-1]) if own else _NO_AGENT,
        "tool_call_count": len(every_call),
        **_errors(every_call),
        "tool_retry_count": _retries(calls),
        **_repetition(calls),
        **_output(every_call),
    }


def _ratio(part: int, whole: int, otherwise: Unknown) -> float | Unknown:
    return round(part / whole, RATIO_DIGITS) if whole else otherwise


def _has_untyped_calls(extra: jsonio.Json) -> bool:
    items = extra.get(slots.OUTPUT_ITEMS)
    return bool(extra.get(slots.RESULT_ITEMS)) or (
        isinstance(items, list)
        and any(isinstance(item, dict) and str(item.get("type")).endswith("_call") for item in items)
    )


def _size(steps: list[AtifStep]) -> int:
    """Model turns plus tool calls. A step with `llm_call_count` 0 made no model call, so is not a turn."""
    return sum((step.llm_call_count != 0) + len(step.tool_calls or ()) for step in steps)


def _is_answer(trajectory: AtifTrajectory, step: AtifStep) -> bool:
    if step.tool_calls or (step.extra and has_failed(step.extra) and was_retried(trajectory.steps, step)):
        return False
    return bool(plain_text(step.message, Losses()).strip())


def _longest_time(turns: list[UserTurn]) -> float | Unknown:
    """Milliseconds from a user's turn to the last thing that the agent is known to have done about it."""
    longest = None
    for turn in turns:
        if turn.opening and turn.opening.timestamp:
            start = _seconds(turn.opening.timestamp)
            end = max((time for step in turn.steps for time in _times(step)), default=start)
            longest = max(longest or 0, (end - start) * 1000)
    return _NO_TIMES if longest is None else round(longest)


def _seconds(timestamp: str) -> float:
    time = datetime.fromisoformat(timestamp)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _times(step: AtifStep) -> list[float]:
    times = [_seconds(step.timestamp)] if step.timestamp else []
    intervals: list[object] = [result.extra for result in first_results(step).values()]
    for interval in (step.extra and step.extra.get(slots.INVOCATION), *intervals):
        if isinstance(interval, dict):
            for time in interval.get(slots.START_TIMESTAMP), interval.get(slots.END_TIMESTAMP):
                if isinstance(time, int | float) and abs(time) < _LAST_SECOND:
                    times.append(time)
    return times


def _calls(steps: list[AtifStep]) -> list[_Call]:
    calls = []
    for step in steps:
        if step.tool_calls:
            results = first_results(step)
            for call in step.tool_calls:
                tool, result = call.function_name, results.get(call.tool_call_id)
                calls.append(_Call(tool, (tool, _arguments(call)), result, _failed(result)))
    return calls


def _arguments(call: AtifToolCall) -> bytes | str:
    """Arguments in a form that ignores key order and spacing. Those that are no JSON object are compared as text."""
    if not call.arguments and call.extra:
        text = call.extra.get(slots.RAW_ARGUMENTS)
        if isinstance(text, str) and not _NO_ARGUMENTS.fullmatch(text):
            return text
    return jsonio.canonical(call.arguments)


def _failed(result: AtifObservationResult | None) -> bool | None:
    if result is None or not result.extra:
        return None
    if result.extra.get(slots.ERROR_TYPE):
        return True
    status = result.extra.get(slots.STATUS)
    return status == "error" if status else None


def _errors(calls: list[_Call]) -> Measures:
    outcomes = [call.failed for call in calls if call.result]
    if outcomes and outcomes.count(None) == len(outcomes):
        return {"tool_error_count": _NO_STATUS, "tool_error_rate": _NO_STATUS}
    errors = outcomes.count(True)
    return {"tool_error_count": errors, "tool_error_rate": _ratio(errors, len(calls), _NO_CALLS)}


def _retries(agents: list[list[_Call]]) -> int | Unknown:
    outcomes = [call.failed for calls in agents for call, then in pairwise(calls) if call.tool == then.tool]
    return _NO_STATUS_BEFORE_REPEAT if None in outcomes else outcomes.count(True)


def _repetition(agents: list[list[_Call]]) -> Measures:
    """Duplicates are counted across all agents. Consecutive calls and loops are counted within each agent."""
    longest = repeats = oscillations = 0
    for calls in agents:
        last = before_last = None
        same_tool = same_call = alternating = 0
        for call in calls:
            identity = call.identity
            same_tool = same_tool + 1 if last and last[0] == call.tool else 1
            if identity == last:
                same_call, alternating = same_call + 1, 1
            else:
                same_call, alternating = 1, alternating + 1 if identity == before_last else 2
            longest = max(longest, same_tool)
            repeats += same_call == _REPEATS_IN_LOOP
            oscillations += alternating == _ALTERNATIONS_IN_LOOP
            before_last, last = last, identity
    total = sum(map(len, agents))
    distinct = len({call.identity for calls in agents for call in calls})
    return {
        "duplicate_tool_call_count": total - distinct,
        "distinct_tool_arg_ratio": _ratio(distinct, total, _NO_CALLS),
        "consecutive_same_tool_max": longest,
        "identical_tool_call_run_count": repeats,
        "tool_oscillation_count": oscillations,
        "tool_loop_count": repeats + oscillations,
    }


def _output(calls: list[_Call]) -> Measures:
    unreported = Losses()  # Media counts as the size of its text marker. That is not a loss to report.
    texts = [plain_text(call.result.content, unreported) for call in calls if call.result]
    sizes = [len(text) if text.isascii() else len(text.encode(errors="surrogatepass")) for text in texts]
    return {
        "empty_tool_result_count": sum(1 for text in texts if _EMPTY.fullmatch(text)),
        "max_tool_result_bytes": max(sizes, default=_NO_RESULTS),
        "total_tool_result_bytes": sum(sizes),
    }
