import json

import atif.v1
import pyarrow.parquet
import pytest

from spanloom import Losses
from spanloom.redaction import Redactor
from spanloom_beam.cli import main
from spanloom_beam.config import load_config

from .dumps import ANSWER, ASK, EVERY_FORMAT, WEATHER, Output, calls, conversation, result, says, span, thinks

KEY, EMAIL, CARD, OWN = "sk-" + "A1b2C3d4" * 4, "ann@example.com", "4242424242424242", "Project Nightjar"
NUMERIC_ID = "4000056655665556"  # It passes for a card number.
ARGUMENTS = f'{{ "to": "ann\\u0040example.com",  "card": {CARD}, "n": 1.50 }}'
TOOL = WEATHER | {"description": f"Ask {EMAIL}."}
RECORDS = [
    *conversation(
        NUMERIC_ID,
        says("system", f"This is {OWN}."),
        says("user", f"Use {KEY}", {"type": "uri", "modality": "image", "uri": f"https://example.com/a.png?k={KEY}"}),
        says("assistant", thinks(f"Mail {EMAIL}."), calls(ARGUMENTS, call_id=EMAIL)),
        result(json.dumps({"body": json.dumps({"log": f"ok\n{KEY}"})}), call_id=EMAIL),
        ANSWER,
        tools=[TOOL],
        prefix=NUMERIC_ID[:-1],
        attributes={"gen_ai.agent.name": EMAIL, "gen_ai.conversation.id": EMAIL, "api_key": KEY[3:], "user": EMAIL},
    ),
    *conversation(EMAIL, ASK, says("assistant", "No.", {"type": "odd", "note": KEY}), status="error"),
    span(EMAIL, "judge", "evaluator"),
    *conversation(EMAIL, says("user", f"Rate {EMAIL}."), ANSWER, prefix="j", parent="judge"),
    *conversation("clean", ASK, ANSWER),
    span(f"x{EMAIL}", "s", "chat"),
    json.dumps({"text": json.dumps(f"a\n{KEY}\n{EMAIL} {OWN}"), "card": int(CARD)})[:-1] + ",,}",
    json.dumps({"card": int(CARD)}),
    json.dumps({"text": "x" * (65536 - 26) + f" {KEY}"}),
]


@pytest.fixture(scope="module")
def redacted(tmp_path_factory):
    options = {"to": EVERY_FORMAT, "attributes": ["api_key", "user"], "trl": {"reasoning": True, "images": True}}
    return Output(tmp_path_factory.mktemp("redacted"), RECORDS, redact_patterns=[OWN], **options)


def test_no_file_holds_a_secret(redacted):
    assert set(redacted.manifest["rows"]) == set(EVERY_FORMAT)
    assert len(redacted.rows("rejected")) == 4
    for path in filter(lambda path: path.is_file(), redacted.folder.rglob("*")):
        text = str(pyarrow.parquet.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        for secret in (KEY[3:11], "ann@", "ann_", "u0040", CARD, "Nightjar"):
            assert secret not in path.name + text, path


def test_stand_ins_agree_between_workers_and_the_key_is_never_written(tmp_path, monkeypatch):
    key = "made-up-" + "pepper"
    monkeypatch.setenv("SPANLOOM_REDACT_KEY", key)
    attribute = {"key": "db.password", "value": {"stringValue": "hunter" + "2"}}
    broken = json.dumps({"resourceSpans": [{"resource": {"attributes": [attribute]}}]}).replace("]}}", "],,}}")
    records = [record for name in "abc" for record in conversation(name, says("user", f"Mail {EMAIL}."), ANSWER)]
    output = Output(tmp_path, [*records, broken], stand_ins=True, workers=2)
    expected = Redactor(stand_ins=True, key=key).text(f"Mail {EMAIL}.", Losses())
    assert [row["messages"][0]["content"] for row in output.rows("chat")] == [expected] * 3
    assert "db.password" in output.rows("rejected")[0]["record"]
    written = "".join(path.read_text() for path in output.folder.rglob("*") if path.is_file())
    assert not any(text in written for text in (key, EMAIL, "hunter", "REDACTED"))


def test_it_is_counted_and_the_row_is_still_fit(redacted):
    row = redacted.main("trl", NUMERIC_ID)
    # Five in the messages, two in the arguments, two attributes, the call's id twice, a tool, the agent, the session.
    assert row["losses"] == [{"code": "redacted", "count": 14}]
    assert redacted.main("chat", "clean")["losses"] == []
    assert redacted.manifest["losses"]["rejected"] == {"redacted": 6}


def test_arguments_are_otherwise_byte_for_byte(redacted):
    asked, answered = redacted.main("chat", NUMERIC_ID)["messages"][2:4]
    (call,) = asked["tool_calls"]
    assert call["function"]["arguments"] == '{ "to": "[REDACTED:email]",  "card": "[REDACTED:card]", "n": 1.50 }'
    assert call["id"] == answered["tool_call_id"]
    assert json.loads(json.loads(answered["content"])["body"]) == {"log": "ok\n[REDACTED:api_key]"}


def test_documents_stay_valid_and_keep_their_ids(redacted):
    documents = {row["extra"]["trace_id"]: atif.v1.Trajectory.model_validate(row) for row in redacted.rows("atif")}
    assert set(documents) == {row["trace_id"] for row in redacted.rows("chat")}
    step = documents[NUMERIC_ID].steps[2]
    assert step.tool_calls[0].arguments == {"to": "[REDACTED:email]", "card": "[REDACTED:card]", "n": 1.5}
    assert step.extra["ancestry"]["function_id"] == NUMERIC_ID[:-1] + "2"


def test_the_manifest_withholds_patterns_and_filters(tmp_path):
    options = Output(tmp_path, RECORDS, redact_patterns=[OWN], filter={"agents": [EMAIL]}).manifest["options"]
    assert (options["redact"], options["redact_patterns"]) == (True, ["(withheld)"])
    assert options["filter"]["agents"] == ["[REDACTED:email]"]


def test_a_later_run_sees_nothing_of_the_redaction(redacted, tmp_path):
    assert Output(tmp_path, RECORDS).main("chat", NUMERIC_ID)["tools"][0]["function"]["description"] == f"Ask {EMAIL}."


def test_a_bad_pattern_stops_the_run_before_it_starts(tmp_path, capsys):
    assert main(["calibrate", "--config", write_config(tmp_path, "redact_patterns = ['ok', 'hunter2(']")]) == 2
    error = capsys.readouterr().err
    assert "redact_patterns.1" in error
    assert "hunter2" not in error


def test_a_flag_adds_to_the_files_patterns(tmp_path):
    config = load_config(write_config(tmp_path, "redact_patterns = ['a']"), {"redact_patterns": ["b"]})
    assert config.redact_patterns == ["a", "b"]


def write_config(folder, text):
    (folder / "config.toml").write_text(text)
    return str(folder / "config.toml")
