"""A model call, as the stages of reconstruction see it and annotate it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from spanloom.formats.otel import NEVER, OtelCompactionPart, OtelMessage, OtelPart, OtelSpan, OtelTextPart
from spanloom.losses import Loss, Losses
from spanloom.spans.facts import Facts

if TYPE_CHECKING:
    from spanloom.reconstruct.pieces import Piece

Prompt = list[tuple[str, list[OtelPart]]]
"""The role and parts of the instructions and of each system message that opens an input."""


class Call:
    """One model call. `fresh`, `retried` and `late` say what it adds to its thread, once it has been aligned."""

    __slots__ = (
        *("span", "facts", "agent", "parent_id", "start", "end", "failed", "finish_reasons"),
        *("prompt", "history", "reply", "alternatives"),
        *("input_gap", "reply_gap", "input_losses", "losses", "rank", "pieces", "reply_pieces"),
        *("before", "at", "recognised", "trimmed", "fresh", "late", "retried", "replays"),
    )

    rank: int
    """The call's place in time order within its scope."""
    pieces: list[Piece]
    reply_pieces: list[Piece]
    at: int
    """Where in `pieces` the reply of `before` is, or would be."""
    recognised: bool
    """Whether that reply itself was found there, rather than only the input that led to it."""

    def __init__(self, span: OtelSpan, facts: Facts, agent: OtelSpan | None) -> None:
        self.span, self.facts, self.agent = span, facts, agent
        self.parent_id: str | None = span.parent_span_id
        self.start: datetime = span.start_time or NEVER
        self.end: datetime = span.end_time or self.start
        self.before: Call | None = None
        self.trimmed = 0  # How many of its conversation's earlier pieces it was not sent.
        self.retried = self.replays = False
        self.late: Sequence[OtelMessage] = ()
        self.input_losses = Losses(span.input_losses) if span.input_losses else None
        self.losses = Losses(span.output_losses) if span.output_losses else Losses()

        messages: list[OtelMessage] | None = span.input_messages
        prompt: Prompt = [("system", span.system_instructions)] if span.system_instructions else []
        opening = 0
        for message in messages or ():
            role = message.role
            if role != "system" and role != "developer":
                break
            parts = message.parts
            if (len(parts) != 1 or type(parts[0]) is not OtelTextPart) and OtelCompactionPart in map(type, parts):
                break
            prompt.append((role, parts))
            opening += 1
        self.prompt = prompt
        self.history: list[OtelMessage] = messages[opening:] if messages else []
        self.fresh = self.history
        self.input_gap = Loss.CONTENT_MISSING if messages is None else None
        if self.input_losses:
            self.input_gap = _take_gap(self.input_losses, Loss.INPUT_CUT, empty=not self.history) or self.input_gap

        reply: list[OtelMessage] | None = span.output_messages
        self.reply = reply or []
        self.alternatives: Sequence[list[OtelMessage]] = ()
        if len(self.reply) > 1:
            self._keep_own_reply(messages or [])
        self.reply_gap = Loss.CONTENT_MISSING if reply is None else None
        if self.losses:
            self.reply_gap = _take_gap(self.losses, Loss.ANSWER_CUT, empty=not self.reply) or self.reply_gap
        self.finish_reasons = self._finish_reasons()
        self.failed: bool = span.status == "error" or "error" in self.finish_reasons or bool(span.error_type)

    def _keep_own_reply(self, asked: list[OtelMessage]) -> None:
        if self.facts.choices > 1:
            answers = [at for at, message in enumerate(self.reply) if message.role == "assistant"]
            self.losses.add(Loss.ALTERNATIVE_DROPPED, max(len(answers) - 1, 0))
            bounds = [0, *answers[1:], len(self.reply)]
            self.alternatives = [self.reply[start:stop] for start, stop in pairwise(bounds)]
            self.reply = self.alternatives[0]
        elif asked and self.reply[0].role != "assistant":  # Graph frameworks echo the whole state as their output.
            for echoed in (asked, self.history):
                if [message.parts for message in self.reply[: len(echoed)]] == [message.parts for message in echoed]:
                    self.reply = self.reply[len(echoed) :]
                    break

    def _finish_reasons(self) -> list[str]:
        on_messages = (message.finish_reason for message in reversed(self.reply) if message.finish_reason)
        return self.facts.finish_reasons or list(on_messages)[:1]

    @property
    def is_blank(self) -> bool:
        """Nothing of what the model was asked or answered was recorded."""
        return not (self.history or self.reply or self.prompt)

    @property
    def came_to_nothing(self) -> bool:
        return self.failed or not self.reply

    def follows(self, earlier: Call) -> bool:
        """Whether it can have waited for the earlier call. Unknown times do not rule that out."""
        return self.start is NEVER or earlier.start is NEVER or self.start >= earlier.end

    def order(self) -> tuple[Any, ...]:
        """A total order: by time, then shorter history first, then failures first, then by id."""
        return self.start, self.end, len(self.history), not self.failed, self.span.span_id


def _take_gap(losses: Losses, cut: Loss, *, empty: bool) -> Loss | None:
    """Take out the loss that another span may yet make good. Masked text that is there cannot be."""
    if losses.pop(cut, None):
        return cut
    return Loss.CONTENT_MISSING if empty and losses.pop(Loss.CONTENT_MISSING, 0) > 0 else None


def prompt_texts(prompt: Prompt) -> list[str]:
    return ["\n".join([str(getattr(part, "content", "")) for part in parts]) for _, parts in prompt]


def same_prompt(one: Call, other: Call) -> bool:
    """Equal, or equal as far as a cut one goes."""
    if one.prompt == other.prompt:
        return True
    short, long = sorted(((("\n".join(prompt_texts(call.prompt))), call) for call in (one, other)), key=_length)
    return short[0] == long[0] or (bool(short[1].input_gap) and not short[1].history and long[0].startswith(short[0]))


def _length(entry: tuple[str, Call]) -> int:
    return len(entry[0])


def differ(one: object, other: object) -> bool:
    """Whether two calls both record a fact, and with different values."""
    return bool(one and other and one != other)
