"""Microsoft Agent Framework's own instrumentation."""

import asyncio
from pkgutil import resolve_name

import kit
from agent_framework import Agent, Message

CLIENTS = {
    "anthropic": "agent_framework_anthropic:AnthropicClient",
    "gemini": "agent_framework_gemini:GeminiChatClient",
    "bedrock": "agent_framework_bedrock:BedrockChatClient",
}


async def converse(api, scenario):
    client = resolve_name(CLIENTS[api])(model=kit.MODELS[api])
    if scenario == "team":
        inner = Agent(client, kit.ARCHIVIST["system"], name="archivist", tools=[kit.find_book])
        tool = inner.as_tool(description="Ask the archivist.", arg_name="request")
        await Agent(client, kit.TEAM["system"], tools=[tool]).run(kit.TEAM["question"])
        return
    agent = Agent(client, kit.SYSTEM, name="desk", tools=kit.TOOLS)
    turns = [Message(turn["role"], [turn["content"]]) for turn in kit.TURNS]
    await (agent.run(turns, stream=True).get_final_response() if scenario == "stream" else agent.run(turns))


kit.export()
kit.run(lambda **run: asyncio.run(converse(**run)))
