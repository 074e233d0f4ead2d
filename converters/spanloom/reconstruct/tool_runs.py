"""What tool spans show about the model calls around them, before any span is matched to a tool call."""

from bisect import bisect_left
from datetime import datetime

from spanloom.formats.otel import NEVER, OtelSpan
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import TOOL_CALL, Piece, arguments_key
from spanloom.spans.facts import facts_of


def tool_name(span: OtelSpan) -> str:
    return facts_of(span).tool_name or span.name.removeprefix("execute_tool ")


def start_of(span: OtelSpan) -> datetime:
    return span.start_time or NEVER


class ToolRuns:
    """The tool spans of one scope."""

    def __init__(self, spans: list[OtelSpan]) -> None:
        self._spans = spans
        self._starts = sorted([span.start_time for span in spans if span.start_time])
        self._ids = {facts_of(span).tool_call_id for span in spans}
        self._arguments: set[bytes | str] | None = None

    def any_between(self, earlier: Call, later: Call) -> bool:
        """Whether a tool ran between two model calls. Without times, only a tool call id can show that."""
        if earlier.start == later.start or not self._starts:
            return any(piece.call_id and piece.call_id in self._ids for piece in earlier.reply_pieces)
        at = bisect_left(self._starts, earlier.start if earlier.calls_tools else earlier.end)
        return at < len(self._starts) and self._starts[at] <= later.start

    def has_arguments_of(self, piece: Piece) -> bool:
        """Whether some tool ran with the arguments of this tool call."""
        if self._arguments is None:
            self._arguments = {arguments_key(facts_of(span).tool_arguments) for span in self._spans}
        return piece.kind == TOOL_CALL and arguments_key(arguments_of(piece)) in self._arguments


def arguments_of(piece: Piece) -> object:
    return getattr(piece.message.parts[-1], "arguments", None)
