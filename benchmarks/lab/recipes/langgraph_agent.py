"""The conversation through `create_react_agent`, as it was written before LangChain 1."""

from kit import MODELS, SYSTEM, TOOLS, TURNS
from langchain.chat_models import init_chat_model
from langgraph.prebuilt import create_react_agent


def converse(api, scenario):
    model = init_chat_model(MODELS[api], model_provider="openai" if api == "chat" else api, stream_usage=True)
    agent = create_react_agent(model, TOOLS, prompt=SYSTEM)
    list(agent.stream({"messages": TURNS}, stream_mode="messages" if scenario == "stream" else "values"))
