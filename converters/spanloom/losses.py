"""What a conversion dropped or repaired, as values."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, Self


class Severity(StrEnum):
    """How much a loss matters, worst first."""

    CONTENT = "content"
    """Part of what was said is missing from the row."""
    METADATA = "metadata"
    """Every message is there, but related information, such as reasoning, cost or a subagent, is missing."""
    REPAIR = "repair"
    """Nothing is missing, but something was corrected, inferred or rewritten."""


_CONTENT, _METADATA, _REPAIR = Severity


class Loss(StrEnum):
    """Every kind of loss. Rows, counters, the manifest, log text and the docs table all come from here."""

    severity: Severity
    meaning: str

    def __new__(cls, code: str, severity: Severity = _CONTENT, meaning: str = "") -> Self:
        loss = str.__new__(cls, code)
        loss._value_, loss.severity, loss.meaning = code, severity, meaning
        return loss

    INPUT_CUT = "input_cut", _CONTENT, "A call's input was cut short, and no later span holds the rest."
    ANSWER_CUT = "answer_cut", _CONTENT, "A recorded answer was cut short, and no later span holds the rest."
    CONTENT_MISSING = "content_missing", _CONTENT, "A call's input or answer was masked or never recorded."
    INPUT_UNREAD = "input_unread", _CONTENT, "A call's span shows input or output that could not be read from it."
    HISTORY_ON_SERVER = "history_on_server", _CONTENT, "A call continues input that only the model's provider holds."
    OBJECT_AS_TEXT = "object_as_text", _CONTENT, "A message holds a printed object where its own text should be."
    SPAN_UNEXPLAINED = "span_unexplained", _CONTENT, "A span shows a model call that is in none of the conversations."
    SPAN_UNREADABLE = "span_unreadable", _CONTENT, "A record of this trace was rejected, and may have held a turn."
    DOCUMENT_CUT = "document_cut", _CONTENT, "An ATIF file ends early, or its continuation cannot be read."
    MESSAGE_INVALID = "message_invalid", _CONTENT, "A message, item or step could not be read and was skipped."
    PART_INVALID = "part_invalid", _CONTENT, "One part of a message could not be read; the rest was kept."
    RESULT_ORPHANED = "result_orphaned", _CONTENT, "A tool result names no call in the conversation."
    CALL_UNANSWERED = "call_unanswered", _CONTENT, "A tool call has no result, though the conversation went on."
    CALL_FROM_TOOL_SPAN = "call_from_tool_span", _CONTENT, "No model call records a tool call; its tool span stands in."
    TOOL_SPAN_UNMATCHED = "tool_span_unmatched", _CONTENT, "A tool ran, but no model call in the trace asks for it."
    READING_UNCERTAIN = "reading_uncertain", _CONTENT, "Another conversation could have left the same spans."
    PART_DROPPED = "part_dropped", _CONTENT, "A part or item, such as a built-in tool call, has no slot in the target."
    RESULT_DROPPED = "result_dropped", _CONTENT, "A result that is linked to no call has no slot in the target."
    MEDIA_TO_MARKER = "media_to_marker", _CONTENT, "An image, audio clip or file became a text marker."

    REASONING_DROPPED = "reasoning_dropped", _METADATA, "Reasoning, or its encrypted form, has no slot in the target."
    ALTERNATIVE_DROPPED = "alternative_dropped", _METADATA, "A call sampled several answers; the first was kept."
    ATTEMPT_DROPPED = "attempt_dropped", _METADATA, "A model call failed and was retried; chat shows only the retry."
    ANSWER_STOPPED = "answer_stopped", _METADATA, "A token limit, filter or error stopped the model in mid-answer."
    SUBAGENT_DROPPED = "subagent_dropped", _METADATA, "A subagent's conversation is not embedded or has no slot."
    COMPACTION_DROPPED = "compaction_dropped", _METADATA, "A compaction marker has no slot; any summary stays as text."
    METRICS_DROPPED = "metrics_dropped", _METADATA, "Per-call cost, token ids or logprobs have no slot in the target."
    METADATA_DROPPED = "metadata_dropped", _METADATA, "Ids, names, times or usage have no slot in the target."
    VALUE_INVALID = "value_invalid", _METADATA, "A time, count or carried value could not be read and is unset."
    VALUE_CONFLICT = "value_conflict", _METADATA, "A carried value differs from the trace's own, which was kept."
    TOOL_INVALID = "tool_invalid", _METADATA, "A tool definition could not be read, or has no slot in the target."
    TOOL_REDEFINED = "tool_redefined", _METADATA, "A tool's definition changed during the run; the first was kept."
    CALL_WITHOUT_CONTENT = "call_without_content", _METADATA, "A model call has no messages and is in no conversation."
    ROOT_MISSING = "root_missing", _METADATA, "The trace's root span is not in the input; other spans may be missing."

    SPAN_MERGED = "span_merged", _REPAIR, "Differing copies of one span were merged."
    PARENT_CYCLE = "parent_cycle", _REPAIR, "Parent links formed a cycle, which was broken."
    TURN_JOINED = "turn_joined", _REPAIR, "A call that shares no history was joined to the thread before it."
    HISTORY_REWRITTEN = "history_rewritten", _REPAIR, "A call's history was trimmed or edited; the original was kept."
    CONTENT_RECOVERED = "content_recovered", _REPAIR, "A cut or missing input or answer was restored from another span."
    CALL_ID_INVENTED = "call_id_invented", _REPAIR, "A tool call had no usable id and was given one."
    ARGUMENTS_NOT_OBJECT = "arguments_not_object", _REPAIR, "Arguments are not a JSON object; their text was kept."
    RESULT_AS_MESSAGE = "result_as_message", _REPAIR, "A result that is linked to no call became a user message."
    RESULT_PAIRED = "result_paired", _REPAIR, "A result that names no call was given to an open call, by their order."
    RESULT_MOVED = "result_moved", _REPAIR, "A late tool result was moved up to follow its call."
    DEVELOPER_TO_SYSTEM = "developer_to_system", _REPAIR, "A developer message became a system message."
    MEDIA_TYPE_GUESSED = "media_type_guessed", _REPAIR, "An image's type is unknown; PNG was assumed."
    TOOL_SCHEMA_REPAIRED = "tool_schema_repaired", _REPAIR, "A lone value in a tool's schema was made a list again."
    TEXT_REPAIRED = "text_repaired", _REPAIR, "Half a surrogate pair became U+FFFD."
    NUMBER_REPAIRED = "number_repaired", _REPAIR, "NaN or an infinity became null."
    BLOCK_REPAIRED = "block_repaired", _REPAIR, "A member of an ATIF document was changed or moved to make it valid."
    REDACTED = "redacted", _REPAIR, "Text that matched a redaction pattern was replaced."


def describe_loss(code: str) -> tuple[Severity, str]:
    """The severity and meaning of a code in a run's files. One from another version is taken for the worst."""
    try:
        return Loss(code).severity, Loss(code).meaning
    except ValueError:
        return _CONTENT, "This version of spanloom does not know this code."


