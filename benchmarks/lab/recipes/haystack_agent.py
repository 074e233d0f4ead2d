"""The conversation through Haystack's `Agent`."""

import kit
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import create_tool_from_function
from haystack_integrations.components.generators.anthropic import AnthropicChatGenerator


def converse(api, scenario):
    model = (AnthropicChatGenerator if api == "anthropic" else OpenAIChatGenerator)(model=kit.MODELS[api])
    tools = list(map(create_tool_from_function, kit.TOOLS))
    agent = Agent(chat_generator=model, tools=tools, system_prompt=kit.SYSTEM)
    agent.run(messages=list(map(ChatMessage.from_openai_dict_format, kit.TURNS)))
