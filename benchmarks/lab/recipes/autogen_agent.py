"""The conversation through AutoGen's `AssistantAgent`."""

import asyncio

import kit
from autogen_agentchat.agents import AssistantAgent
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import AssistantMessage, UserMessage
from autogen_ext.models.anthropic import AnthropicChatCompletionClient
from autogen_ext.models.openai import OpenAIChatCompletionClient

ABILITIES = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True)


def converse(api, scenario):
    client = AnthropicChatCompletionClient if api == "anthropic" else OpenAIChatCompletionClient
    streams = scenario == "stream"
    usage = {"stream_options": {"include_usage": True}} if streams and api == "chat" else {}
    asked, answered = (turn["content"] for turn in kit.EARLIER)
    earlier = [UserMessage(content=asked, source="user"), AssistantMessage(content=answered, source="desk")]
    agent = AssistantAgent(
        "desk",
        client(model=kit.MODELS[api], model_info=ABILITIES | {"family": "unknown"}, **usage),
        system_message=kit.SYSTEM,
        model_context=UnboundedChatCompletionContext(earlier),
        tools=kit.TOOLS,
        max_tool_iterations=6,
        model_client_stream=streams,
    )
    asyncio.run(agent.run(task=kit.QUESTION))
