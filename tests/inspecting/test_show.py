import base64
import gzip
import json
import re
import shutil
import subprocess
import sys

import pytest

from spanloom.losses import Loss
from spanloom_beam import Config, run_job
from spanloom_beam.inspect.showing import search
from tests.inspecting import dumps
from tests.inspecting.dumps import EXAMPLES, FORMATS, HOSTILE, SHOWN, amended, call, write


def said(text):
    return [line for line in text.splitlines() if line[13:14] == "│" and line[2] not in "│├└"]


def taken_for(text):
    return re.findall(r"\d\.\d\d s  (.*)", text)


@pytest.mark.parametrize(
    ("trace_id", "expected"),
    [
        (dumps.MIRROR, ["copy of what another span records", "turn 1 of main"]),
        (dumps.CUT, ["ignored as it holds no conversation", "turn 1 of main [input_cut]"]),
        (dumps.RETRY, ["retried attempt of main [error]", "turn 1 of main", "tool called in turn 1 of main"]),
        (dumps.GUARDRAIL, ["judge whose calls are kept apart", "turn 1 of side 975b4f00", "turn 2 of main"]),
        (dumps.SUBAGENT, ["tool called in turn 1 of main", "agent fitment", "turn 1 of subagent 2a916961"]),
        (dumps.NO_CONTENT, ["ignored as a model call that has no messages"]),
    ],
)
def test_each_span_says_what_it_was_taken_for(spanloom, example_run, trace_id, expected):
    for path in (EXAMPLES, example_run):
        code, text = spanloom("show", trace_id, path)
        assert code == 0
        assert "\n".join(expected) in "\n".join(taken_for(text))
        assert "no longer" not in text


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_shows_the_same_conversations(spanloom, example_run, name):
    _, text = spanloom("show", dumps.SUBAGENT, example_run, "--format", name)
    assert f"as {name}" in text
    assert said(text) == said(spanloom("show", dumps.SUBAGENT, EXAMPLES)[1])
    assert len(said(text)) == 10
    assert said(text)[3] == "  tool       │ ← ask_fitment Yes. That rim takes tyres from 28 to 50 mm."


def test_a_shard_stands_for_its_run_and_format(spanloom, example_run):
    _, text = spanloom("show", dumps.RETRY, *example_run.glob("chat/*"))
    assert "as chat" in text
    assert [line.split("│")[0].strip() for line in said(text)] == ["system", "user", "turn 1", "tool", "turn 2"]


def test_losses_come_with_severity_meaning_and_format(spanloom, example_run):
    text = spanloom("show", dumps.CUT, example_run)[1]
    assert f"content    input_cut (1) in main\n             {Loss.INPUT_CUT.meaning}" in text
    assert "attempt_dropped (1) in main, as chat only" in spanloom("show", dumps.RETRY, EXAMPLES)[1]


def test_a_rejected_trace_shows_its_reason(spanloom, example_run):
    for path in (EXAMPLES, example_run):
        text = spanloom("show", dumps.NO_CONTENT, path)[1]
        assert text.count("Rejected: no_message_content\n  The model calls hold no messages.") == 1
        assert "gateway.json:" in text


@pytest.mark.parametrize("trace_id", ["absent", "0" * 31 + "1", dumps.RETRY[1:], "thread_8f6d"])
def test_an_unknown_id_is_an_error(spanloom, example_run, trace_id):
    for path in (EXAMPLES, example_run):
        code, text = spanloom("show", trace_id, path)
        assert code == 2
        assert text.startswith(f"spanloom: no trace has the id {trace_id} in ")


def test_long_texts_are_shortened_unless_asked(spanloom, tmp_path):
    dump = write(tmp_path / "d.jsonl", [call("t", "x" * 600 + "END", "line\n" * 30 + "LAST")])
    short, full = spanloom("show", "t", dump)[1], spanloom("show", "t", dump, "--full")[1]
    assert "103 more characters" in short
    assert "END" not in short and "LAST" not in short
    assert "END" in full and "LAST" in full


