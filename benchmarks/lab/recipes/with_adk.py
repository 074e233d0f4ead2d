"""Google's Agent Development Kit. Models other than Gemini go through LiteLLM."""

import asyncio

import kit
from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.events import Event
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import ModelContent, UserContent


def report_failure(tool, args, tool_context, error):
    return {"error": str(error)}


async def converse(api, scenario):
    model = kit.MODELS[api] if api == "gemini" else LiteLlm(f"{api}/{kit.MODELS[api]}")
    if scenario == "team":
        inner = Agent(name="archivist", model=model, instruction=kit.ARCHIVIST["system"], tools=[kit.find_book])
        options = {"instruction": kit.TEAM["system"], "tools": [AgentTool(inner)]}
        question, earlier = kit.TEAM["question"], []
    else:
        options = {"instruction": kit.SYSTEM, "tools": kit.TOOLS, "on_tool_error_callback": report_failure}
        asked, answered = (turn["content"] for turn in kit.EARLIER)
        earlier = [
            Event(author="user", content=UserContent(asked)),
            Event(author="desk", content=ModelContent(answered)),
        ]
        question = kit.QUESTION
    runner = InMemoryRunner(Agent(name="desk", model=model, **options), app_name="desk")
    session = await runner.session_service.create_session(app_name="desk", user_id="staff")
    for event in earlier:
        await runner.session_service.append_event(session, event)
    config = RunConfig(streaming_mode=StreamingMode.SSE if scenario == "stream" else StreamingMode.NONE)
    ids = {"user_id": "staff", "session_id": session.id}
    async for _ in runner.run_async(**ids, new_message=UserContent(question), run_config=config):
        pass


kit.export()
kit.run(lambda **run: asyncio.run(converse(**run)))
