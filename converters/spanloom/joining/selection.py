"""Which paths through a tree of turns become a format's rows, and which turns each row teaches."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from spanloom.joining.parts import Part
from spanloom.joining.paths import conversation_of
from spanloom.joining.tree import Turn
from spanloom.joining.turns import is_answer, was_joined
from spanloom.options import Options
from spanloom.outputs import FORMATS, output
from spanloom.outputs.base import Trace, Written
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Exclusion, ExclusionReason
from spanloom.rows.training import Unfit, check_row

_Refusal = tuple[ExclusionReason, str]
_AFTER_GAP = ExclusionReason.INCOMPLETE, "An earlier trace of the conversation is not whole."
_NO_RESULT = ExclusionReason.UNPAIRED_CALL, "It ends in a tool call that has no result."
_NO_ANSWER = ExclusionReason.NO_FINAL_ANSWER, "The last message is not an assistant's, or is empty."
_AFTER_CONTEXT = (
    ExclusionReason.FOLLOWS_CONTEXT,
    "An earlier turn failed a filter or no filter could judge it, as a few-shot example. This format has no weights.",
)
_AFTER_FORK = ExclusionReason.FOLLOWS_CONTEXT, "Another branch teaches its first turns, and this format has no weights."
_SAME_CALL = ExclusionReason.DUPLICATE, "Another trace recorded the same turn."


class Chosen(NamedTuple):
    conversation: Conversation
    written: Written


class Selection:
    """The longest paths come first. A row ends where a trace that passed the filters ends."""

    def __init__(self, turns: list[Turn], name: str, options: Options, made: dict[Turn, Conversation]) -> None:
        """`made` is shared among the training sets, which mostly write the same paths."""
        self._turns, self._name, self._options, self._format = turns, name, options, FORMATS[name]
        self._made = made if self._format.is_training_set else {}
        self._holders: dict[Turn, Part] = {}  # For each turn that is written: the part whose row first holds it.
        self._refusals: dict[Turn, _Refusal] = {}
        self._ends = {part.row.id: turn for turn in turns for part in turn.ending}
        self._roots: dict[Turn, Turn] = {}
        self._after_context: set[Turn] = set()
        self._continued = {turn.best.parent for turn in turns}
        for turn in turns:
            parent = turn.best.parent
            self._roots[turn] = self._roots[parent] if parent else turn
            if parent in self._after_context or self._has_context(turn):
                self._after_context.add(turn)

    def _has_context(self, turn: Turn) -> bool:
        """Whether a format without weights must stop before the turn."""
        best = turn.best
        if best.is_barred or not _is_teachable(turn):
            return True
        # The history of a joined row may hold turns that failed the earlier run's filters, or that a branch teaches.
        if all(best.own) or not (self._options.filter.where or was_joined(best.part.row)):
            return False
        # No filter has judged a reply that comes only from a history. A greeting before the first question needs none.
        opening = [] if best.parent else takewhile(lambda step: step.source != "user", best.steps)
        return best.own.count(False) > sum(map(is_answer, opening))

    def rows(self) -> Iterator[Chosen]:
        ends = [turn for turn in self._turns if turn.passes and _last_part(turn)]
        if self._format.is_training_set:
            self._refusals = {turn: refusal for turn in ends if (refusal := self._refusal(turn))}
        candidates = {turn for turn in ends if turn not in self._refusals}
        for end in sorted(candidates, key=_precedence, reverse=True):
            if end in self._holders or end in self._refusals:
                continue
            if self._format.is_training_set and not self._format.has_weights and self._roots[end] in self._holders:
                self._refusals[end] = _AFTER_FORK
            elif chosen := self._longest_fit(end.path(), candidates):
                yield chosen

    def _refusal(self, end: Turn) -> _Refusal | None:
        """What can be told without writing the row, which would take as long as the conversation is."""
        if refusal := _unfit(end.best.part):
            return refusal
        last = end.best.steps[-1]
        if not end.is_sound:
            return _AFTER_GAP
        if not is_answer(last) and end in self._continued:
            answered = len(last.observation.results) if last.observation else 0
            return _NO_RESULT if len(last.tool_calls or ()) > answered else _NO_ANSWER
        return _AFTER_CONTEXT if not self._format.has_weights and end in self._after_context else None

    def _longest_fit(self, path: list[Turn], candidates: set[Turn]) -> Chosen | None:
        """A turn that the format refuses is in every longer path too, so the last one before it is found by halving."""
        ends = [turn for turn in path if turn in candidates and turn not in self._holders]
        ends = [turn for turn in ends if turn not in self._refusals]
        end, chosen = ends[-1], self._write(path)
        if refused := chosen.written.exclusions:
            fit = bisect_left(ends, True, hi=len(ends) - 1, key=lambda turn: self._is_refused(path[: turn.depth + 1]))
            self._refusals |= dict.fromkeys(ends[fit:], (refused[0].reason, refused[0].detail))
            if not fit:
                return None
            end = ends[fit - 1]
            chosen = self._write(path[: end.depth + 1])
        if last := _last_part(end):
            self._holders |= {turn: last for turn in path[: end.depth + 1] if turn not in self._holders}
        return chosen

    def _is_refused(self, path: list[Turn]) -> bool:
        return bool(self._write(path, remember=False).written.exclusions)

    def _write(self, path: list[Turn], *, remember: bool = True) -> Chosen:
        end, new = path[-1], [turn for turn in path if turn not in self._holders]
        is_training, is_first = self._format.is_training_set, len(new) == len(path)
        conversation = self._made.get(end) if is_first else None
        if conversation is None:
            last, is_joined = _last_part(end) or end.best.part, self._options.joins(self._name)
            conversation = conversation_of(path, last, new, for_training=is_training, is_joined=is_joined)
            if parent_id := conversation.row.parent_id:
                parent = self._ends.get(parent_id)
                conversation.row.parent_id = self._holders[parent].row.id if parent in self._holders else parent_id
            elif is_first and remember:
                self._made[end] = conversation
        if is_training:
            teaches = [turn not in self._holders and _is_teachable(turn) for turn in path]
            conversation.taught = [
                own and taught for turn, taught in zip(path, teaches, strict=True) for own in turn.best.own
            ]
        return Chosen(conversation, output(self._name).write(Trace([conversation], [conversation], self._options)))

    def exclusions(self) -> Iterator[Exclusion]:
        """Call it after `rows`. Each conversation that passed the filters has either a row or one of these."""
        for turn in self._turns:
            holder = self._holders.get(turn)
            left = [part for part in turn.ending if part.passes and part is not holder]
            if not left:
                continue
            if holder and holder not in turn.ending:
                held = ExclusionReason.SUPERSEDED, f"The row of trace {holder.row.trace_id} holds it."
                reasons: dict[Part, _Refusal] = dict.fromkeys(left, held)
            else:
                reasons = {_last_part(turn) or left[0]: self._refusals[turn]} if turn in self._refusals else {}
            for part in left:
                own = _unfit(part) if self._format.is_training_set else None
                reason, detail = own or reasons.get(part, _SAME_CALL)
                yield Exclusion(self._name, reason, detail, part.row.trace_id, part.row.id)


def _precedence(end: Turn) -> tuple[bool, int, float, int]:
    """Main rows are written first, as others refer to them. Of equal branches, the user went on with the later."""
    return end.best.part.row.kind == "main", end.depth, end.best.part.start, end.number


def _is_teachable(turn: Turn) -> bool:
    return turn.is_sound and turn.best.part.is_fit and turn.passes


def _last_part(turn: Turn) -> Part | None:
    """The part that gives its ids to a row that ends with the turn."""
    passing = [part for part in turn.ending if part.passes]
    return turn.best.part if turn.best.part in passing else next(iter(passing), None)


def _unfit(part: Part) -> _Refusal | None:
    try:
        check_row(part.row, part.losses)
    except Unfit as unfit:
        return unfit.reason, unfit.detail
    return None