@pytest.mark.parametrize("name", [None, *FORMATS])
def test_markup_and_escapes_are_shown_as_plain_text(spanloom, hostile_run, name):
    where = [hostile_run, "--format", name] if name else hostile_run.parent.glob("*.jsonl")
    code, text = spanloom("show", f"id{HOSTILE}", *where, "--full")
    assert code == 0
    assert text.replace("\n", "").isprintable()
    for field in ("id", "question", "agent", "model", "session", "tool", "span", "name"):
        assert field + SHOWN in text
    assert text.splitlines().count("Losses") == 1


def test_escapes_are_plain_in_rejections_and_errors(spanloom, hostile_run):
    for trace_id, exit_code in (("rejected", 0), ("absent", 2)):
        code, text = spanloom("show", trace_id + HOSTILE, hostile_run)
        assert code == exit_code
        assert trace_id + SHOWN in text
        assert text.replace("\n", "").isprintable()


def test_a_terminal_gets_colours_and_no_other_escape(spanloom, hostile_run, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    uncoloured = spanloom("show", f"id{HOSTILE}", hostile_run)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    coloured = spanloom("show", f"id{HOSTILE}", hostile_run)[1]
    assert coloured != uncoloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == uncoloured


def test_a_run_whose_inputs_are_gone_says_so(spanloom, example_run, tmp_path):
    run = amended(example_run, tmp_path / "run", options={"inputs": [str(tmp_path / "gone")]})
    code, text = spanloom("show", dumps.RETRY, run)
    assert code == 0
    assert "No span tree: the run's inputs are gone" in text
    assert "64.90 EUR" in text and not taken_for(text)


def test_changed_inputs_and_traces_that_the_run_lacks_are_flagged(spanloom, example_run, tmp_path):
    dump = write(tmp_path / "d.jsonl", [call(dumps.RETRY), call("late")])
    run = amended(example_run, tmp_path / "run", options={"inputs": [str(dump)]})
    assert "The inputs no longer convert to these rows" in spanloom("show", dumps.RETRY, run)[1]
    text = spanloom("show", "late", run)[1]
    assert "The run has no row to show for this trace: it was filtered out" in text and "Hello?" in text


def test_relative_and_dated_inputs_are_found_from_any_folder(spanloom, example_run, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "2026-03-12")
    options = {"inputs": ["{date}"], "out": "runs/{date}", "date": "2026-03-12"}
    run = amended(example_run, tmp_path / "runs" / "2026-03-12", options=options)
    assert len(taken_for(spanloom("show", dumps.RETRY, run)[1])) == 6


def test_a_redacted_run_never_shows_its_inputs(spanloom, tmp_path):
    secret = "someone@example.com"
    dump = write(tmp_path / "d.jsonl", [call("kept", secret, name=secret), call("filtered", secret)])
    options = {"inputs": [str(dump)], "out": str(tmp_path / "out"), "filter": {"trace_ids": ["kept"]}}
    run_job(Config.model_validate(options | {"redact": True}))
    code, text = spanloom("show", "kept", tmp_path / "out")
    assert code == 0
    assert "the run was redacted" in text and secret not in text
    code, text = spanloom("show", "filtered", tmp_path / "out")
    assert code == 2
    assert secret not in text


@pytest.mark.parametrize("name", ["trl", "atif-files"])
def test_training_rows_and_loose_files_are_shown(spanloom, training_run, name):
    text = spanloom("show", dumps.SUBAGENT, training_run / name)[1]
    assert f"as {name}" in text and "no longer" not in text
    assert [line.replace('": "', '":"') for line in said(text)] == [
        line.replace('": "', '":"') for line in said(spanloom("show", dumps.SUBAGENT, EXAMPLES)[1])
    ]
    assert "tags error_heavy, tool_loop" in spanloom("show", dumps.TOOL_LOOP, training_run / name)[1]


def test_a_row_that_a_training_set_left_out_says_why(spanloom, training_run):
    text = spanloom("show", dumps.CUT, training_run / "trl")[1]
    assert "Left out of trl: incomplete" in text and "Left out of openai-sft: incomplete" in text
    assert "turn 1 of main [input_cut]" in text


def test_a_run_that_cannot_be_read_back_is_shown_from_its_inputs(spanloom, training_run, tmp_path):
    run = amended(training_run, tmp_path / "run", options={"to": ["parquet"]})
    text = spanloom("show", dumps.RETRY, run)[1]
    assert "its parquet output cannot be shown" in text and "64.90 EUR" in text
    code, text = spanloom("show", dumps.RETRY, run, "--no-inputs")
    assert code == 2 and "its parquet output cannot be shown" in text


def test_a_trace_is_gathered_from_every_stretch_and_archive(spanloom, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_RANGE_BYTES", 700)
    others = [call(f"other-{number}", "pad " * number) for number in range(60)]
    spans = [call("t", "pad " * 20 * number, span_id=f"c{number}", second=number) for number in range(13)]
    ids_last = [dict(reversed(span.items())) for span in spans]
    write(tmp_path / "a.jsonl", [each for at in range(12) for each in (*others[5 * at : 5 * at + 5], ids_last[at])])
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(json.dumps({"spans": spans[12:]}, indent=1).encode()))
    for path in (tmp_path, tmp_path / "*.json*"):
        assert "Spans (13)" in spanloom("show", "t", path)[1]


def test_each_otlp_spelling_of_an_id_is_found(spanloom, tmp_path):
    raw = bytes.fromhex("fbffbf0123456789abcdef0123fbffbf")
    spellings = [raw.hex(), raw.hex().upper(), base64.b64encode(raw).decode(), base64.urlsafe_b64encode(raw).decode()]
    for number, spelling in enumerate(spellings):
        span = call(None, f"Question {number}", span_id=f"c{number}", second=number, traceId=spelling)
        write(tmp_path / f"{number}.json", [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}])
    assert "Spans (4)" in spanloom("show", raw.hex(), tmp_path)[1]


