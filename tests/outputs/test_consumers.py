"""What Harbor, TRL, fine-tuning services and OpenTelemetry ask of the files that they are given."""

import ast
import base64
import json
from importlib.metadata import distribution

from spanloom.spans.otlp import key_values
from spanloom_beam import dataset_args

from .dumps import ANSWER, ASK, Output, conversation, says, with_subagent
from .test_files import assert_listed

PICTURE = b"\x89PNG\r\n"


def inline(kind="png", data=PICTURE):
    return {
        "type": "blob",
        "modality": "image",
        "mime_type": f"image/{kind}",
        "content": base64.b64encode(data).decode(),
    }


def test_inline_images_become_files_that_a_harbor_document_can_name(tmp_path):
    linked = {"type": "uri", "modality": "image", "uri": "https://example.com/sky.png"}
    asked = says("user", "These?", inline(), inline(), linked)
    records = [*conversation("one", asked, ANSWER), *conversation("two", asked, ANSWER)]
    for overwrite in (False, True):
        output = Output(tmp_path, records, to=["atif-files", "atif"], overwrite=overwrite)
    assert_listed(output)
    assert len(output.paths("atif-media/")) == len(output.paths("atif-files/")) == 2
    for path in output.paths("atif-files/"):
        *files, url = (part["source"]["path"] for part in json.loads(path.read_bytes())["steps"][0]["message"][1:])
        assert ([(path.parent / name).read_bytes() for name in files], url) == ([PICTURE] * 2, linked["uri"])
    assert "data:image/png;base64," in json.dumps(output.rows("atif"))


def trl_function(name):
    """One function of TRL, whose modules cannot be imported without torch and transformers."""
    module = ast.parse(distribution("trl").locate_file("trl/data_utils.py").read_text())
    (function,) = (node for node in module.body if getattr(node, "name", None) == name)
    exec(f"from __future__ import annotations\n{ast.unparse(function)}", scope := {})
    return scope[name]


def test_trl_puts_each_image_back_where_it_was(tmp_path):
    from datasets import load_dataset

    later = [ASK, ANSWER, says("user", inline(), "This?", inline("jpeg")), says("assistant", "Snow."), ASK, ANSWER]
    records = [*conversation("later", *later), *conversation("none", says("user", "Hello."), ANSWER)]
    output = Output(tmp_path, records, to=["trl"], trl={"images": True})
    loaded = load_dataset(**dataset_args(output.folder, "trl"), cache_dir=str(tmp_path / "cache"))
    prepare = trl_function("prepare_multimodal_messages")
    found = {
        row["trace_id"]: [
            (number, part["image"].partition(";")[0])
            for number, message in enumerate(prepare(row["messages"], images=row["images"]))
            for part in message["content"]
            if part["type"] == "image"
        ]
        for row in loaded
    }
    assert found == {"later": [(2, "data:image/png"), (2, "data:image/jpeg")], "none": []}


def test_a_gif_is_kept_out_of_openai_sft(tmp_path):
    linked = {"type": "uri", "modality": "image", "uri": "https://example.com/a.GIF?size=2"}
    images = {"png": inline(), "gif": inline("gif"), "linked": linked}
    records = [span for name, image in images.items() for span in conversation(name, says("user", image), ANSWER)]
    output = Output(tmp_path, records, to=["openai-sft"])
    assert {row["trace_id"]: row["reason"] for row in output.rows("excluded")} == dict.fromkeys(
        ("gif", "linked"), "image_format"
    )


def test_otel_names_the_service_and_each_calls_provider(tmp_path):
    def names(output, trace_id):
        (line,) = (line for line in output.rows("otel") if f'"{trace_id}"' in json.dumps(line))
        (resource,) = line["resourceSpans"]
        spans = [key_values(span["attributes"]) for span in resource["scopeSpans"][0]["spans"]]
        providers = [(each["gen_ai.operation.name"], each.get("gen_ai.provider.name")) for each in spans]
        return key_values(resource["resource"]["attributes"])["service.name"], sorted(providers, key=str)

    records = with_subagent("known")
    records[0]["attributes"] |= {"gen_ai.provider.name": "openai", "service.name": "shop"}
    records[1]["attributes"] |= {"gen_ai.system": "azure.ai.openai"}
    records[-1]["attributes"] |= {"llm": {"provider": "anthropic"}}
    output = Output(tmp_path, records + conversation("bare", ASK, ANSWER), to=["otel"])
    calls = [("chat", name) for name in ("anthropic", "azure.ai.openai", "openai")]
    agents = [("invoke_agent", name) for name in ("anthropic", "openai")]
    assert names(output, "known") == ("shop", [*calls, ("execute_tool", None), *agents])
    assert names(output, "bare") == ("unknown_service", [("chat", "unknown"), ("invoke_agent", "unknown")])
    (tmp_path / "again").mkdir()
    again = Output(tmp_path / "again", output.rows("otel"), to=["otel"], redact_patterns=["shop"])
    assert (names(again, "known")[1], "shop" in json.dumps(again.rows("otel"))) == (names(output, "known")[1], False)
