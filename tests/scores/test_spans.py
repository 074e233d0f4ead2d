"""Scores that spans, events and log records hold, and the judges that come in a later night."""

import itertools
import json
from datetime import date

import pytest

from spanloom import Options, Score, convert_trace
from spanloom.rows.nights import Elsewhere
from tests.outputs.dumps import ANSWER, ASK, Output, conversation, says, span

WORK = [span("t", "root", "invoke_agent"), *conversation("t", ASK, ANSWER, parent="root")]
ULID = "01KZNXJW24JYE35WG29E9N9H8F"  # Made on 2026-08-10.


def verdict(name, **score):
    return {"gen_ai.evaluation.name": name} | {f"gen_ai.evaluation.score.{key}": score[key] for key in score}


def judge(span_id, name, *, second=30, parent="root", trace_id="t", **score):
    return span(trace_id, span_id, "evaluate", second=second, parent=parent, attributes=verdict(name, **score))


def logged(span_id, name, value):
    pairs = [{"key": key, "value": {"stringValue": text}} for key, text in verdict(name, label=value).items()]
    record = {"traceId": "t", "spanId": span_id, "eventName": "gen_ai.evaluation.result", "attributes": pairs}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record | {"timeUnixNano": str(1_780_000_000 * 10**9)}]}]}]}


def scores_of(records, **more):
    return convert_trace(records, **more).rows()[0]["scores"]


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ({"value": 0}, {"x": 0}),
        ({"value": -0.5, "label": "bad"}, {"x": -0.5}),
        ({"value": "0.25"}, {"x": 0.25}),
        ({"value": False}, {"x": False}),
        ({"label": "relevant"}, {"x": "relevant"}),
        ({"value": "NaN", "label": "True"}, {"x": True}),
        ({"value": {"a": 1}}, {}),
        ({}, {}),
    ],
)
def test_a_score_is_its_value_or_else_its_label(score, expected):
    assert json.dumps(scores_of([*WORK, judge("j", "x", **score)])) == json.dumps(expected)


def test_events_and_log_records_hold_scores():
    events = [
        {"name": "gen_ai.evaluation.result", "timestamp": "2026-03-12T11:00:00Z", "attributes": verdict("x", value=2)},
        {"name": "gen_ai.evaluation.result", "timestamp": "2026-03-12T10:30:00Z", "attributes": verdict("x", value=1)},
    ]
    records = [WORK[0] | {"events": events}, WORK[1], logged("s1", "thumb", "up"), logged("gone", "mood", "calm")]
    (row,) = convert_trace(records).rows()
    assert (row["scores"], row["status"]) == ({"mood": "calm", "thumb": "up", "x": 2}, "ok")


def test_the_latest_wins_in_any_order_of_spans():
    judges = [judge("a", "x", second=40, value=2), judge("b", "x", second=40, value=3), judge("c", "x", value=1)]
    assert {scores_of([*order, *WORK])["x"] for order in itertools.permutations(judges)} == {3}


def test_a_given_score_wins_unless_its_time_is_earlier():
    records = [*WORK, judge("j", "x", value=1)]
    assert scores_of(records, scores=[Score("x", 2)]) == {"x": 2}
    assert scores_of(records, scores=[Score("x", 2, time=1.7e9)]) == {"x": 1}


def test_orqs_list_takes_its_names_from_the_evaluators_spans():
    listed = [
        {"id": "j", "evaluator_id": "E1", "value": 1, "finished_at": "2026-03-12T10:01:00Z"},
        {"id": "other", "evaluator_id": "E2", "passed": False},
        {"id": "h", "human_review_id": "H1", "values": ["rude", "long"]},
        {"id": "waiting", "evaluator_id": "E3", "status": "pending"},
    ]
    root = span("t", "root", "invoke_agent", attributes={"orq": {"evaluations": dict(enumerate(listed))}})
    keyed = span("t", "k", "evaluate", parent="root", attributes={"orq": {"evaluator": {"id": "E2", "key": "safe"}}})
    records = [root, WORK[1], judge("j", "tone", label="warm"), keyed]
    assert scores_of(records) == {"H1": "long, rude", "safe": False, "tone": "warm"}


