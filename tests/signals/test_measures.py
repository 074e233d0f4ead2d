import pytest

from spanloom import compute_signals
from spanloom.signals import MEASURE_NAMES
from tests.signals.runs import EPOCH, agent, call, letters, run, user, varied

IMAGE = {"type": "image", "source": {"media_type": "image/png", "path": "abc"}}


def value(name, *steps, **options):
    return compute_signals(run(*steps, **options)).results[name].value


@pytest.mark.parametrize(
    ("calls", "repeats", "oscillations", "same_tool", "retries"),
    [
        ("aa", 0, 0, 2, 0),
        ("aaaaaaa", 1, 0, 7, 0),
        ("aaabaaa", 2, 0, 3, 0),
        ("aba", 0, 0, 1, 0),
        ("abababab", 0, 1, 1, 0),
        ("ababcbc", 0, 2, 1, 0),
        ("ababbaba", 0, 2, 2, 0),
        ("aaabab", 1, 1, 3, 0),
        ("AAa", 1, 0, 3, 2),
        ("Aba", 0, 0, 1, 0),
    ],
)
def test_repetition(calls, repeats, oscillations, same_tool, retries):
    values = compute_signals(run(user(), *letters(calls))).values()
    assert values["identical_tool_call_run_count"] == repeats
    assert values["tool_oscillation_count"] == oscillations
    assert values["tool_loop_count"] == repeats + oscillations
    assert values["consecutive_same_tool_max"] == same_tool
    assert values["tool_retry_count"] == retries


@pytest.mark.parametrize(
    ("first", "second", "duplicates"),
    [
        (call("f", {"a": 1, "b": {"c": 2, "d": 3}}), call("f", {"b": {"d": 3, "c": 2}, "a": 1}), 1),
        (call("f", {"a": 1}, raw='{"a": 1}'), call("f", {"a": 1}), 1),
        (call(raw="{ }"), call(raw=""), 1),
        (call(raw='{"cut'), call(raw='{"cut'), 1),
        (call(raw='{"cut'), call(raw='{"other'), 0),
        (call("f", {"a": 1}), call("f", {"a": True}), 0),
        (call("f", {"a": 2**70}), call("f", {"a": 2**70 + 1}), 0),
        (call("f"), call("g"), 0),
    ],
)
def test_what_makes_two_calls_the_same(first, second, duplicates):
    assert value("duplicate_tool_call_count", agent(first, second)) == duplicates


@pytest.mark.parametrize(
    ("content", "empty", "size"),
    [
        (None, 1, 0),
        (" [ ]\n", 1, 5),
        ("{}", 1, 2),
        ("null", 1, 4),
        ('""', 1, 2),
        ("[[]]", 0, 4),
        ("0", 0, 1),
        ("é", 0, 2),
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], 0, 3),
        ([IMAGE], 0, len("[image: abc]")),
    ],
)
def test_results(content, empty, size):
    values = compute_signals(run(agent(call(content=content)))).values()
    assert (values["empty_tool_result_count"], values["max_tool_result_bytes"]) == (empty, size)


@pytest.mark.parametrize(
    ("calls", "rate"),
    [
        ([call(status=None)], None),
        ([call(status=None), call(status="error"), call(answered=False)], 0.3333),
        ([call(error_type="timeout")], 1),
        ([call(content="Error: no")], 0),
        ([], None),
    ],
)
def test_error_rate(calls, rate):
    assert value("tool_error_rate", agent(*calls)) == rate


def test_retries_need_the_outcome_of_every_call_that_was_repeated():
    assert value("tool_retry_count", agent(call(status=None), call())) is None
    assert value("tool_retry_count", agent(call(answered=False), call())) is None
    assert value("tool_retry_count", agent(call("g", status=None), call(status="error"), call(status=None))) == 1


@pytest.mark.parametrize(
    ("steps", "answered"),
    [
        ([agent(), user()], True),
        ([agent(message=[IMAGE])], True),
        ([agent(message=" ")], False),
        ([agent(call())], False),
        ([agent(extra={"error_type": "timeout", "retried": True})], False),
        ([agent(extra={"error_type": "timeout", "retried": True}), agent()], True),
        ([agent(is_copied_context=True)], None),
    ],
)
def test_final_answer(steps, answered):
    assert value("terminal_answer_present", user(), *steps) is answered


@pytest.mark.parametrize(
    ("steps", "milliseconds"),
    [
        ([user(0), agent(at=3), user(100), agent(at=102)], 3000),
        ([user(0), agent(call(end_timestamp=EPOCH + 7), at=1)], 7000),
        ([user(0), agent(extra={"invocation": {"end_timestamp": EPOCH + 2.5}})], 2500),
        ([user(0), agent(call(end_timestamp=float("inf")), call(end_timestamp=EPOCH * 1000), at=1)], 1000),
        ([user(0), agent(extra={"invocation": "soon"}, at=1)], 1000),
        ([user(10), agent(at=1)], 0),
        ([user(), agent(at=1), agent(at=5)], None),
    ],
)
def test_autonomous_time(steps, milliseconds):
    assert value("max_autonomous_duration_ms", *steps) == milliseconds


def test_only_a_live_user_turn_ends_a_stretch():
    compaction = user(extra={"context_management": {"type": "compaction"}})
    steps = [*varied(9), user(), agent(call()), compaction, user(is_copied_context=True), agent(), user(), agent()]
    assert value("max_autonomous_steps", *steps) == 3


def test_a_subagent_counts_once_where_it_was_started():
    inner = run(agent(), name="helper")
    helper = run(user(), agent(call("a", starts="helper")), *letters("a"), name="helper", embeds=[inner])
    steps = [user(), *letters("a"), agent(call("a", starts="helper")), user(), agent(call("b", starts="helper"))]
    values = compute_signals(run(*steps, embeds=[helper])).values()
    assert values["max_autonomous_steps"] == 9
    assert values["subagent_step_share"] == round(5 / 11, 4)
    assert values["duplicate_tool_call_count"] == 3
    assert (values["consecutive_same_tool_max"], values["tool_loop_count"]) == (2, 0)


def test_a_subagent_that_nothing_refers_to_counts_at_the_end():
    embeds = [run(*varied(2), name="helper")]
    assert value("max_autonomous_steps", user(), agent(), agent(), user(), agent(), embeds=embeds) == 5


def test_a_long_ring_of_subagents_is_walked_once():
    ring = [run(agent(call(starts=f"s{(n + 1) % 1500}")), name=f"s{n}") for n in range(1500)]
    assert value("tool_call_count", user(), agent(call(starts="s0")), embeds=ring) == 1501


def test_side_conversations_are_not_the_agents_work():
    judge = run(user(), *letters("AAAA"), name="judge", kind="side", embeds=[run(agent(), name="clerk")])
    steps = [user(), agent(call(starts="judge")), agent()]
    assert compute_signals(run(*steps, embeds=[judge])).values() == compute_signals(run(*steps)).values()
    assert compute_signals(judge).values()["tool_error_count"] == 4


def test_calls_that_atif_cannot_type_make_every_measure_inconclusive():
    report = compute_signals(run(user(), agent(extra={"evaluatorq.responses_output_items": [{"type": "mcp_call"}]})))
    assert report.values() == {}
    assert all("MCP" in report.results[name].no_basis for name in MEASURE_NAMES)
