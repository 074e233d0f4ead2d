"""Langfuse's OpenAI wrapper, or its LangChain callback."""

import sys
from functools import partial

import kit
from langfuse import get_client

langfuse = get_client()
if sys.argv[1] == "langchain":
    import langchain_agent
    from langfuse.langchain import CallbackHandler

    converse = partial(langchain_agent.converse, config={"callbacks": [CallbackHandler()]})
else:
    from clients import converse
    from langfuse import openai  # noqa: F401 - Importing it patches the SDK.

kit.run(converse, root=lambda name: langfuse.start_as_current_observation(name=name), flush=langfuse.flush)
