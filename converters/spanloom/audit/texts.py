"""Texts that stand where a message should be, and are not what anyone said."""

import re
from typing import Final

from spanloom.formats import slots
from spanloom.formats.atif import AtifContent, AtifStep, AtifToolCall
from spanloom.losses import Loss, Losses
from spanloom.spans.blocks import are_parts
from spanloom.spans.messages import ROLES, is_message
from spanloom.spans.printed import looks_printed
from spanloom.spans.values import as_object, first_of, listed, parsed

_HIDDEN: Final = r"redacted|masked|elided|scrubbed|not[ _](serializable|captured|recorded)"
_LEFT_OUT: Final = r"filtered|omitted|hidden|sanitized|truncated"
"""Words that tools and people use too, so they count only alone or after a word for a message."""
_WHAT: Final = r"((content|message|text|input|output|prompt|response|value|data|base64_data)s?[ _])?"
_MASK: Final = re.compile(
    rf"""[\[<][^\]>"'\n]{{0,40}}(?<![a-z])({_HIDDEN})[^\]>\n]{{0,60}}[\]>]+|[\[<]{_WHAT}({_LEFT_OUT})[\]>]"""
    rf"|(__|\*\*\*)({_HIDDEN}|{_LEFT_OUT})(__|\*\*\*)|({_HIDDEN})[-_]by[-_]\w+"
    r"|(?-i:REDACTED)|\*{4,}|(\[object \w+\],?)+|\[(Circular|Object)\]|█{4,}"
    r"|(\(|\{\{)redacted(\)|\}\})",
    re.IGNORECASE,
)
"""The whole of a text that a tracer or a gateway has replaced."""
_NOTICE: Final = re.compile(
    rf"[\[<]{_WHAT}(capture |logging |recording )?"
    rf"({_LEFT_OUT}|removed|suppressed|withheld|encrypted|sensitive|disabled|not logged)"
    r"(:? (\d|due to |by |for )[^\]>\n]{0,60})?[\]>]|[\[<]\d+ (bytes|chars|characters)[\]>]|\*\*\*",
    re.IGNORECASE,
)
"""The same, in words that a tool may also return."""
_STUB: Final = re.compile(r"\[(tool|tool[-_ ](call|result|use)|function[-_ ]call): [\w.-]+\]$")
"""The end of a text in which a tool call or result is only named."""
_CUT: Final = re.compile(
    r"((\.\.\.|…) ?[\[<(](truncated[^\]>)]{0,40}|\d+ more (chars|characters|bytes))[\]>)]"
    r"|\w[\[<]truncated[\]>]|[\[<](truncated:? \d+ \w+|\d+ (chars|characters|bytes) truncated)[\]>])$",
    re.IGNORECASE,
)
_SCRUBBED: Final = "[Scrubbed due to "
_MESSAGE_MEMBER: Final = re.compile(
    r"^\[?(\w*(Completion|Response)|(Text|Thinking)(Block|Part))\(.{0,200}?\b(text|content|parts|choices|output)="
    r"|\b(tool_calls|(tool_)?call_id|additional_kwargs|function_call)(=|': )(?:'|<|\[|\{|None)"
    r"|\btype(=|': )'(output_text|tool_use|function_call\w*)'"
)
"""What tells a printed message or tool call from an answer that is code, or a tool's own printed data."""
_PRINTED_ROLE: Final = re.compile(r"\b_?role(=|': )(<|'(system|developer|user|assistant|model|tool)')")
_MESSAGE_CONTENT: Final = re.compile(r"\b_?(text|content|parts|blocks)(=|': )")
_OTHER_PRINTS: Final = (
    r"\[?\w*Message ?[\[{] ?(messageType|role|text|contents?) ?=[^\n]*[\]}]$",  # Java
    r"([a-z]\w*\.){2,12}[A-Z][\w$]*@[0-9a-f]{5,8}$",
    r"(?=[^\n]*[\]}]$)\[?\{ ?:?role(=>?|: )['\"]?(system|user|assistant)['\"]?, :?content[=:]",  # And JavaScript, Ruby
    r"\[?map\[content:",  # Go
    r"System\.[\w.]+`\d\[[\w.,]+\]$|(OpenAI|Azure|Microsoft)\.[\w.]{1,80}(Completion|Response|Message)$",  # .NET
    r"parts \{\n +text:|parts=\[Part\(|candidates=\[Candidate\(|sdk_http_response=",  # Google's SDKs
    r"RunResult(Streaming)?:\n- ",  # OpenAI Agents
    r"b'\{\"(id|choices|model|messages)\"",  # A body's bytes
)
_OTHER_PRINT: Final = re.compile("|".join(_OTHER_PRINTS))
"""The start of a message that was printed, and not as Python prints a dict or a dataclass."""
_UNLIKE_SPEECH: Final = re.compile(r"[\[<{*]|\w++(?:[(\[{=]| [\[{]|\.\w|:\n|'\{)")
"""A quick test that most sentences fail."""
_PRINTED_PART: Final = re.compile(r"\btype(=|': )'(text|function)'")
_PART_CONTENT: Final = re.compile(r"\b(text|content|arguments)(=|': )")
_PRINTED_MODEL: Final = re.compile(r"""(?=[^\n]*+$)\w++=(['"\[]|None\b).*?[^,] \w++=""")
"""Pydantic's `str()`: members on one line, with no class around them."""
_NEXT_STATEMENT: Final = re.compile(r"\n\w")
_BODY: Final = re.compile(r'\[?\{\s*"')
_ADDRESS: Final = re.compile(r"<[\w.<> ]+ at 0x[0-9a-f]+>")
_NO_MEDIA: Final = re.compile(r"@@@|[\w-]*(attachment|media)://|\[|<|data:[^,]*,(?![\w+/=%-]*$)|data:[^,]*,$")
"""The start of a media path that is a tracer's reference to its own store, or data that it has cut."""
_PROVIDERS_OWN: Final = re.compile(r"server_tool|mcp_|_call$|_tool_(use|result)$|_output$|approval")
"""The types of parts for tools that a provider runs itself."""


