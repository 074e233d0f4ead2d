"""What the span around a model call says of it, where the call's own span is silent."""

import re
from functools import cached_property

from spanloom.audit.signs import Hint, Sign, signs_in, texts_in
from spanloom.formats.base import members_of
from spanloom.formats.otel import OtelSpan
from spanloom.formats.outcome import is_normal_end
from spanloom.spans.facts import facts_of

_REASON = re.compile(r"(finish|stop)_?reason$", re.IGNORECASE)
_TOOL_LIST = re.compile(r"""["'](tools|functions|function_tools|function_?[dD]eclarations)["']: ?\[""")
_TOOLS_NAME = re.compile(r"[._](available_?)?tools$", re.IGNORECASE)


def shows_tools(signs: list[Sign]) -> bool:
    """Whether an attribute holds tools' schemas."""
    texts = ((sign.name, str(sign.value)) for sign in signs if sign.hint is Hint.TEXT)
    return any("properties" in text and (_TOOL_LIST.search(text) or _TOOLS_NAME.search(name)) for name, text in texts)


class Parent:
    """Many conversations may be under one span, so each question about it is answered once."""

    def __init__(self, span: OtelSpan) -> None:
        self.span = span

    @cached_property
    def has_tools(self) -> bool:
        """Whether it has tools' schemas, and names a model too."""
        return bool(facts_of(self.span).requested_model) and shows_tools(signs_in(self.span.attributes))

    @cached_property
    def stopped_texts(self) -> set[str]:
        """The texts that it passes on, if the last finish reason among them is not a normal end."""
        outputs = [value for name, value in self.span.attributes.items() if "input" not in name.lower()]
        for message in self.span.output_messages or ():
            outputs.append([members_of(message), *map(members_of, message.parts)])
        texts = list(texts_in(outputs)) if "eason" in str(outputs) else []
        reasons = [text for key, text in texts if _REASON.search(key)]
        return {text for _, text in texts} if reasons and not is_normal_end(reasons[-1]) else set()
