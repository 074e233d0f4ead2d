"""Counting a training row's tokens, with a Hugging Face tokenizer."""

import os
from functools import lru_cache
from typing import Any

from spanloom import jsonio
from spanloom.jsonio import Json

_PER_MESSAGE = 4
"""What a chat template adds around a message: its role, and marks for its start and end."""


@lru_cache(maxsize=4)
def load_tokenizer(name: str) -> Any:
    """From a `tokenizer.json`, a folder that holds one, or a model's name on the Hub. Raises `ValueError`."""
    try:
        from tokenizers import Tokenizer, set_max_threads
    except ImportError:
        raise ValueError("counting tokens needs the extra: pip install 'spanloom[tokens]'") from None
    set_max_threads(1)  # The job has its own workers, and a pool of threads would not survive their fork.
    path = os.path.join(name, "tokenizer.json") if os.path.isdir(name) else name
    try:
        tokenizer = Tokenizer.from_file(path) if path.endswith(".json") else Tokenizer.from_pretrained(name)
    except Exception as error:  # noqa: BLE001 - The library raises plain `Exception`.
        raise ValueError(f"cannot load the tokenizer {name}: {str(error).strip().partition(chr(10))[0]}") from None
    tokenizer.truncation = tokenizer.padding = None
    return tokenizer.compile()


def count_tokens(name: str, messages: list[Json], tools: list[Json]) -> int:
    """The tokens of all text, calls and tool definitions. Images are not counted."""
    texts = [jsonio.as_text(tools)] if tools else []
    for message in messages:
        content = message.get("content") or ""
        texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        texts.append(message.get("reasoning_content", ""))
        for call in message.get("tool_calls", ()):
            texts += call["function"]["name"], jsonio.as_text(call["function"]["arguments"])
    encode = load_tokenizer(name).encode
    return sum(len(encode(text, add_special_tokens=False)) for text in texts if text) + _PER_MESSAGE * len(messages)
