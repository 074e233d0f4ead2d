"""Finding the list of messages in an attribute's value, whatever it is wrapped in."""

import json
import re
from typing import Any, Final

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.messages import is_message
from spanloom.spans.printed import looks_printed, read_printed
from spanloom.spans.streams import assembled, server_events
from spanloom.spans.values import as_list, as_object, first_of, parsed, unboxed
from spanloom.spans.vocabulary import Vocabulary

_INPUT_KEYS: Final = ("messages", "message", "input", "contents", "items", "prompt")
_OUTPUT_KEYS: Final = (
    "messages",
    "choices",
    "candidates",
    "generations",
    "replies",
    "message",
    "output",
    "items",
    "completion",
    "combined_chunk_content",
    "content",
)
_TEXT_KEYS: Final = ("prompt", "completion", "combined_chunk_content")
_EARLIER_TURNS: Final = ("history", "chat_history", "chatHistory", "message_history", "conversation_history")
"""Where some requests keep all but the last message. These are not read."""
_ENVELOPES: Final = ("kwargs", "args", "body", "request", "response", "result")
"""Where a body is when a tracer records a function's arguments or a whole HTTP exchange."""
_LABELS: Final = ("type", "mime_type")
"""Where attributes are nested, `gen_ai.output.type` and `input.mime_type` lie inside places for messages."""
_CALL_MEMBER: Final = re.compile(
    rb'"(choices|candidates|delta|usage|(tool|function)_?calls?|toolUse|(finish|stop|done|completion)_?reason)":'
    rb'|"(output_?text|generation_id|eval_count)":'
    rb'|"role":"(system|developer|user|human|assistant|ai|model|tool)"|"type":"(text|tool[_-]\w+|function)"',
    re.IGNORECASE,
)
_JSON_START: Final = re.compile(r'\s*(\[\s*(\{|$)|\{\s*("|$))')
_FLATTENED: Final = re.compile(r"(system|developer|user): ")
"""The start of a conversation that a tracer wrote out as one text."""
MASKS: Final = ("[REDACTED]", "[MASKED]", "__REDACTED__")


class Found:
    """What one place holds."""

    def __init__(
        self,
        entries: list[Any],
        *,
        body: Json | None = None,
        cut: bool = False,
        missing: bool = False,
        bare: bool = False,
    ) -> None:
        self.entries = entries
        self.body = body
        """The request or response around the entries, which may hold instructions, tools or an outcome."""
        self.cut = cut
        self.missing = missing
        """There were messages, or more of them, but they were masked or not exported."""
        self.bare = bare
        """Not shaped like messages, so it counts only on a model call that has nothing better."""
        self.alternatives = False


def search(
    values: Json, vocabulary: Vocabulary, role: str, losses: Losses, *, bare: bool, capped: bool = False
) -> tuple[str, Found] | None:
    """The first place with whole messages; else the best of those that are damaged, bare or empty.

    Args:
        capped: The span lost attributes, so a list that is spread over many may lack its end.
    """
    places = vocabulary.inputs if role == "user" else vocabulary.outputs
    best: tuple[tuple[bool, ...], str, Found, Losses] | None = None
    for place in places:
        if place not in values:
            continue
        value, repairs = values[place], Losses()
        expected = place in vocabulary.message_lists or (
            type(value) is dict and "0" in value and place.startswith("gen_ai.")
        )
        found = find_entries(value, role, repairs, expected=expected)
        if found is None or (found.bare and not bare and not expected):
            continue
        found.cut |= capped and type(value) is dict
        damaged = found.cut or found.missing
        if not (damaged or found.bare) and any(map(_is_readable, found.entries)):
            best = (), place, found, repairs
            break
        rank = (any(found.entries) and not found.bare, damaged, bool(found.entries))
        if best is None or rank > best[0]:
            best = rank, place, found, repairs
    if best and best[3]:
        losses.extend(best[3])
    return best and best[1:3]


def _is_readable(entry: Any) -> bool:
    return is_message(read_printed(entry))


