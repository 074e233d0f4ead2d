"""What the attributes that are left on a span hint at, judged by their names alone."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any, Final

from spanloom.jsonio import Json
from spanloom.spans.printed import read_printed
from spanloom.spans.values import parsed

LONG: Final = 200
"""A text of this many characters could be part of a conversation."""
_MOST_OPENINGS: Final = 4
"""How many times a value may have been made text, within a value that was made text."""


class Hint(Enum):
    """Each value is matched against the end of a name, in lower case and with `_` between its words."""

    NOTHING = r"tool_definitions|stack_?trace|json_schema|billing"
    PREVIOUS_RESPONSE = r"previous_(response|interaction)(_id)?"
    REFERENCE = r"(messages|instructions?|definitions|prompt|input|output|content|completion|body)_ref"
    FINISH_REASON = r"(finish|stop|done)_reasons?(_unified|_type)?|finish_details(_type)?"
    OUTCOME = r"(end|completion|termination|incomplete|incomplete_details)_reason|stop_cause|finish|response_status"
    """May be a finish reason, or anything else. So only a value that is known to stop an answer counts."""
    MESSAGE_COUNT = (
        r"(?<!output_)(?<!response_)(?<!batch_)(?<!session_)(?<!thread_)"
        r"(messages?_count|n(um)?_messages|messages_original_length)"
    )
    PROMPT = (
        r"(system|developer)_(prompt|instructions?|message)|preamble"
        r"|(request|params|parameters|body|kwargs|agent|llm)_(system|instructions)"
    )
    LEFT_OUT = r"cached_content|dropped_attributes_count"
    TOOLS = r"tools"
    TOOL_NAME = r"tool_name"
    TOOL_CALLS = r"(tool|function)_calls|function_call_name"
    CUT = r"(input|output|messages|prompt|conversation|content)_(is_|was_)?truncated"
    STOPPED = r"(response|completion|answer)_(is_|was_)?truncated|stream_(aborted|cancell?ed|interrupted)"
    TOKENS = r"(input|prompt|output|completion|total)_tokens?(_count)?|token_count_prompt|tokens_in"
    USAGE = r"usage(_details|_metadata)?"
    MODEL = r"model(_name|_id)?"
    ROLE = r"\d+_(message_)?role"
    TEXT = r"(?!)"
    """Any other attribute whose value is a long text."""


class Sign:
    def __init__(self, hint: Hint, name: str, value: Any) -> None:
        self.hint = hint
        self.name = name
        self.value = value


_WORD_BREAK: Final = re.compile(r"[.\-/: ]|(?<=[a-z])(?=[A-Z])")
_REQUEST: Final = re.compile(r"(request|params|parameters|body|kwargs)$")
_REQUEST_MEMBER: Final = re.compile(r"""["'](system\w*|instructions|previous_?[rR]esponse_?[iI]d)["']: ?["'\[]""")
_IN_LIST: Final = re.compile(r"\.\d+\.")
_ENDINGS: Final = [(hint, re.compile(rf"(?:^|_)(?:{hint.value})$")) for hint in Hint]
_NOTHING: Final = Hint.NOTHING
_TEXT: Final = Hint.TEXT
_MOST_KNOWN: Final = 20_000


def words_of(name: str) -> str:
    """The end of an attribute's name, in lower case and with `_` between its words."""
    return _WORD_BREAK.sub("_", name[-100:]).lower()


class _Name:
    """An attribute's full name and its hint. It remembers the names below it, since most spans have the same keys."""

    def __init__(self, name: str) -> None:
        words = words_of(name)
        hint = next((hint for hint, ending in _ENDINGS if ending.search(words)), _TEXT)
        # Within a list of messages, a model and its usage are those of an earlier call.
        self.hint = _NOTHING if hint in (Hint.TOKENS, Hint.USAGE, Hint.MODEL) and _IN_LIST.search(name) else hint
        self.name, self.is_request = name, _REQUEST.search(words) is not None
        self.below: dict[str, _Name] = {}


_TOP: Final = _Name("")
_KNOWN: Final[list[_Name]] = []


def _learn(outer: _Name, key: str) -> _Name:
    if len(_KNOWN) >= _MOST_KNOWN:
        _KNOWN.clear()
        _TOP.below.clear()
    name = f"{outer.name[-200:]}.{key}" if outer.name else key
    known = outer if name == outer.name else _Name(name)  # A key that nests without end comes to the same name.
    _KNOWN.append(known)
    outer.below[key] = known
    return known


def signs_in(attributes: Json) -> list[Sign]:
    signs = []
    pending = [(_TOP, attributes)]
    for outer, members in pending:
        for key, value in members.items():
            if not value:
                continue
            known = outer.below.get(key) or _learn(outer, key)
            hint = known.hint
            if hint is _NOTHING:
                continue
            if type(value) is dict:
                pending.append((known, value))
            if hint is not _TEXT or _is_long(value):
                signs.append(Sign(hint, known.name, value))
    return signs


def _is_long(value: Any) -> bool:
    return len(value) >= LONG if type(value) is str else type(value) is list and len(str(value)) >= LONG


def _is_request(name: str) -> bool:
    return (_TOP.below.get(name) or _learn(_TOP, name)).is_request


def signs_in_requests(attributes: Json) -> list[Sign]:
    """The prompts and previous responses in attributes that hold a request's settings as text."""
    texts = {
        name: value
        for name, value in attributes.items()
        if type(value) is str and value.startswith("{") and _is_request(name)
    }
    if not texts:
        return []
    opened = {name: read_printed(parsed(text)) for name, text in texts.items() if _REQUEST_MEMBER.search(text)}
    signs = signs_in(opened)
    return [sign for sign in signs if sign.hint in (Hint.PROMPT, Hint.PREVIOUS_RESPONSE)]


def texts_in(value: Any) -> Iterator[tuple[str, str]]:
    """Each text in a value with the key that holds it, in order. JSON text and printed Python values are opened."""
    pending: list[tuple[str, Any, int]] = [("", value, 0)]
    while pending:
        key, item, openings = pending.pop()
        if type(item) is str:
            inner = read_printed(parsed(item)) if openings < _MOST_OPENINGS else item
            if inner is item:
                yield key, item
            else:
                pending.append((key, inner, openings + 1))
        elif type(item) is dict:
            pending += [(name, member, openings) for name, member in reversed(item.items())]
        elif type(item) is list:
            pending += [(key, member, openings) for member in reversed(item)]


def sentences_in(value: Any) -> Iterator[str]:
    """The texts of several words in a value."""
    return (text for _, text in texts_in(value) if text.count(" ") >= 4 or (len(text) >= 40 and not text.isascii()))
