"""The conversation through OpenAI's Agents SDK. Other providers' models go through LiteLLM."""

import asyncio

import agents
import kit
from agents.extensions.models.litellm_model import LitellmModel
from openai import AsyncOpenAI

agents.set_trace_processors([])  # The default one reports to OpenAI.


async def run(api, scenario):
    own = {"chat": agents.OpenAIChatCompletionsModel, "responses": agents.OpenAIResponsesModel}
    model = own[api](kit.MODELS[api], AsyncOpenAI()) if api in own else LitellmModel(f"{api}/{kit.MODELS[api]}")
    options = {"model": model, "model_settings": agents.ModelSettings(include_usage=True)}
    tools = list(map(agents.function_tool, kit.TOOLS))
    if scenario == "team":
        inner = agents.Agent("archivist", instructions=kit.ARCHIVIST["system"], tools=tools[:1], **options)

        @agents.function_tool
        async def archivist(request: str) -> str:
            """Ask the archivist."""
            return (await agents.Runner.run(inner, request)).final_output

        agent = agents.Agent("desk", instructions=kit.TEAM["system"], tools=[archivist], **options)
        await agents.Runner.run(agent, kit.TEAM["question"])
        return
    agent = agents.Agent("desk", instructions=kit.SYSTEM, tools=tools, **options)
    if scenario != "stream":
        await agents.Runner.run(agent, kit.TURNS)
        return
    async for _ in agents.Runner.run_streamed(agent, kit.TURNS).stream_events():
        pass


def converse(api, scenario):
    asyncio.run(run(api, scenario))
