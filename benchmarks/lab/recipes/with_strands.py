"""Strands Agents' own instrumentation."""

import kit
from strands import Agent, models, tool


def model_of(api, stream):
    name = kit.MODELS[api]
    return {
        "chat": lambda: models.OpenAIModel(model_id=name),
        "responses": lambda: models.OpenAIResponsesModel(model_id=name),
        "anthropic": lambda: models.AnthropicModel(model_id=name, max_tokens=2048),
        "gemini": lambda: models.GeminiModel(model_id=name),
        "bedrock": lambda: models.BedrockModel(model_id=name, streaming=stream),
    }[api]()


def converse(api, scenario):
    def agent(system, tools, **options):
        model, tools = model_of(api, scenario == "stream"), [tool(each) for each in tools]
        return Agent(model, system_prompt=system, tools=tools, callback_handler=None, **options)

    def archivist(request: str) -> str:
        """Ask the archivist."""
        return str(agent(kit.ARCHIVIST["system"], [kit.find_book], name="archivist")(request))

    if scenario == "team":
        agent(kit.TEAM["system"], [archivist])(kit.TEAM["question"])
    else:
        history = [{"role": turn["role"], "content": [{"text": turn["content"]}]} for turn in kit.EARLIER]
        agent(kit.SYSTEM, kit.TOOLS, messages=history)(kit.QUESTION)


kit.export()
kit.run(converse)
