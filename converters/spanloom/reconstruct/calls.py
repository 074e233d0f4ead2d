"""A model call, as the stages of reconstruction see it and annotate it."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Final

from spanloom.formats.otel import (
    NEVER,
    OtelBlobPart,
    OtelCompactionPart,
    OtelFilePart,
    OtelMessage,
    OtelPart,
    OtelSpan,
    OtelTextPart,
    OtelToolCallPart,
    OtelUriPart,
)
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.pieces import Piece, Splitter, renumber_results, squeezed
from spanloom.spans.facts import Facts

Prompt = list[tuple[str, list[OtelPart]]]
"""The role and parts of the instructions and of each system message that opens an input."""
_MEDIA: Final = frozenset({OtelUriPart, OtelBlobPart, OtelFilePart})


class Call:
    """One model call: what its span records, and what the stages of reconstruction work out about it."""

    __slots__ = (
        *("span", "facts", "agent", "parent_id", "start", "end", "failed", "finish_reasons"),
        *("prompt", "history", "reply", "alternatives", "input_gap", "reply_gap", "input_losses", "losses"),
        *("splitter", "is_split", "pieces", "reply_pieces", "rank", "before", "at", "reply_found", "trimmed"),
        *(
            "content_span",
            "new_input",
            "late_results",
            "same_input",
            "repeats_input",
            "is_aside",
            "lost_text",
            "prompt_is_borrowed",
            "retried",
            "resends_history",
        ),
    )

    def __init__(self, span: OtelSpan, facts: Facts, agent: OtelSpan | None, splitter: Splitter) -> None:
        self.span, self.facts, self.splitter = span, facts, splitter
        self.content_span = span
        """The span that its messages were read from: a copy of the call, if its own has none."""
        self.agent = agent
        """The nearest agent span above it."""
        self.parent_id: str | None = span.parent_span_id
        self.start: datetime = span.start_time or NEVER
        self.end: datetime = span.end_time or self.start
        self.input_losses = Losses(span.input_losses) if span.input_losses else None
        self.losses = Losses(span.output_losses) if span.output_losses else Losses()

        # Set by `split`.
        self.is_split = False
        self.pieces: list[Piece] = []
        self.reply_pieces: list[Piece] = []

        # Set when the calls of a scope are linked.
        self.rank = 0
        """Its position among them, in time order."""
        self.before: Call | None = None
        """The call that it continues."""
        self.at = 0
        """The position in `pieces` at which the reply of that call is, or would be."""
        self.reply_found = False
        """Whether that reply was found there. If not, only the input that led to it was."""
        self.trimmed = 0
        """How many earlier pieces of the conversation were left out of its history."""

        self.same_input: list[Call] | None = None
        """If other successful calls were sent the same input: all of them, in order."""
        self.repeats_input = False
        """Whether it continues `before` though it records the same input, because its tracer leaves the rest out."""
        self.is_aside = False
        """Whether it is a discarded draft, or a comment on a conversation that had ended."""
        self.lost_text = False
        """Whether a later history shows that the start of its reply's text was not recorded."""
        self.prompt_is_borrowed = False
        """Whether its system prompt was not recorded whole, and was taken from a later call."""

        # Set when its thread is aligned.
        self.retried = False
        self.resends_history = False
        """Whether it was sent earlier turns again, and not only the new messages."""
        self.late_results: Sequence[OtelMessage] = ()
        """Results for earlier turns that first appear in its history."""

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
        if opening and span.system_instructions and facts.ordinal is None:
            prompt = _without_repeat(prompt)
        self.prompt = prompt
        self.history: list[OtelMessage] = messages[opening:] if messages else []
        """The input after the system prompt."""
        self.new_input: list[OtelMessage] = self.history
        """The part of the history that its thread did not have yet."""
        self.input_gap: Loss | None = Loss.CONTENT_MISSING if messages is None else None
        """Why the input is not whole, until another span restores it. `reply_gap` says the same of the reply."""
        if self.input_losses:
            self.input_gap = _take_gap(self.input_losses, Loss.INPUT_CUT, empty=not self.history) or self.input_gap

        reply: list[OtelMessage] | None = span.output_messages
        self.reply: list[OtelMessage] = reply or []
        self.alternatives: Sequence[list[OtelMessage]] = ()
        if len(self.reply) > 1:
            self._keep_own_reply(messages or [])
        self.reply_gap: Loss | None = Loss.CONTENT_MISSING if reply is None else None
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
        if self.facts.finish_reasons:
            return self.facts.finish_reasons
        for message in reversed(self.reply):
            if reason := message.finish_reason:
                return [reason]
        return []

    def split(self) -> None:
        """Fill `pieces` and `reply_pieces`. Most traces are converted without them, so this is done on demand."""
        if not self.is_split:
            self.pieces, self.reply_pieces = self.splitter.split(self.history), self.splitter.split(self.reply)
            self.is_split = True
            if self.splitter.has_positional_ids and renumber_results(self.pieces):
                self.losses[Loss.RESULT_PAIRED] = 1

    @property
    def is_blank(self) -> bool:
        """Nothing of what the model was asked or answered was recorded."""
        return not (self.history or self.reply or self.prompt)

    @property
    def has_sign_of_model(self) -> bool:
        """Whether its span records anything that only a model's response gives."""
        facts = self.facts
        return bool(any(facts.tokens) or facts.cost or facts.response_id or self.finish_reasons)

    @property
    def calls_tools(self) -> bool:
        for message in self.reply:
            for part in message.parts:
                if type(part) is OtelToolCallPart:
                    return True
        return False

    @property
    def gave_no_answer(self) -> bool:
        return self.failed or not self.reply

    def follows(self, earlier: Call) -> bool:
        """Whether it started after the other call ended. True if either has no time."""
        return self.start is NEVER or earlier.start is NEVER or self.start >= earlier.end

    def order(self) -> tuple[datetime, datetime, int, bool, str]:
        """A total order: by time, then shorter history first, then failures first, then by id."""
        return self.start, self.end, len(self.history), not self.failed, self.span.span_id


