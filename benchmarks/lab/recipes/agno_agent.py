"""The conversation through Agno's `Agent`."""

import kit
from agno.agent import Agent
from agno.models.anthropic import Claude
from agno.models.google import Gemini
from agno.models.message import Message
from agno.models.openai import OpenAIChat, OpenAIResponses

CLASSES = {"chat": OpenAIChat, "responses": OpenAIResponses, "anthropic": Claude, "gemini": Gemini}


def converse(api, scenario):
    model = CLASSES[api](id=kit.MODELS[api], **({"store": False} if api == "responses" else {}))
    agent = Agent(name="desk", model=model, system_message=kit.SYSTEM, tools=kit.TOOLS, telemetry=False)
    reply = agent.run([Message(**turn) for turn in kit.TURNS], stream=scenario == "stream")
    if scenario == "stream":
        list(reply)
