import pickle
import random
import statistics
from functools import reduce

import pytest

from spanloom.signals import Calibrator, Thresholds, tags_of
from tests.signals.runs import agent, call, letters, run, user, varied


def calibrator(runs):
    return reduce(Calibrator.add, runs, Calibrator())


def test_a_file_reads_back(tmp_path):
    thresholds = Thresholds(tool_call_count=7, tool_error_rate=1e-7, total_tool_result_bytes=1e22)
    thresholds.save(tmp_path / "thresholds.toml")
    assert Thresholds.load(tmp_path / "thresholds.toml") == thresholds
    assert Thresholds.from_toml("tool_call_count = 7") == Thresholds(tool_call_count=7)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"tool_calls = 7", "'tool_calls': Extra inputs"),
        (b"tool_call_count = -1", "'tool_call_count': .*greater than or equal to 0"),
        (b"tool_call_count = true", "'tool_call_count': .*valid number"),
        (b"tool_call_count = nan", "'tool_call_count'"),
        (b"tool_error_rate = 9", "'tool_error_rate': .*less than or equal to 1"),
        (b"\ntool_call_count: 7", "not TOML: .*line 2"),
        (b"\xff", "not TOML"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.toml: {cause}"):
        Thresholds.load(tmp_path / "bad.toml")


@pytest.fixture(scope="module")
def night():
    rng = random.Random(0)
    shapes = [(rng.randint(1, 25), rng.randint(1, 90_000)) for _ in range(120)]
    return shapes, [run(user(0), *varied(n, "f", content="x" * size), agent(at=size / 7)) for n, size in shapes]


def test_thresholds_are_the_percentiles(night):
    shapes, runs = night
    derived = calibrator(runs).thresholds()

    def percentile(values, rank):
        return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]

    assert derived.tool_call_count == pytest.approx(percentile([n for n, _ in shapes], 75))
    assert derived.consecutive_same_tool_max == pytest.approx(percentile([n for n, _ in shapes], 95))
    assert derived.max_autonomous_steps == pytest.approx(percentile([2 * n + 1 for n, _ in shapes], 80))
    assert 1 <= derived.total_tool_result_bytes / percentile([n * size for n, size in shapes], 95) <= 1.01
    assert 1 <= derived.max_autonomous_duration_ms / percentile([size / 0.007 for _, size in shapes], 80) <= 1.01
    assert derived.tool_error_count == 2


def test_order_split_and_pickling_change_nothing(night):
    _, runs = night
    shuffled = random.Random(1).sample(runs, len(runs))
    parts = [pickle.loads(pickle.dumps(calibrator(shuffled[start::7]))) for start in range(7)]
    merged = reduce(Calibrator.merge, parts, Calibrator())
    assert merged.runs == len(runs)
    assert merged.thresholds() == calibrator(runs).thresholds()


def test_memory_does_not_follow_the_number_of_runs():
    many = calibrator(run(user(0), agent(at=1000 + number / 100)) for number in range(2000))
    assert len(pickle.dumps(many)) < 1000


def test_a_measure_that_few_runs_have_keeps_its_default():
    assert Calibrator().thresholds() == calibrator([run(user(), *varied(3))] * 19).thresholds() == Thresholds()
    untimed = calibrator([run(user(), *varied(3))] * 20)
    assert untimed.uncalibrated() == ["max_autonomous_duration_ms"]
    assert untimed.thresholds().tool_call_count == 3


def test_runs_that_are_all_alike_fire_no_derived_threshold():
    usual = run(user(0), *letters("AAaabab", content="x" * 70_001), agent(call(content=""), at=12_345.678))
    assert sum(map(bool, tags_of(usual).values())) == 5
    assert set(tags_of(usual, calibrator([usual] * 30).thresholds()).values()) == {False}


def test_a_degenerate_percentile_does_not_flag_one_retry():
    plain, retried, stuck = run(agent()), run(*letters("Aa")), run(*varied(9, "f", status="error"))
    derived = calibrator([plain] * 200 + [retried] * 3 + [stuck]).thresholds()
    assert (derived.tool_retry_count, derived.looping_retry_count, derived.consecutive_same_tool_max) == (1, 1, 2)
    assert not tags_of(retried, derived)["tool_loop"]
    assert tags_of(stuck, derived)["tool_loop"]


def test_a_lone_outlier_does_not_excuse_itself():
    stuck = run(*varied(80, "f"))
    assert tags_of(stuck, calibrator([run(agent())] * 99 + [stuck]).thresholds())["tool_loop"]


def test_the_bar_for_a_loop_is_never_below_the_bar_for_retries():
    retrying = [run(*varied(length, "f", status="error")) for length in (2, 2, 2, 2, 9, 9, 9, 9, 9)]
    derived = calibrator([run(agent())] * 93 + retrying).thresholds()
    assert derived.looping_retry_count == derived.tool_retry_count == 8