def audit_texts(steps: list[AtifStep], losses: Losses) -> None:
    found = Losses()
    results = in_blocks = 0
    masked: list[str] = []
    for step in steps:
        message, extra, calls, observation = step.message, step.extra, step.tool_calls, step.observation
        if message:
            _check(message, found, is_result=False)
        elif not extra and step.source == "user":
            found.add(Loss.CONTENT_MISSING)
        if extra and slots.NON_TEXT_PARTS in extra:
            kinds = [str(as_object(part).get("type")) for part in listed(extra[slots.NON_TEXT_PARTS])]
            found.add(Loss.INPUT_UNREAD, sum(not _PROVIDERS_OWN.search(kind) for kind in kinds))
        for call in calls or []:
            _check_arguments(call, found, masked)
        for result in observation.results if observation else []:
            if content := result.content:
                _check(content, found, is_result=True)
                results += 1
                in_blocks += type(content) is str and _is_one_block(content)
    if masked:  # A model may pass on a mask that it was shown.
        results_shown = [result.content for step in steps if step.observation for result in step.observation.results]
        shown = str([step.message for step in steps] + results_shown)
        found.add(Loss.CONTENT_MISSING, sum(value not in shown for value in set(masked)))
    if results and in_blocks == results:  # One such result may be a tool's own data. All of them are a tracer's doing.
        found.add(Loss.OBJECT_AS_TEXT, results)
    if found:
        losses.cover(found)


def _check_arguments(call: AtifToolCall, found: Losses, masked: list[str]) -> None:
    """Values that look masked are added to `masked`."""
    arguments = call.arguments
    raw = call.extra.get(slots.RAW_ARGUMENTS) if not arguments and call.extra else None
    for value in [raw] if raw else list(arguments.values()):
        if type(value) is not str:
            continue
        if value.startswith(_SCRUBBED) or (raw and _MASK.fullmatch(value[:120])):
            found.add(Loss.CONTENT_MISSING)
        elif value[:1] in "[<_R" and _MASK.fullmatch(value[:120]):
            masked.append(value)


