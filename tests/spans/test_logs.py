"""Messages that are in log records."""

import json
from itertools import permutations

import pytest

from spanloom import Options, convert_trace
from tests.cases.build import START, answer, span, stories, system, user
from tests.cases.checking import chat_rows, codes

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m1"}


def log(name, body=None, /, *, of="c", at=0, **attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    when = str((START + at) * 10**9)
    record = {"traceId": "t", "spanId": of, "timeUnixNano": when, "eventName": name, "attributes": pairs}
    return record | ({} if body is None else {"body": {"stringValue": json.dumps(body)}})


def export(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


def logs_of(*messages, **where):
    """The last message is the reply."""
    asked = [log(f"gen_ai.{each['role']}.message", {"content": each["content"]}, **where) for each in messages[:-1]]
    return [*asked, log("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": messages[-1]}, **where)]


LOGS = logs_of(system("S"), user("ok"), answer("A"), user("ok"), answer("B"))
STORY = ["main ok s:S u:ok a:A u:ok a:B"]


def test_messages_with_one_time_keep_their_order_and_their_repeats():
    assert stories(span("c", 0, CHAT), export(*LOGS)) == STORY


def test_an_export_that_was_sent_twice_is_read_once():
    assert stories(export(*LOGS), span("c", 0, CHAT), export(*LOGS)) == STORY


@pytest.mark.parametrize("cut", range(1, 5))
def test_one_call_may_be_split_over_exports_that_come_in_any_order(cut):
    for records in permutations([export(*LOGS[:cut]), export(*LOGS[cut:]), span("c", 0, CHAT)]):
        assert stories(*records) == STORY


def test_log_records_stand_in_for_a_span_that_is_absent():
    assert stories(export(*LOGS)) == STORY


def test_other_log_records_are_passed_over():
    assert stories(span("c", 0, CHAT), export(log("app.started", {"content": "Up"}), *LOGS)) == STORY


def test_a_span_without_its_log_records_is_rejected_with_that_cause():
    rejection = convert_trace([span("c", 0, CHAT)], Options()).rejection
    assert (rejection.reason, "log records" in rejection.detail) == ("no_message_content", True)


def test_log_records_without_content_are_rejected():
    blank = export(log("gen_ai.user.message", {}), log("gen_ai.choice", {"index": 0, "message": {}}))
    assert convert_trace([span("c", 0, CHAT), blank], Options()).rejection.reason == "no_message_content"


@pytest.mark.parametrize("lost", [0, 1, 2, 3])
def test_a_record_that_the_next_call_shows_to_be_lost_is_flagged(lost):
    said = [system("S"), user("1"), answer("A"), user("2"), answer("B"), user("3"), answer("C")]
    first, second = logs_of(*said[:5]), logs_of(*said, of="d", at=2)
    spans = [span("c", 0, CHAT), span("d", 2, CHAT)]
    assert stories(*spans, export(*first, *second)) == ["main ok s:S u:1 a:A u:2 a:B u:3 a:C"]
    del first[lost]
    assert chat_rows([*spans, export(*first, *second)])[0]["status"] == "incomplete"


def test_whole_calls_that_were_logged_under_one_span_are_calls_of_their_own():
    def details(at, *messages):
        said = {"gen_ai.input.messages": json.dumps(messages[:-1]), "gen_ai.output.messages": json.dumps(messages[-1:])}
        return log("gen_ai.client.inference.operation.details", of="app", at=at, **said, **CHAT)

    calls = details(1, user("1"), answer("A")), details(2, user("1"), answer("A"), user("2"), answer("B"))
    assert stories(span("app", 0, until=9), export(*calls)) == ["main ok u:1 a:A u:2 a:B"]


def claude_code(request):
    response = {"id": "msg_1", "role": "assistant", "content": [{"type": "text", "text": "A"}]}
    ids = {"of": "turn", "request_body_id": "b1"}
    return [
        span("turn", 0, {"span.type": "interaction"}, until=9, name="claude_code.interaction"),
        span("c", 1, CHAT | {"gen_ai.response.id": "msg_1"}, parent="turn", name="claude_code.llm_request"),
        export(log("api_request_body", **ids, **request), log("api_response_body", **ids, body=json.dumps(response))),
    ]


def test_claude_codes_bodies_go_to_the_call_with_their_response_id():
    assert stories(*claude_code({"body": json.dumps({"system": "S", "messages": [user("Q")]})})) == [
        "main ok s:S u:Q a:A"
    ]


@pytest.mark.parametrize(
    ("request_record", "code"),
    [({"body": '{"messages": [{"role": "user", "content": "Q'}, "input_cut"), ({"body_ref": "b1"}, "content_missing")],
)
def test_a_body_that_claude_code_cut_or_wrote_to_a_file_is_flagged(request_record, code):
    assert code in codes(chat_rows(claude_code(request_record))[0])


def test_claude_codes_spans_alone_are_rejected_with_the_setting_that_they_lack():
    assert "OTEL_LOG_RAW_API_BODIES" in convert_trace(claude_code({})[:2], Options()).rejection.detail


@pytest.mark.parametrize(("count", "status"), [(3, "ok"), (5, "incomplete")])
def test_messages_with_one_time_that_are_exported_one_by_one_may_have_no_known_order(count, status):
    logs = logs_of(*[system("S"), user("Q"), answer("A"), user("Q2"), answer("B")][:count])
    assert chat_rows([span("c", 0, CHAT), *map(export, logs)])[0]["status"] == status


def test_a_prompt_may_be_the_only_message_that_is_logged():
    said = {"gen_ai.input.messages": [user("Q")], "gen_ai.output.messages": [answer("A")]}
    prompt = log("gen_ai.system.message", {"content": "S"})
    assert stories(span("c", 0, CHAT | said), export(prompt)) == ["main ok s:S u:Q a:A"]


def test_a_body_may_be_printed_and_name_a_role_that_its_event_does_not():
    prompt = log("gen_ai.context.message") | {"body": {"stringValue": repr(system("S"))}}
    assert stories(span("c", 0, CHAT), export(prompt, *LOGS[1:])) == STORY


def test_a_record_with_a_calls_messages_needs_no_name():
    said = {"gen_ai.input.messages": json.dumps([user("Q")]), "gen_ai.output.messages": json.dumps([answer("A")])}
    assert stories(span("c", 0, CHAT), export(log("", **said))) == ["main ok u:Q a:A"]


def test_the_finish_reason_may_be_on_the_last_of_a_replys_records():
    rest = log("gen_ai.choice", {"index": 0, "finish_reason": "length", "message": answer("and")})
    assert "answer_stopped" in codes(chat_rows([span("c", 0, CHAT), export(*LOGS, rest)])[0])
