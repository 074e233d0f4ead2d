"""The conversation as a tool loop over LiteLLM."""

import clients
import kit
import litellm


def converse(api, scenario):
    clients.chat_loop(litellm.completion, f"{api}/{kit.MODELS[api]}", scenario == "stream")
