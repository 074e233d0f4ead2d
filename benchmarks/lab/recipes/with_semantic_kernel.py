"""Semantic Kernel, whose messages go through Python's logging."""

import asyncio
import logging

import kit
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from semantic_kernel import Kernel
from semantic_kernel.connectors.ai import FunctionChoiceBehavior
from semantic_kernel.connectors.ai.anthropic import AnthropicChatCompletion
from semantic_kernel.connectors.ai.bedrock import BedrockChatCompletion
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.contents import ChatHistory
from semantic_kernel.functions import kernel_function

SERVICES = {"chat": OpenAIChatCompletion, "anthropic": AnthropicChatCompletion, "bedrock": BedrockChatCompletion}


async def converse(api, scenario):
    kernel, history = Kernel(), ChatHistory(system_message=kit.SYSTEM)
    kernel.add_functions("library", [kernel_function(tool) for tool in kit.TOOLS])
    for turn in kit.TURNS:
        history.add_message(turn)
    service = SERVICES[api](**{"model_id" if api == "bedrock" else "ai_model_id": kit.MODELS[api]})
    settings = service.get_prompt_execution_settings_class()(function_choice_behavior=FunctionChoiceBehavior.Auto())
    if scenario == "stream":
        async for _ in service.get_streaming_chat_message_contents(history, settings, kernel=kernel):
            pass
    else:
        await service.get_chat_message_contents(history, settings, kernel=kernel)


kit.export()
logger = logging.getLogger("semantic_kernel")
logger.addHandler(LoggingHandler())
logger.setLevel(logging.INFO)
kit.run(lambda **run: asyncio.run(converse(**run)))
