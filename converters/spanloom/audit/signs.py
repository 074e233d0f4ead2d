"""What the attributes that are left on a span hint at, judged by their names alone."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from spanloom.jsonio import Json
from spanloom.spans.printed import read_printed
from spanloom.spans.values import parsed

LONG = 200
"""A text of this many characters could be part of a conversation."""


class Hint(Enum):
    """Each value is matched against the end of a name, in lower case and with `_` between its words."""

    NOTHING = r"tool_definitions|stack_?trace|json_schema|billing"
    PREVIOUS_RESPONSE = r"previous_(response|interaction)(_id)?"
    REFERENCE = r"(messages|instructions?|definitions|prompt|input|output|content|completion|body)_ref"
    FINISH_REASON = r"(finish|stop|done)_reasons?"
    MESSAGE_COUNT = r"(?<!output_)(?<!response_)(messages?_count|num_messages|messages_original_length)"
    PROMPT = r"system_(prompt|instructions?|message)|preamble"
    TOOL_CALLS = r"(tool|function)_calls|function_call_name"
    CUT = r"(input|output|messages|prompt|conversation|content)_(is_|was_)?truncated"
    TOKENS = r"(input|prompt)_tokens?(_count)?|token_count_prompt|tokens_in"
    USAGE = r"usage(_details|_metadata)?"
    MODEL = r"model(_name|_id)?"
    TEXT = r"(?!)"
    """Any other attribute whose value is a long text."""


class Sign(NamedTuple):
    hint: Hint
    name: str
    value: Any


_WORD_BREAK = re.compile(r"[.\-]|(?<=[a-z])(?=[A-Z])")
_ENDINGS = [(hint, re.compile(rf"(?:^|_)(?:{hint.value})$")) for hint in Hint]
_NOTHING, _TEXT = Hint.NOTHING, Hint.TEXT


@lru_cache(maxsize=4096)
def _hint(prefix: str, key: str) -> tuple[Hint, str]:
    name = f"{prefix}.{key}" if prefix else key
    words = _WORD_BREAK.sub("_", name[-100:]).lower()
    return next((hint for hint, ending in _ENDINGS if ending.search(words)), _TEXT), name


def signs_in(attributes: Json) -> list[Sign]:
    signs = []
    pending = [("", attributes)]
    for prefix, members in pending:
        for key, value in members.items():
            if not value:
                continue
            hint, name = _hint(prefix, key)
            if hint is _TEXT:
                if type(value) is dict:
                    pending.append((name[-200:], value))
                elif (type(value) is str and len(value) >= LONG) or (type(value) is list and len(str(value)) >= LONG):
                    signs.append(Sign(hint, name, value))
            elif hint is not _NOTHING:
                signs.append(Sign(hint, name, value))
                if type(value) is dict:
                    pending.append((name[-200:], value))
    return signs


def sentences_in(value: Any) -> Iterator[str]:
    """The texts of several words in a value, which may be JSON text or a printed Python value."""
    pending = [value]
    for item in pending:
        if type(item) is str:
            inner = read_printed(parsed(item))
            if inner is not item:
                pending.append(inner)
            elif item.count(" ") >= 4 or (len(item) >= 40 and not item.isascii()):
                yield item
        elif type(item) is dict:
            pending += item.values()
        elif type(item) is list:
            pending += item
