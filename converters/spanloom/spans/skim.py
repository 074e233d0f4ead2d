"""Find a span's history and tools in its JSON, without parsing the rest."""

import msgspec

_NONE = msgspec.Raw()
HISTORY_PATHS = (("attributes", "gen_ai", "input", "messages"), ("attributes", "gen_ai.input.messages"))
TOOLS_PATHS = (("attributes", "gen_ai", "tool", "definitions"), ("attributes", "gen_ai.tool.definitions"))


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


def _attributes(data: bytes) -> _Attributes:
    try:
        return _skim(data).attributes
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return _Attributes()


def history_in(data: bytes) -> bytes:
    """The JSON at one of `HISTORY_PATHS`. Empty if the record is laid out in another way."""
    found = _attributes(data)
    return bytes(found.gen_ai.input.messages or found.messages)


def tools_in(data: bytes) -> bytes:
    """The same for `TOOLS_PATHS`."""
    found = _attributes(data)
    return bytes(found.gen_ai.tool.definitions or found.definitions)