BREAKS_TRANSCRIPT = frozenset({
    Loss.INPUT_CUT,
    Loss.ANSWER_CUT,
    Loss.CONTENT_MISSING,
    Loss.INPUT_UNREAD,
    Loss.HISTORY_ON_SERVER,
    Loss.OBJECT_AS_TEXT,
    Loss.SPAN_UNEXPLAINED,
    Loss.SPAN_UNREADABLE,
    Loss.PART_INVALID,
    Loss.DOCUMENT_CUT,
    Loss.MESSAGE_INVALID,
    Loss.RESULT_ORPHANED,
    Loss.CALL_UNANSWERED,
    Loss.CALL_FROM_TOOL_SPAN,
    Loss.TOOL_SPAN_UNMATCHED,
    Loss.READING_UNCERTAIN,
    Loss.ANSWER_STOPPED,
})  # fmt: skip
"""The losses that make a row's status `incomplete`."""


QUIET = frozenset({Loss.METADATA_DROPPED})
"""Metadata that a format never holds is counted, but is not worth a warning."""


class Losses(dict[Loss, int]):
    """How many times each kind of loss happened."""

    __slots__ = ()

    def add(self, loss: Loss, count: int = 1) -> None:
        if count:
            self[loss] = self.get(loss, 0) + count

    def extend(self, others: Mapping[Loss, int]) -> None:
        for loss, count in others.items():
            self.add(loss, count)

    def cover(self, others: Mapping[Loss, int]) -> None:
        """Raise each count to at least the other's: for two sightings of the same losses."""
        for loss, count in others.items():
            self[loss] = max(self.get(loss, 0), count)

    def has_content_loss(self) -> bool:
        return any(loss.severity is Severity.CONTENT for loss in self)

    def entries(self) -> list[dict[str, Any]]:
        """The `losses` field of a row."""
        return [{"code": loss.value, "count": self[loss]} for loss in sorted(self)]

    @classmethod
    def from_entries(cls, entries: Any) -> Losses:
        """Read a row's `losses` field back. What is not a known code with a count is itself counted."""
        losses = cls()
        for entry in entries if isinstance(entries, list) else [entries]:
            try:
                losses.add(Loss(entry["code"]), min(max(int(entry["count"]), 0), 2**31))
            except TypeError, KeyError, ValueError, OverflowError:
                losses.add(Loss.VALUE_INVALID)
        return losses


def warn(losses: Mapping[Loss, int], *, already: Iterable[Loss] = ()) -> None:
    """Log one warning per kind."""
    fresh = losses.keys() - {*QUIET, *already}
    if fresh:
        from loguru import logger  # A fifth of the package's import time, and clean conversions never need it.

        for loss in sorted(fresh):
            logger.warning("{} ({}): {}", loss.value, losses[loss], loss.meaning)
