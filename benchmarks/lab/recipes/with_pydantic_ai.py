"""Pydantic AI's own instrumentation."""

import kit
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

PREFIXES = {"chat": "openai-chat", "responses": "openai-responses", "gemini": "google"}


def reserve(shelf: str, days: int) -> str:
    """Hold a book for some days."""
    raise ModelRetry(kit.SCRIPT["failure"])


async def drain(context, events):
    async for _ in events:
        pass


def converse(api, scenario):
    model = f"{PREFIXES.get(api, api)}:{kit.MODELS[api]}"

    async def archivist(request: str) -> str:
        """Ask the archivist."""
        agent = Agent(model, name="archivist", instructions=kit.ARCHIVIST["system"], tools=[kit.find_book])
        return (await agent.run(request)).output

    if scenario == "team":
        Agent(model, name="desk", instructions=kit.TEAM["system"], tools=[archivist]).run_sync(kit.TEAM["question"])
        return
    asked, answered = (turn["content"] for turn in kit.EARLIER)
    history = [ModelRequest([UserPromptPart(asked)]), ModelResponse([TextPart(answered)])]
    agent = Agent(model, name="desk", instructions=kit.SYSTEM, tools=[kit.find_book, reserve, kit.leave_note])
    agent.run_sync(kit.QUESTION, message_history=history, event_stream_handler=drain if scenario == "stream" else None)


kit.export()
Agent.instrument_all()
kit.run(converse)
