"""Redact a row's trajectory and fields, and so every format that is made from them."""

from typing import Any

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import AtifToolCall
from spanloom.formats.base import Model, members_of
from spanloom.formats.content import arguments_text, tool_call
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.redaction.text import Redactor
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Rejection

_IDS = frozenset({
    *("session_id", "trajectory_id", "tool_call_id", "source_call_id", "function_id", "parent_id"),
    *(slots.TRACE_ID, slots.RESPONSE_ID, slots.PREVIOUS_RESPONSE_ID, slots.ORPHAN_CALL_ID),
})  # fmt: skip
_CLOSED = frozenset({"schema_version", "source", "type", "media_type", "timestamp"})
"""The fields whose text the format itself dictates."""
_MEASURED = frozenset({
    *(slots.START_TIMESTAMP, slots.END_TIMESTAMP),
    *(slots.REASONING_TOKENS, slots.TOTAL_TOKENS, slots.CACHE_WRITE_TOKENS),
})  # fmt: skip


def redact_conversation(conversation: Conversation, redactor: Redactor) -> None:
    """Change the row and its trajectory in place, and count in its losses. Embedded trajectories are left alone."""
    trajectory, row = conversation.trajectory, conversation.row
    own = {name: value for name, value in members_of(trajectory).items() if name in type(trajectory).model_fields}
    del own["subagent_trajectories"]
    if redactor.may_change(jsonio.dumps(own, members_of)):
        for name, value in _fields(own, redactor, trajectory.losses).items():
            setattr(trajectory, name, value)
    again = Losses()  # These repeat what the trajectory holds.
    for name in ("trace_id", "id", "parent_id", "session_id", "previous_response_id", "agent", "model"):
        redact = redactor.text if name in ("agent", "model") else redactor.identifier
        if (value := getattr(row, name)) and not (name in ("id", "parent_id") and _is_invented(value)):
            setattr(row, name, redact(value, again))
    if row.response_ids:
        row.response_ids = [each and redactor.identifier(each, again) for each in row.response_ids]
    trajectory.losses.cover(again)
    if row.scores:  # A label may be a reviewer's free text.
        row.scores = {
            redactor.text(name, trajectory.losses): redactor.text(value, trajectory.losses)
            if type(value) is str
            else value
            for name, value in row.scores.items()
        }
    if row.attributes:  # Their names are the user's own, and are the columns.
        redacted = redactor.value(row.attributes, trajectory.losses)
        row.attributes = dict(zip(row.attributes, redacted.values(), strict=True))


def redact_rejection(rejection: Rejection, redactor: Redactor, losses: Losses) -> None:
    """Change the rejection in place, and count in `losses`."""
    for name in ("detail", "source", "sources", "record"):
        setattr(rejection, name, redactor.value(getattr(rejection, name), losses))
    rejection.trace_id = rejection.trace_id and redactor.identifier(rejection.trace_id, losses)


def _is_invented(row_id: str) -> bool:
    """A row that was read back keeps the id that it came with, which may be anything."""
    return len(row_id) == 32 and not row_id.strip("0123456789abcdef")


def _fields(fields: Json, redactor: Redactor, losses: Losses) -> Json:
    return {name: value and _field(name, value, redactor, losses) for name, value in fields.items()}


def _field(name: str, value: Any, redactor: Redactor, losses: Losses) -> Any:
    """Nothing is changed in place: traces share tool definitions."""
    if isinstance(value, str):
        return value if name in _CLOSED else (redactor.identifier if name in _IDS else redactor.text)(value, losses)
    if isinstance(value, dict):
        return _extra(value, redactor, losses) if name == "extra" else redactor.value(value, losses)
    if isinstance(value, list):
        return [_field(name, item, redactor, losses) for item in value]
    if not isinstance(value, Model) or not redactor.may_change(jsonio.dumps(value, members_of)):
        return value
    if isinstance(value, AtifToolCall):
        return _call(value, redactor, losses)
    return value.model_copy(update=_fields(value.__dict__, redactor, losses))


def _call(call: AtifToolCall, redactor: Redactor, losses: Losses) -> AtifToolCall:
    """The model's text is redacted and then read again, so that it and the parsed arguments still agree."""
    extra = dict(call.extra or {})
    raw = extra.pop(slots.RAW_ARGUMENTS) if isinstance(extra.get(slots.RAW_ARGUMENTS), str) else None
    text = redactor.text(arguments_text(call), losses, is_json=True)
    arguments = tool_call("", "", text, Losses()).arguments
    if call.arguments and not arguments:  # Another tool's document, whose arguments do not come from its raw text.
        arguments = redactor.value(call.arguments, losses)
    rest = _fields(call.__dict__ | {"arguments": None, "extra": extra or None}, redactor, losses)
    if raw is not None:
        rest["extra"] = (rest["extra"] or {}) | {slots.RAW_ARGUMENTS: text}
    return call.model_copy(update=rest | {"arguments": arguments})


def _extra(extra: Json, redactor: Redactor, losses: Losses) -> Json:
    """Free-form data, but for the ids, times and counts that conversion itself put there."""
    own: Json = {}
    for name, value in extra.items():
        if name in _IDS and isinstance(value, str):
            own[name] = redactor.identifier(value, losses)
        elif name in _MEASURED and isinstance(value, int | float):
            own[name] = value
        elif name in (slots.ANCESTRY, slots.INVOCATION, slots.SETTINGS) and isinstance(value, dict):
            own[name] = _extra(value, redactor, losses)
    redacted = own | redactor.value({name: value for name, value in extra.items() if name not in own}, losses)
    return extra if redacted == extra else redacted
