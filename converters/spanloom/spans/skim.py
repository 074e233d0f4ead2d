"""Find a span's history and tools in its JSON, without parsing the rest."""

import msgspec

_NONE = msgspec.Raw()
BULKY_PATHS = (
    ("attributes", "gen_ai", "input", "messages"),
    ("attributes", "gen_ai", "tool", "definitions"),
    ("attributes", "gen_ai.input.messages"),
    ("attributes", "gen_ai.tool.definitions"),
)


class _Holder(msgspec.Struct, gc=False, frozen=True):
    messages: msgspec.Raw = _NONE
    definitions: msgspec.Raw = _NONE


class _GenAi(msgspec.Struct, gc=False, frozen=True):
    input: _Holder = _Holder()
    tool: _Holder = _Holder()


class _Attributes(msgspec.Struct, gc=False, frozen=True):
    gen_ai: _GenAi = _GenAi()
    messages: msgspec.Raw = msgspec.field(default=_NONE, name="gen_ai.input.messages")
    definitions: msgspec.Raw = msgspec.field(default=_NONE, name="gen_ai.tool.definitions")


class _Span(msgspec.Struct, gc=False):
    attributes: _Attributes


_skim = msgspec.json.Decoder(_Span).decode


def bulky_values(data: bytes) -> list[tuple[tuple[str, ...], bytes]]:
    """The path and the JSON of each of `BULKY_PATHS` that a record has. None, if it is laid out in another way."""
    try:
        found = _skim(data).attributes
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return []
    values = found.gen_ai.input.messages, found.gen_ai.tool.definitions, found.messages, found.definitions
    return [(path, bytes(value)) for path, value in zip(BULKY_PATHS, values, strict=True) if value]