def _is_one_block(text: str) -> bool:
    if not text.startswith(('[{"text":', '[{"json":')):
        return False
    blocks = listed(parsed(text))
    return len(blocks) == 1 and len(as_object(blocks[0])) == 1


def _check(content: AtifContent, found: Losses, *, is_result: bool) -> None:
    if isinstance(content, str):
        if loss := _fault_of(content, is_result=is_result):
            found.add(loss)
        return
    for part in content:
        if part.text:
            _check(part.text, found, is_result=is_result)
        elif part.source and _NO_MEDIA.match(part.source.path):
            found.add(Loss.CONTENT_MISSING)


def _fault_of(text: str, *, is_result: bool) -> Loss | None:
    """A tool may cut its own output, or print an object, and the model is then sent just that."""
    if (len(text) < 120 and _MASK.fullmatch(text)) or ("[" in text and _SCRUBBED in text):
        return Loss.CONTENT_MISSING
    if text == '""' and not is_result:  # No text, as JSON.
        return Loss.OBJECT_AS_TEXT
    if not is_result and _UNLIKE_SPEECH.match(text) and (loss := _fault_of_speech(text)):
        return loss
    last = text[-1]
    if last not in "])>}'e":  # No printed object ends otherwise: `e` is the end of `None`, `True` and `False`.
        return None
    if _STUB.search(text[-120:]) or (not is_result and _CUT.search(text[-80:])):
        return Loss.CONTENT_MISSING
    if looks_printed(text) or _PRINTED_MODEL.match(text):
        return Loss.OBJECT_AS_TEXT if ("tool_call_id=" in text if is_result else _is_printed_message(text)) else None
    if is_result:
        return None
    return Loss.OBJECT_AS_TEXT if _ADDRESS.fullmatch(text) or (_BODY.match(text) and _is_record(parsed(text))) else None


def _fault_of_speech(text: str) -> Loss | None:
    """The faults that show at the start of a text, however it ends."""
    if _NOTICE.fullmatch(text):
        return Loss.CONTENT_MISSING
    is_cut_object = looks_printed(text) and text.count("(") + text.count("{") > text.count(")") + text.count("}")
    return Loss.OBJECT_AS_TEXT if _OTHER_PRINT.match(text) or (is_cut_object and _is_printed_message(text)) else None


def _is_printed_message(text: str) -> bool:
    """A `repr` is one expression. Code that goes on after it has a line that starts at the margin."""
    if _NEXT_STATEMENT.search(text):
        return False
    if _PRINTED_ROLE.search(text) and _MESSAGE_CONTENT.search(text):
        return True
    return bool(_MESSAGE_MEMBER.search(text) or (_PRINTED_PART.search(text) and _PART_CONTENT.search(text)))


def _is_chat_message(value: object) -> bool:
    message = as_object(value)
    is_only_a_name = message.get("type") == "function" and message.keys().isdisjoint(("function", "arguments"))
    return is_message(value) and str(message.get("role", "user")) in ROLES and not is_only_a_name


def _is_record(value: object) -> bool:
    """Whether JSON is a list of messages or parts, or a provider's response. An answer may be any other JSON."""
    if type(value) is list:
        # A request's messages end with what is to be answered. A transcript that is shown to a judge does not.
        if value and all(map(_is_chat_message, value)) and as_object(value[-1]).get("role") != "assistant":
            return True
        return are_parts(value) and not any(as_object(block).keys() == {"text"} for block in value)
    body = as_object(value)
    first = as_object(next(iter(listed(first_of(body, "choices", "candidates"))), None))
    return (
        "role" in as_object(first_of(first, "message", "delta", "content"))
        or body.get("object") == "response"
        or body.keys() >= {"role", "content", "stop_reason"}
        or body.keys() >= {"lc", "id", "kwargs"}
    )
