"""Whether a span that no dialect reads holds an exchange with a model, however short, and with no usage to show it."""

import re
from functools import lru_cache
from typing import Any, Final

from spanloom.audit.signs import words_of
from spanloom.jsonio import Json

_PARTS: Final = {
    "model": r"model(_name|_id)?|engine|deployment",
    "prompt": r"prompts?|chat_history",
    "completion": r"completions?",
    "request": r"inputs?|request|question|query|messages?|conversation",
    "reply": r"outputs?|response|reply|answer|result|generation",
}
_ENDINGS: Final = {
    part: re.compile(rf"(?:^|_)(?:{names})(_\d+)?(_text|_content|_value|_body)?$") for part, names in _PARTS.items()
}
_LANGUAGE_MODEL: Final = re.compile(
    r"(?!.*(embed|rerank|whisper|tts)).*\b(gpt|o[134]-m|claude|gemini|gemma|llama|mi[sx]tral|qwen|deepseek|grok)",
    re.IGNORECASE,
)
_MESSAGE: Final = re.compile(r"""\brole\\*["']: ?\\*["'](user|assistant|system)\\*["']""")
_CONTENT: Final = re.compile(r"""\b(content|parts|text)\\*["']:""")
_SHOWN: Final = 1000
"""How many characters of a value are looked at."""


@lru_cache(maxsize=4096)
def _part_of(name: str) -> str | None:
    words = words_of(name)
    return next((part for part, ending in _ENDINGS.items() if ending.search(words)), None)


def outputs_in(attributes: Json) -> list[Any]:
    """The values of the attributes that are named as an output."""
    values = []
    pending = [("", attributes)]
    for prefix, members in pending:
        for key, value in members.items():
            if _part_of(prefix + key) in ("reply", "completion"):
                values.append(value)
            elif type(value) is dict:
                pending.append((f"{(prefix + key)[-200:]}.", value))
    return values


def exchange_in(attributes: Json) -> list[str]:
    """The names of the attributes that hold it, or none.

    One name proves nothing: a phone has a model, a login has a prompt, and any function has an input and an output.
    """
    found: dict[str, str] = {}
    pending = [("", attributes)]
    for prefix, members in pending:
        for key, value in members.items():
            name = prefix + key
            if type(value) is dict:
                pending.append((f"{name[-200:]}.", value))
            elif value and type(value) in (str, list):
                text, part = str(value)[:_SHOWN], _part_of(name)
                if _MESSAGE.search(text) and _CONTENT.search(text):
                    return [name]
                if part:
                    found[part] = name
                if part == "model" and _LANGUAGE_MODEL.match(text[:100]):
                    found["language model"] = name
    pairs = [("prompt", other) for other in ("model", "completion", "reply")]
    pairs += [("completion", "model"), ("language model", "request"), ("language model", "reply")]
    return [found[part] for pair in pairs if found.keys() >= set(pair) for part in pair if "model" not in part]
