"""The conversation through LangChain's `create_agent`."""

from kit import ARCHIVIST, MODELS, SYSTEM, TEAM, TOOLS, TURNS, URL, find_book
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.chat_models import init_chat_model
from langchain.messages import ToolMessage

PROVIDERS = {
    "chat": {"model_provider": "openai", "stream_usage": True},
    "responses": {"model_provider": "openai", "use_responses_api": True},
    "anthropic": {"model_provider": "anthropic"},
    "gemini": {"model_provider": "google_genai", "base_url": URL},
    "bedrock": {"model_provider": "bedrock_converse"},
}


@wrap_tool_call
def report_failure(request, handler):
    try:
        return handler(request)
    except RuntimeError as error:
        call = request.tool_call
        return ToolMessage(f"Error: {error}", tool_call_id=call["id"], name=call["name"], status="error")


def converse(api, scenario, config=None):
    model = init_chat_model(MODELS[api], **PROVIDERS[api])

    def archivist(request: str) -> str:
        """Ask the archivist."""
        agent = create_agent(model, [find_book], system_prompt=ARCHIVIST["system"], name="archivist")
        return str(agent.invoke({"messages": [("user", request)]})["messages"][-1].text)

    if scenario == "team":
        agent, turns = create_agent(model, [archivist], system_prompt=TEAM["system"]), [("user", TEAM["question"])]
    else:
        agent, turns = create_agent(model, TOOLS, system_prompt=SYSTEM, middleware=[report_failure]), TURNS
    list(agent.stream({"messages": turns}, config, stream_mode="messages" if scenario == "stream" else "values"))
