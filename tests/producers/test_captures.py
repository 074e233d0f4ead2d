"""Real producers' spans against the conversations that went over the wire."""

import json
import random
from functools import partial

import pytest

from spanloom import convert, convert_trace
from spanloom.audit.signs import texts_in
from spanloom.spans.dialects import DIALECTS
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import CALL
from spanloom.spans.logs import LOGS
from spanloom.spans.reader import read_trace
from spanloom.spans.vocabulary import Vocabulary
from tests.cases.checking import codes
from tests.job import dumps
from tests.producers.scoring import OPTIONS, faults_of, judge, row_faults
from tests.producers.stored import FORMS, stored


def traces_of(captures, *scenarios):
    """The name, records and expected line of each capture's traces in those scenarios."""
    for name, capture in captures.items():
        for expected in capture.expected:
            if name == "faults" or expected["why"].endswith(scenarios):
                yield f"{name}, {expected['why'][-20:]}", capture.traces.get(expected["trace_id"], []), expected


def test_every_trace_is_right(captures):
    assert sum(len(capture.expected) for capture in captures.values()) > 1100
    assert {name: faults for name, capture in captures.items() if (faults := faults_of(capture))} == {}


def test_every_capture_is_right_as_orq_would_store_it_and_in_any_order(captures):
    """Each gets the form that changes most, or one of the others, by turns."""
    shuffler, faults = random.Random(1), {}
    for turn, (name, records, expected) in enumerate(traces_of(captures, "tools", "team")):
        form = FORMS[turn // 2 % 3] if turn % 2 else "numbered"
        changed = [stored(record, form) for record in shuffler.sample(records, len(records))]
        faults[name, form] = judge(changed, expected).faults
    assert {key: own for key, own in faults.items() if own} == {}


def test_the_order_of_records_changes_no_byte(captures):
    for name, records, _ in list(traces_of(captures, "stream"))[::4]:
        assert convert_trace(records[::-1], OPTIONS).lines() == convert_trace(records, OPTIONS).lines(), name


def with_one_removed(records):
    """Each way to lose one span or one log record."""
    for at, record in enumerate(records):
        logs = record.get(LOGS, [None])
        for lost in range(len(logs)):
            rest = [record | {LOGS: logs[:lost] + logs[lost + 1 :]}] if len(logs) > 1 else []
            yield records[:at] + rest + records[at + 1 :]


def roles_of(messages):
    """Without the turns that call tools: a framework may replay parallel calls as a turn for each."""
    return [message["role"] for message in messages if "tool_calls" not in message]


def test_a_row_that_is_ok_lacks_no_turn_when_a_record_is_lost(captures):
    """Two of each trace's records are tried. The last call can go without a sign, and so can usage."""
    chooser, wrong = random.Random(1), []
    for name, records, expected in traces_of(captures, "tools"):
        roles = roles_of(expected.get("messages", ()))
        variants = list(with_one_removed(records)) if roles and name[:6] != "faults" else []
        for rest in chooser.sample(variants, min(len(variants), 2)):
            result = convert_trace(rest, OPTIONS, trace_id=expected["trace_id"])
            assert not (result.rejection and result.rejection.__cause__), name
            if not result.rejection and (row := result.rows("chat")[0])["status"] == "ok":
                own = roles_of(row["messages"][:-1])
                wrong += [name] * (own != roles[: len(own)])
    assert wrong == []


def test_a_row_is_not_ok_without_its_last_call_if_a_span_around_that_has_the_answer(captures):
    tried, wrong = 0, []
    for name, records, expected in traces_of(captures, "tools", "team"):
        spans = {span.span_id: span for span in read_trace(records).spans} if "messages" in expected else {}
        calls = [span for span in spans.values() if facts_of(span).kind is CALL]
        if len(calls) < 2 or name[:6] == "faults":
            continue
        last, said = calls[-1], []
        parent = spans.get(last.parent_span_id)
        while parent:
            said += [text for _, text in texts_in(parent.attributes)]
            said += [getattr(part, "content", "") for message in parent.output_messages or () for part in message.parts]
            parent = spans.get(parent.parent_span_id)
        if (answer := expected["messages"][-1]["content"]) in said:
            result = convert_trace([each for each in records if each.get("span_id") != last.span_id], OPTIONS)
            rows, tried = [] if result.rejection else result.rows("chat")[:1], tried + 1
            wrong += [name for row in rows if row["status"] == "ok" and row["messages"][-1]["content"] != answer]
    assert (tried > 100, wrong) == (True, [])


@pytest.mark.parametrize(
    ("name", "scenario", "lost", "loss"),
    [
        ("openai-agents-openinference", "handoff", 0, "content_missing"),  # The first agent's prompt goes with it.
        ("lab/openllmetry-agents-responses", "team", 0, "reading_uncertain"),  # The subagent has more calls.
        ("lab/genkit-chat", "tools", 0, "reading_uncertain"),  # No history has the text beside its tool calls.
        ("lab/strands-gemini", "tools", -1, "span_unexplained"),  # Its step is left, and is empty.
        ("lab/openlit-anthropic", "tools", -1, "span_unexplained"),  # Its HTTP request is left.
    ],
)
def test_other_signs_of_a_lost_call(captures, name, scenario, lost, loss):
    (records,) = [records for _, records, _ in traces_of({name: captures[name]}, scenario)]
    span_id = [span.span_id for span in read_trace(records).spans if facts_of(span).kind is CALL][lost]
    row = convert_trace([each for each in records if each["span_id"] != span_id], OPTIONS).rows("chat")[0]
    assert (row["status"], loss in codes(row)) == ("incomplete", True)


def is_read_by(dialect, text):
    spellings = [name for names in dialect.spellings.values() for name in names]
    places = [name for pair in (*dialect.message_lists, *dialect.payloads) for name in pair]
    return any(f"'{name}" in text for name in (*dialect.marks, *dialect.members, *spellings, *places))


@pytest.fixture(scope="module")
def with_names(captures):
    """Traces, each with the names of its attributes and members as one text."""
    return [
        (name, records, expected, str({key for record in records for key in (*record, *record.get("attributes", ()))}))
        for name, records, expected in traces_of(captures, "tools", "cutoff")
    ]


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: (*dialect.marks, *dialect.members, "spellings")[0])
def test_without_its_dialect_a_capture_is_never_wrong_and_ok(dialect, with_names, monkeypatch):
    """This stands in for the producers that nobody has tried. A count that becomes null is unknown, and not wrong."""
    vocabulary = Vocabulary([other for other in DIALECTS if other is not dialect])
    monkeypatch.setattr(convert, "read_trace", partial(read_trace, vocabulary=vocabulary))
    wrong = {}
    for name, records, expected, names in with_names:
        if is_read_by(dialect, names):
            verdict = judge(records, expected, null_is_unknown=True)
            wrong |= {name: verdict.faults} if verdict.is_ok and verdict.faults else {}
    assert wrong == {}


@pytest.mark.parametrize(
    "name", ["encoding-file-protobuf", "encoding-file-zstd-json", "encoding-s3-protobuf", "otel-openai-v2-logs"]
)
def test_the_job_reads_the_collectors_files(name, files, tmp_path):
    for path, data in files[name].items():
        dumps.write(tmp_path / path, data)
    manifest = dumps.convert(tmp_path / "spans", tmp_path / "out")
    assert (dumps.gates(manifest), dumps.rows(tmp_path / "out", "rejected")) == ([], [])
    rows = {row["trace_id"]: row for row in dumps.rows(tmp_path / "out")}
    lines = [json.loads(line) for line in files[name]["expected.jsonl"].splitlines()]
    assert len(rows) == len(lines)
    assert [fault for line in lines for fault in row_faults([rows[line["trace_id"]]], line, is_fit=True)] == []
