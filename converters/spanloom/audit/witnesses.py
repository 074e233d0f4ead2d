"""Tools and finish reasons that were left unread on a model call's span, or on the span around it."""

import re
from typing import Any, Final

from spanloom import jsonio
from spanloom.audit.signs import Hint, Sign, signs_in, texts_in
from spanloom.formats.base import members_of
from spanloom.formats.otel import OtelSpan
from spanloom.formats.outcome import is_normal_end
from spanloom.spans.facts import facts_of

_REASON: Final = re.compile(r"(finish|stop)_?reason$", re.IGNORECASE)
_ANY_REASON: Final = re.compile(rb"eason(?:(?<=[hp]_reason)|(?<=[hp]Reason))\\*[\"'=]:? ?\\*[\"'<]")
_TOOL_LIST: Final = re.compile(r"""["'](tools|functions|function_tools|function_?[dD]eclarations)["']: ?\[""")
_TOOLS_NAME: Final = re.compile(r"[._](available_?)?tools$", re.IGNORECASE)


def shows_tools(signs: list[Sign]) -> bool:
    """Whether an attribute holds tools' schemas."""
    texts = ((sign.name, str(sign.value)) for sign in signs if sign.hint in (Hint.TEXT, Hint.TOOLS))
    return any("properties" in text and (_TOOL_LIST.search(text) or _TOOLS_NAME.search(name)) for name, text in texts)


def _may_name_a_reason(values: list[Any]) -> bool:
    """A quick test that most spans fail. Tools' definitions are not searched."""
    pending = values[:]
    for value in pending:
        if isinstance(value, str):
            if "eason" in value:
                return True
        elif isinstance(value, dict):
            for key, member in value.items():
                if isinstance(key, str) and key not in ("definitions", "gen_ai.tool.definitions"):
                    if key.endswith("eason"):
                        return True
                    pending.append(member)
        elif isinstance(value, list):
            pending += value
    return False


class Witness:
    """A span. Many conversations may be under one, so each question about it is answered once."""

    def __init__(self, span: OtelSpan) -> None:
        self._span = span
        self._has_tools: bool | None = None
        self._prompts: list[Sign] | None = None
        self._stopped: set[str] | None = None

    def has_tools(self) -> bool:
        """Whether it has tools' schemas, and names a model too."""
        if self._has_tools is None:
            names_model = bool(facts_of(self._span).requested_model)
            self._has_tools = names_model and shows_tools(signs_in(self._span.attributes))
        return self._has_tools

    def prompts(self) -> list[Sign]:
        if self._prompts is None:
            self._prompts = [sign for sign in signs_in(self._span.attributes) if sign.hint is Hint.PROMPT]
        return self._prompts

    def shows_stopped(self, answer: str) -> bool:
        """Whether it passes an answer on, and the last finish reason that it holds is not a normal end."""
        if self._stopped is None:
            outputs: list[Any] = [
                {name: value} for name, value in self._span.attributes.items() if "input" not in name.lower()
            ]
            for message in self._span.output_messages or ():
                outputs.append([members_of(message) | {"parts": None}, *map(members_of, message.parts)])
            has_reason = _may_name_a_reason(outputs) and _ANY_REASON.search(jsonio.canonical(outputs))
            texts = list(texts_in(outputs)) if has_reason else []
            reasons = [text for key, text in texts if _REASON.search(key)]
            self._stopped = {text for _, text in texts} if reasons and not is_normal_end(reasons[-1]) else set()
        return answer in self._stopped
