"""What the converters write is accepted by each format's own package or schema."""

import json
from collections.abc import Iterable

import atif.v1
import pytest
from hypothesis import given, settings
from jsonschema import Draft202012Validator
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import Response, ResponseInputItemParam
from pydantic import TypeAdapter

from tests.edges.build import dumped
from tests.edges.runs import chats, trajectories

few = settings(max_examples=15)
GEN_AI_SCHEMAS = {
    "gen_ai.input.messages": "input-messages",
    "gen_ai.output.messages": "output-messages",
    "gen_ai.system_instructions": "system-instructions",
    "gen_ai.tool.definitions": "tool-definitions",
}


@pytest.fixture(scope="module")
def schemas(shared):
    def load(name):
        return json.loads((shared / "public" / "schemas" / f"{name}.json").read_text())

    components = load("ogx__openresponses-spec")["components"]
    found = {attribute: load(f"otel__gen-ai-{name}") for attribute, name in GEN_AI_SCHEMAS.items()}
    for name in ("ItemParam", "ResponseResource"):
        found[name] = {"$ref": f"#/components/schemas/{name}", "components": components}
    return {name: Draft202012Validator(schema) for name, schema in found.items()}


@pytest.fixture(scope="module")
def openai_types():
    return TypeAdapter(ChatCompletionMessageParam), TypeAdapter(ResponseInputItemParam)


def read_through(value):
    """The openai types check the items of a list, such as tool calls or parts, only as each is read."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        for item in value.values() if isinstance(value, dict) else value:
            read_through(item)


@few
@given(chats(), trajectories())
def test_the_atif_and_openai_packages_accept_the_output(openai_types, chat, trajectory):
    message_type, item_type = openai_types
    converted = trajectory.to_responses()
    for each in (chat, converted):
        atif.v1.Trajectory.model_validate_json(each.to_atif().to_json())
    for response in converted.responses or ():
        Response.model_validate(response.model_dump())
    for item in converted.items + chat.to_responses().items:
        read_through(item_type.validate_python(item))
    for message in trajectory.to_chat().messages:
        written = dumped(message)
        if message.role == "tool" and isinstance(message.content, list):
            # `to_chat` keeps an image that a tool returned, though OpenAI allows images only in user messages.
            read_through(message_type.validate_python({"role": "user", "content": written["content"]}))
            written["content"] = [part for part in written["content"] if part["type"] != "image_url"]
        read_through(message_type.validate_python(written))


@few
@given(chats(), trajectories())
def test_items_and_responses_satisfy_the_openresponses_schema(schemas, chat, trajectory):
    converted = trajectory.to_responses()
    for item in converted.items + chat.to_responses().items:
        schemas["ItemParam"].validate(item)
    for response in converted.responses or ():
        schemas["ResponseResource"].validate(response.model_dump(mode="json"))


@few
@given(trajectories())
def test_otlp_attributes_satisfy_the_gen_ai_schemas(schemas, trajectory):
    spans = trajectory.to_otel().to_otlp()["resourceSpans"][0]["scopeSpans"][0]["spans"]
    pairs = [pair for span in spans for pair in span["attributes"] if pair["key"] in GEN_AI_SCHEMAS]
    assert pairs
    for pair in pairs:
        schemas[pair["key"]].validate(json.loads(pair["value"]["stringValue"]))
