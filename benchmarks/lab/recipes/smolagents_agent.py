"""The question as the task of a smolagents `ToolCallingAgent`."""

import kit
import smolagents


def tool_of(schema, function):
    inputs = {name: inner | {"description": name} for name, inner in schema["parameters"]["properties"].items()}
    members = {"name": schema["name"], "description": schema["description"], "inputs": inputs, "output_type": "any"}
    members |= {"skip_forward_signature_validation": True, "forward": staticmethod(function)}
    return type("LabTool", (smolagents.Tool,), members)()


def converse(api, scenario):
    model = smolagents.LiteLLMModel(f"{api}/{kit.MODELS[api]}")
    tools = list(map(tool_of, kit.SCRIPT["tools"], kit.TOOLS, strict=True))
    agent = smolagents.ToolCallingAgent(tools, model, instructions=kit.SYSTEM, max_steps=6, verbosity_level=-1)
    # The script's answer calls no `final_answer` tool, so the run is ended when it comes.
    for step in agent.run(kit.QUESTION, stream=True):
        if isinstance(step, smolagents.ActionStep) and step.step_number == len(kit.SCRIPT["replies"]):
            agent.interrupt()
