"""The conversation as a tool loop over DSPy's `LM`."""

import json

import clients
import dspy
import kit


def converse(api, scenario):
    model = dspy.LM(f"{'openai' if api == 'chat' else api}/{kit.MODELS[api]}", cache=False)
    tools = [{"type": "function", "function": schema} for schema in clients.SCHEMAS]
    history = [{"role": "system", "content": kit.SYSTEM}, *kit.TURNS]
    while isinstance(reply := model(messages=history, tools=tools)[0], dict) and reply.get("tool_calls"):
        calls = [each if isinstance(each, dict) else each.model_dump() for each in reply["tool_calls"]]
        history = [*history, {"role": "assistant", "content": reply["text"], "tool_calls": calls}]
        for each in calls:
            value, _ = clients.call(each["function"]["name"], json.loads(each["function"]["arguments"]))
            history.append({"role": "tool", "tool_call_id": each["id"], "content": clients.as_text(value)})
