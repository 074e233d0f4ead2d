import json
from collections import Counter
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from pydantic import TypeAdapter

from spanloom_beam.cli.summary import summary

from .dumps import ANSWER, ASK, Config, Output, calls, conversation, result, says, thinks

LEFT_OUT = {
    "judged": "side_call",
    "only-judge": "side_call",
    "only-tool": "side_call",
    "failed": "failed",
    "stopped": "incomplete",
    "file": "content_loss",
    "pending": "unpaired_call",
    "blank": "no_final_answer",
    "bad-arguments": "invalid_arguments",
}


@pytest.mark.parametrize(
    ("name", "own"),
    [("openai-sft", {"dotted": "invalid_tool_name"}), ("trl", {"image": "has_image", "huge": "number_too_large"})],
)
def test_each_row_is_written_or_recorded_with_its_reason(night, name, own):
    excluded = [row for row in night.rows("excluded") if row["format"] == name]
    assert {row["trace_id"]: row["reason"] for row in excluded} == LEFT_OUT | own
    assert night.manifest["excluded"][name] == Counter((LEFT_OUT | own).values())
    written = night.rows("trl" if name == "trl" else "openai-sft-index")
    assert sorted(row["id"] for row in written + excluded) == sorted(row["id"] for row in night.rows("chat"))
    assert night.manifest["rows"][name] == len(written)
    assert f"of {name}: side_call 3" in summary(night.manifest, Config())


def test_left_out_rows_are_not_rejections(night):
    assert [row["reason"] for row in night.rows("rejected")] == ["invalid_json"]


def test_a_conversation_that_ends_in_a_result_or_has_no_prompt_is_left_out(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    ending = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "x"}]
    hello = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    rows = [
        {"trace_id": "result", "messages": hello[:1] + ending},
        {"trace_id": "alone", "messages": hello[1:]},
        {"trace_id": "side", "kind": "side", "messages": hello},
    ]
    output = Output(tmp_path, rows, source="chat", to=["trl"])
    reasons = {row["trace_id"]: row["reason"] for row in output.rows("excluded")}
    assert reasons == {"result": "no_final_answer", "alone": "no_prompt", "side": "side_call"}


def test_the_openai_types_take_every_key(night):
    adapters = {
        "messages": TypeAdapter(ChatCompletionMessageParam),
        "tools": TypeAdapter(ChatCompletionFunctionToolParam),
    }
    for row in night.rows("openai-sft"):
        for key, values in row.items():
            assert values
            for value in values:
                # Validation drops the keys that it does not know, and leaves lists to be checked as they are read.
                assert json.loads(json.dumps(adapters[key].validate_python(value), default=list)) == value
                assert None not in value.values()


def test_openai_rows_keep_the_models_arguments(night):
    ids = [entry["trace_id"] for entry in night.rows("openai-sft-index")]
    rows = dict(zip(ids, night.rows("openai-sft"), strict=True))
    assert rows["tools"]["messages"][2]["tool_calls"][0]["function"]["arguments"] == '{"city": "Oslo"}'
    assert [tool["function"]["name"] for tool in rows["tools"]["tools"]] == ["weather", "clock"]
    assert rows["no-arguments"]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_the_index_matches_name_for_name_and_line_for_line(tmp_path):
    spans = [span for n in range(60) for span in conversation(f"t{n}", says("user", f"t{n}"), ANSWER)]
    output = Output(tmp_path, spans, to=["openai-sft"], shard_mb=0.002)
    shards, indexes = output.paths("openai-sft/"), output.paths("openai-sft-index/")
    assert 1 < len(shards) < 10
    for shard, index in zip(shards, indexes, strict=True):
        assert shard.name == index.name
        for line, entry in zip(shard.read_bytes().splitlines(), index.read_bytes().splitlines(), strict=True):
            assert json.loads(entry)["sha256"] == sha256(line).hexdigest()
            assert json.loads(entry)["trace_id"] == json.loads(line)["messages"][0]["content"]


def test_trl_rows_have_object_arguments_and_no_null(night):
    row = night.main("trl", "tools")
    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    assert row["messages"][2:] == [
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "call00001", "type": "function", "function": function}],
        },
        {"role": "tool", "content": "Snow.", "tool_call_id": "call00001", "name": "weather"},
        {"role": "assistant", "content": "It snows."},
    ]
    assert row["losses"] == [{"code": "reasoning_dropped", "count": 2}]


def test_reasoning_and_images_on_request(tmp_path, night_records):
    again = conversation("retry", ASK, says("assistant", thinks("Lost."), "It s"), prefix="f", status="error")
    again += conversation(
        "retry", ASK, says("assistant", calls()), result(), says("assistant", thinks("Kept."), "Yes.")
    )
    output = Output(tmp_path, night_records + again, to=["trl", "chat"], trl={"reasoning": True, "images": True})
    for trace_id, expected in ("tools", ["Ask the tool.", "Now answer."]), ("retry", [None, "Kept."]):
        messages = output.main("trl", trace_id)["messages"]
        assert [each.get("reasoning_content") for each in messages if each["role"] == "assistant"] == expected
    assert output.main("trl", "tools")["losses"] == []
    assert output.main("chat", "tools")["losses"] == [{"code": "reasoning_dropped", "count": 2}]
    assert "reasoning_content" not in json.dumps(output.rows("chat"))
    assert output.main("trl", "image")["images"] == ["https://example.com/sky.png"]
    image = {"type": "image"}
    assert output.main("trl", "image")["messages"][0]["content"] == [{"type": "text", "text": "And here?"}, image]


def template(name):
    """One of the templates that TRL ships, set up as `transformers` sets one up."""
    if not (spec := find_spec("trl")):
        pytest.skip("trl is not installed")

    def refuse(message):
        raise AssertionError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **how: json.dumps(
        value, ensure_ascii=ensure_ascii, **how
    )
    environment.globals |= {"raise_exception": refuse, "strftime_now": str, "bos_token": "<s>", "eos_token": "</s>"}
    return environment.from_string((Path(spec.origin).parent / "chat_templates" / f"{name}.jinja").read_text())


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_1", "gptoss", "mistral_nemo"])
def test_real_chat_templates_render_trl_rows(night, name):
    render = template(name).render
    rows = [row for row in night.rows("trl") if row["trace_id"] != "loop"]  # Mistral wants ids of nine characters.
    texts = {row["id"]: render(messages=row["messages"], tools=row["tools"] or None) for row in rows}
    text = texts[night.main("trl", "tools")["id"]]
    for expected in ('{"city": "Oslo"}', "The weather in a city.", "Snow.", "It snows."):
        assert expected in text
    assert not any("None" in text or '\\"city' in text for text in texts.values())
