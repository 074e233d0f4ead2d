"""The question as the one task of a CrewAI crew."""

import crewai
import kit
from crewai.tools import tool

PROVIDERS = {"chat": "openai"}


def converse(api, scenario):
    model = crewai.LLM(model=f"{PROVIDERS.get(api, api)}/{kit.MODELS[api]}", stream=scenario == "stream")
    tools = [tool(function.__name__)(function) for function in kit.TOOLS]
    agent = crewai.Agent(role="desk", goal="Help.", backstory=kit.SYSTEM, llm=model, tools=tools)
    task = crewai.Task(description=kit.QUESTION, expected_output="Python", agent=agent)
    crewai.Crew(agents=[agent], tasks=[task]).kickoff()
