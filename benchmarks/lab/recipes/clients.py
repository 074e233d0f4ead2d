"""The conversation as a hand-written tool loop over each provider's own SDK. An SDK is imported when it is used."""

import json

from kit import MODELS, SCRIPT, SYSTEM, TOOLS, TURNS

SCHEMAS = SCRIPT["tools"]


def converse(api, scenario, wrap=lambda client: client):
    {"chat": chat, "responses": responses, "anthropic": messages, "gemini": gemini, "bedrock": bedrock}[api](
        scenario == "stream", wrap
    )


def call(name, arguments):
    """A tool's result, and whether it failed."""
    try:
        return next(tool for tool in TOOLS if tool.__name__ == name)(**arguments), False
    except RuntimeError as error:
        return f"Error: {error}", True


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def chat(stream, wrap):
    from openai import OpenAI

    chat_loop(wrap(OpenAI()).chat.completions.create, MODELS["chat"], stream)


def chat_loop(create, model, stream):
    history = [{"role": "system", "content": SYSTEM}, *TURNS]
    options = {"model": model, "tools": [{"type": "function", "function": schema} for schema in SCHEMAS]}
    while True:
        if stream:
            text, calls = joined(
                create(messages=history, stream=True, stream_options={"include_usage": True}, **options)
            )
        else:
            reply = create(messages=history, **options).choices[0].message
            text, calls = reply.content, [each.model_dump(exclude_none=True) for each in reply.tool_calls or ()]
        if not calls:
            return
        history = [*history, {"role": "assistant", "content": text or None, "tool_calls": calls}]
        for each in calls:
            value, _ = call(each["function"]["name"], json.loads(each["function"]["arguments"]))
            history.append({"role": "tool", "tool_call_id": each["id"], "content": as_text(value)})


def joined(chunks):
    text, calls = "", []
    for delta in (choice.delta for chunk in chunks for choice in chunk.choices):
        text += delta.content or ""
        for part in delta.tool_calls or ():
            if part.function.name:
                function = {"name": part.function.name, "arguments": ""}
                calls.append({"id": part.id, "type": "function", "function": function})
            calls[-1]["function"]["arguments"] += part.function.arguments or ""
    return text, calls


def responses(stream, wrap):
    from openai import OpenAI

    client, history = wrap(OpenAI()), TURNS
    options = {"model": MODELS["responses"], "tools": [{"type": "function", **schema} for schema in SCHEMAS]}
    while True:
        reply = client.responses.create(instructions=SYSTEM, input=history, stream=stream, **options)
        output = (list(reply)[-1].response if stream else reply).output
        if not (calls := [item for item in output if item.type == "function_call"]):
            return
        history = [*history, *(item.model_dump(exclude_none=True) for item in output)]
        for each in calls:
            value, _ = call(each.name, json.loads(each.arguments))
            history.append({"type": "function_call_output", "call_id": each.call_id, "output": as_text(value)})


def messages(stream, wrap):
    from anthropic import Anthropic

    client, history = wrap(Anthropic()), TURNS
    tools = [{"name": s["name"], "description": s["description"], "input_schema": s["parameters"]} for s in SCHEMAS]
    options = {"model": MODELS["anthropic"], "max_tokens": 2048, "system": SYSTEM, "tools": tools}
    while True:
        if stream:
            with client.messages.stream(messages=history, **options) as events:
                list(events)
                reply = events.get_final_message()
        else:
            reply = client.messages.create(messages=history, **options)
        results = []
        for block in (block for block in reply.content if block.type == "tool_use"):
            value, failed = call(block.name, block.input)
            result = {"type": "tool_result", "tool_use_id": block.id, "content": as_text(value)}
            results.append(result | {"is_error": failed})
        if not results:
            return
        history = [*history, {"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def gemini(stream, wrap):
    from google.genai import Client, types

    client, roles = wrap(Client()), {"user": "user", "assistant": "model"}
    history = [types.Content(role=roles[turn["role"]], parts=[types.Part(text=turn["content"])]) for turn in TURNS]
    config = types.GenerateContentConfig(system_instruction=SYSTEM, tools=[types.Tool(function_declarations=SCHEMAS)])
    while True:
        options = {"model": MODELS["gemini"], "contents": history, "config": config}
        models = client.models
        chunks = models.generate_content_stream(**options) if stream else [models.generate_content(**options)]
        parts, results = [part for chunk in chunks for part in chunk.candidates[0].content.parts], []
        for each in (part.function_call for part in parts if part.function_call):
            value, failed = call(each.name, each.args)
            response = value if isinstance(value, dict) else {"error" if failed else "output": value}
            results.append(types.Part.from_function_response(name=each.name, response=response))
        if not results:
            return
        history = [*history, types.Content(role="model", parts=parts), types.Content(role="user", parts=results)]


def bedrock(stream, wrap):
    import boto3

    client = wrap(boto3.client("bedrock-runtime"))
    history = [{"role": turn["role"], "content": [{"text": turn["content"]}]} for turn in TURNS]
    specs = [
        {"name": s["name"], "description": s["description"], "inputSchema": {"json": s["parameters"]}} for s in SCHEMAS
    ]
    options = {"modelId": MODELS["bedrock"], "system": [{"text": SYSTEM}]}
    options["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
    while True:
        if stream:
            blocks = bedrock_blocks(client.converse_stream(messages=history, **options)["stream"])
        else:
            blocks = client.converse(messages=history, **options)["output"]["message"]["content"]
        results = []
        for use in (block["toolUse"] for block in blocks if "toolUse" in block):
            value, failed = call(use["name"], use["input"])
            content = [{"json" if isinstance(value, dict) else "text": value}]
            status = "error" if failed else "success"
            results.append({"toolResult": {"toolUseId": use["toolUseId"], "content": content, "status": status}})
        if not results:
            return
        history = [*history, {"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def bedrock_blocks(events):
    blocks, use, text = [], None, ""
    for event in events:
        if start := event.get("contentBlockStart"):
            use = start["start"]["toolUse"]
        elif change := event.get("contentBlockDelta"):
            text += change["delta"]["toolUse"]["input"] if use else change["delta"]["text"]
        elif "contentBlockStop" in event:
            blocks.append({"toolUse": use | {"input": json.loads(text)}} if use else {"text": text})
            use, text = None, ""
    return blocks
