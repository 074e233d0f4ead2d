"""The conversation through LlamaIndex's `FunctionAgent`."""

import asyncio

import kit
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.llms.anthropic import Anthropic
from llama_index.llms.bedrock_converse import BedrockConverse


async def ask(api, scenario):
    model = {"anthropic": Anthropic, "bedrock": BedrockConverse}[api](model=kit.MODELS[api])
    agent = FunctionAgent(llm=model, system_prompt=kit.SYSTEM, tools=kit.TOOLS, streaming=scenario == "stream")
    await agent.run(kit.QUESTION, chat_history=[ChatMessage(**turn) for turn in kit.EARLIER])


def converse(api, scenario):
    asyncio.run(ask(api, scenario))