Thread = list[Call]
"""Calls that continue one another."""


def _without_repeat(prompt: Prompt) -> Prompt:
    """Drop the instructions, which come first, if the system messages after them say the same."""
    instructions, *messages = [squeezed(text) for text in prompt_texts(prompt)]
    return prompt[1:] if instructions in messages or instructions == "".join(messages) else prompt


def _take_gap(losses: Losses, cut: Loss, *, empty: bool) -> Loss | None:
    """Remove and return the loss that another span may repair: a cut, or content that is wholly absent."""
    if losses.pop(cut, None):
        return cut
    return Loss.CONTENT_MISSING if empty and losses.pop(Loss.CONTENT_MISSING, 0) > 0 else None


def prompt_texts(prompt: Prompt) -> list[str]:
    return ["\n".join([str(getattr(part, "content", "")) for part in parts]) for _, parts in prompt]


def texts_in(messages: list[OtelMessage]) -> list[str]:
    return [
        part.content for message in messages for part in message.parts if type(part) is OtelTextPart and part.content
    ]


def media_in(call: Call) -> tuple[str, ...]:
    """The images and files in a history. The keys of pieces ignore them, because replays often leave them out."""
    parts = (part for message in call.history for part in message.parts if type(part) in _MEDIA)
    return tuple(
        getattr(part, "uri", "") or getattr(part, "content", "") or getattr(part, "file_id", "") for part in parts
    )


def same_prompt(one: Call, other: Call) -> bool:
    """Whether two calls have the same system prompt. One that was cut short only has to match up to the cut."""
    if one.prompt == other.prompt:
        return True
    text, other_text = "\n".join(prompt_texts(one.prompt)), "\n".join(prompt_texts(other.prompt))
    if len(text) > len(other_text):
        one, text, other_text = other, other_text, text
    return text == other_text or (bool(one.input_gap) and not one.history and other_text.startswith(text))


def differ(one: object, other: object) -> bool:
    """Whether two calls both record a fact, and with different values."""
    return bool(one and other and one != other)