def test_orqs_real_evaluator_trace(shared):
    (row,) = convert_trace((shared / "public/orq/captures/responses_api_trace.json").read_bytes()).rows()
    assert (row["scores"], row["side_call"]) == ({"safety": 1}, True)


@pytest.mark.parametrize(("name", "source"), [("chat",) * 2, ("responses",) * 2, ("atif",) * 2, ("otel", "spans")])
def test_an_earlier_runs_rows_keep_their_scores_and_being_a_judges(name, source):
    asked = conversation("t", says("user", "Rate it."), says("assistant", "9"), parent="j")
    first = convert_trace([judge("j", "x", second=0, parent=None, value=0.9), *asked], Options(to=[name]))
    options = Options(source=source, to=["chat", "trl"])
    again = convert_trace(first.lines()[name], options, scores=[Score("thumb", "up")])
    assert again.rows()[0]["scores"] == {"thumb": "up", "x": 0.9}
    assert [each["reason"] for each in again.rows("excluded")] == ["side_call"]


def test_a_label_is_redacted():
    records = [*WORK, judge("j", "note", label="ask ann@example.com")]
    assert scores_of(records, options=Options(redact=True)) == {"note": "ask [REDACTED:email]"}


def with_model_call(root):
    asked = conversation(root["trace_id"], says("user", "Rate it."), says("assistant", "9"), parent=root["span_id"])
    return [root, *({**each, "started_at": root["started_at"], "ended_at": root["ended_at"]} for each in asked)]


LATER = {"started_at": "2026-08-14T10:00:00Z", "ended_at": "2026-08-14T10:00:01Z"}
TARGETED = span("t", "j", "evaluate", attributes=verdict("x", value=1) | {"orq.evaluation.target_span_id": "root"})


@pytest.mark.parametrize(
    ("records", "day"),
    [
        (with_model_call(judge("j", "x", value=1)), None),
        (with_model_call(span("t", "j", "evaluate", parent="root")), None),
        (with_model_call(TARGETED), None),
        ([judge("j", "x", parent=None, value=1)], None),
        ([logged("root", "thumb", "down")], None),
        (with_model_call(judge("j", "x", parent=None, trace_id=ULID, value=1) | LATER), date(2026, 8, 10)),
    ],
)
def test_a_judge_without_the_work_that_it_judged_is_late(records, day):
    converted = convert_trace(records)
    assert (converted.elsewhere, converted.rows()) == (Elsewhere(True, day), [])


def test_a_late_judge_has_the_day_of_its_trace_if_that_is_in_the_input():
    records = [*WORK, *with_model_call(judge("j", "x", value=1) | LATER)[:1]]
    assert convert_trace(records, Options(date="2026-08-14")).elsewhere == Elsewhere(True, date(2026, 3, 12))
    assert convert_trace(records, Options(date="2026-08-13")).elsewhere == Elsewhere()
    assert scores_of(records, options=Options(date="2026-03-12")) == {"x": 1}


def test_the_job_counts_late_judges_and_takes_scores_from_files_of_logs(tmp_path):
    late = [judge("j", "x", trace_id=name, value=1) | LATER for name in (ULID, "other")]
    output = Output(tmp_path, [*WORK, logged("s1", "thumb", "up"), *with_model_call(late[0]), late[1]])
    assert [(row["trace_id"], row["scores"]) for row in output.rows("chat")] == [("t", {"thumb": "up"})]
    assert output.manifest["late"] == {"2026-08-10": 1, "unknown": 1}
    assert [output.manifest["counts"][name] for name in ("traces", "traces_filtered", "traces_late")] == [3, 2, 2]


def test_scored_work_whose_root_is_lost_is_not_late():
    assert scores_of([WORK[1], judge("j", "x", second=0, value=1)]) == {"x": 1}
    assert scores_of([span("t", "root", "app", attributes=verdict("x", value=1)), WORK[1]]) == {"x": 1}