def test_an_id_that_the_job_made_up_is_found(spanloom, tmp_path):
    dump = write(tmp_path / "d.json", [[call(None)]])
    run_job(Config(inputs=[str(dump)], out=str(tmp_path / "out")))
    trace_id = json.loads(next(tmp_path.glob("out/chat/*")).read_text())["trace_id"]
    assert "Hello?" in spanloom("show", trace_id, dump)[1]


def test_damage_that_may_have_cost_the_trace_a_span_is_shown(spanloom, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(call("t")) + "\n" + json.dumps(call("t", span_id="c2"))[:90] + "\n")
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(call("other")).encode())[:-20])
    text = spanloom("show", "t", tmp_path)[1]
    assert "Record rejected: invalid_json" in text and "span_unreadable (1)" in text
    assert "File rejected: file_cut" in text
    assert "b.jsonl.gz was not read to its end" in spanloom("show", "absent", tmp_path)[1]


def test_a_deep_tree_keeps_its_lines_short(spanloom, tmp_path):
    chain = [
        {"trace_id": "t", "span_id": f"s{at + 1}", "parent_span_id": f"s{at}", "attributes": {}} for at in range(300)
    ]
    text = spanloom("show", "t", write(tmp_path / "d.jsonl", [*chain, call("t", parent_span_id="s300")]))[1]
    assert "300> chat" in text
    assert max(map(len, text.splitlines()[2:])) < 160


def test_neither_command_imports_beam(example_run, tmp_path):
    script = (
        "import sys; from spanloom_beam.cli import main; trace, run, page = sys.argv[1:];"
        "assert main(['show', trace, run]) == main(['report', run, '--out', page]) == 0;"
        "assert 'apache_beam' not in sys.modules"
    )
    arguments = [sys.executable, "-c", script, dumps.RETRY, example_run, tmp_path / "page.html"]
    assert subprocess.run(arguments, capture_output=True, check=False).returncode == 0


def test_the_manual_shows_what_the_command_prints(spanloom, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parents[1])
    with open("docs/inspect.md", encoding="utf-8") as manual:
        assert spanloom("show", dumps.RETRY, "examples/spans")[1] in manual.read()