@bounded
def find_entries(value: Any, role: str, losses: Losses, *, expected: bool) -> Found | None:
    """The raw messages in a value. `role` is that of bare text; `expected` says that the place is meant for a list."""
    value = unboxed(value)
    if type(value) is str:
        return _in_text(value, role, losses, expected=expected)
    entries = as_list(value)
    if entries is not None:
        if len(entries) == 1 and (batch := as_list(entries[0])):  # LangChain records a batch of one conversation.
            return find_entries(batch, role, losses, expected=expected)
        if role != "user" and (body := assembled(entries)):
            return find_entries(body, role, losses, expected=False)
        if expected or not entries or any(map(is_message, entries)) or _is_readable(entries[0]):
            gaps = type(value) is dict and str(len(entries) - 1) not in value
            return Found(entries, missing=gaps or (type(value) is dict and "0" not in value))
    elif type(value) is dict:
        if "role" in value and is_message(value):
            return Found([value], body=None if role == "user" else value)
        if "count" in value and len(value) == 1:
            return Found([], missing=bool(value["count"]))
        if found := _in_body(value, role, losses):
            return found
        if is_message(value):
            return Found([value], body=None if role == "user" else value)
        for key in _ENVELOPES:
            inner = find_entries(value[key], role, losses, expected=False) if value.get(key) else None
            if inner and not inner.bare:
                return inner
    if value is None or (type(value) is dict and _holds_nothing(value, role)):
        return None
    return Found([None]) if expected else _bare(jsonio.as_text(jsonio.repair(value, losses)), role)


def _holds_nothing(body: Json, role: str) -> bool:
    """Whether an object is only what stands around messages, and not a model's structured input or output."""
    if "messages" in body or (role != "user" and not body.keys().isdisjoint(("choices", "candidates", "error"))):
        return True
    return all(key in _LABELS or (not value and key in _INPUT_KEYS + _OUTPUT_KEYS) for key, value in body.items())


def holds_call_data(value: Any, *, is_input: bool) -> bool:
    """Whether a value in which no messages were found is still some record of a call, and not what was said in it.

    A model may well answer with a JSON object. An input that is one is a request, or a template's variables.
    """
    data = read_printed(parsed(value))
    if is_input and (type(data) is dict or (type(data) is str and _FLATTENED.match(data))):
        return True
    return type(data) in (dict, list) and _CALL_MEMBER.search(jsonio.canonical(data)) is not None


def _bare(text: str, role: str) -> Found:
    return Found([{"role": role, "content": text}], bare=True)


def _in_body(body: Json, role: str, losses: Losses) -> Found | None:
    if body.get("output_masking") is True:
        return Found([], missing=True)
    for key in _INPUT_KEYS if role == "user" else _OUTPUT_KEYS:
        inner = body.get(key)
        if not inner:
            continue
        alternatives = key in ("choices", "candidates", "generations")
        if key == "candidates":
            inner = [first_of(as_object(entry), "content", "message") for entry in as_list(inner) or ()]
        found = find_entries(inner, role, losses, expected=alternatives or key == "messages")
        if found and found.bare and type(inner) is str and (key in _TEXT_KEYS or "model" in body):
            found = Found([{"role": role, "content": inner}])
        if found and not found.bare:
            found.missing |= role == "user" and key != "messages" and any(map(body.get, _EARLIER_TURNS))
            found.body = (found.body or {}) | body
            found.alternatives |= alternatives
            return found
    return None


def _in_text(text: str, role: str, losses: Losses, *, expected: bool) -> Found | None:
    if not text:
        return None
    if text in MASKS:
        return Found([], missing=True)
    if looks_printed(text):
        value = read_printed(text)
        found = None if value is text else find_entries(value, role, losses, expected=expected)
        return found if found and not found.bare else _bare(text, role)
    if role != "user" and text.startswith(("data:", "event:")) and (body := assembled(server_events(text))):
        return find_entries(body, role, losses, expected=False)
    if not text.lstrip().startswith(("[", "{", '"')):
        return _bare(text, role)
    try:
        value = jsonio.loads(text, losses)
    except json.JSONDecodeError as error:
        if not _JSON_START.match(text):
            return Found([], cut=True) if expected and text.lstrip().startswith("[") else _bare(text, role)
        found = find_entries(jsonio.salvage(text, error), role, losses, expected=expected)
        if found and not found.bare:
            found.cut = True
            return found
        return _bare(text, role) if error.msg == "Extra data" and not expected else Found([], cut=True)
    except ValueError:  # An integer too long for Python to read.
        return Found([None])
    found = find_entries(value, role, losses, expected=expected)
    return _bare(text, role) if found and found.bare and type(value) is not str else found
