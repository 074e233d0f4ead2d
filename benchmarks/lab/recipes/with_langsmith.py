"""LangSmith's OpenTelemetry export, from LangChain or from its wrappers of the providers' SDKs."""

import sys
from functools import partial
from importlib import import_module

import kit
import langsmith
from langsmith import wrappers
from langsmith.run_trees import get_cached_client

WRAPPERS = {"OpenAI": wrappers.wrap_openai, "Anthropic": wrappers.wrap_anthropic, "Client": wrappers.wrap_gemini}

kit.export()
converse = import_module(sys.argv[1]).converse
if sys.argv[1] == "clients":
    converse = partial(converse, wrap=lambda client: WRAPPERS[type(client).__name__](client))
kit.run(converse, root=langsmith.trace, flush=get_cached_client().flush)
