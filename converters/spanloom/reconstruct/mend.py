"""Make the calls' records agree before they are linked: cut inputs, alternative answers and answers in parts."""

from bisect import bisect_right
from collections.abc import Hashable
from itertools import pairwise
from typing import Final

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, prompt_texts, same_prompt
from spanloom.reconstruct.pieces import (
    ASSISTANT,
    SAID_BY_MODEL,
    TOOL_RESULT,
    Piece,
    agrees,
    begins,
    is_silent,
    keys,
    last_turn,
    squeezed,
)

# These two bounds keep the work linear.
_LATER_HISTORIES: Final = 8
"""How many later histories are tried for one call."""
_CONTEXT: Final = 32
"""How many pieces are restored before the previous call's reply. Earlier ones are known from that call."""


def choose_answers(calls: list[Call]) -> None:
    """Of a call's alternative answers, keep the first that any history goes on from."""
    sampled = [call for call in calls if call.alternatives and call.pieces]
    pairs = {pair for call in (calls if sampled else ()) for pair in pairwise([None, *keys(call.pieces)])}
    said = {key for _, key in pairs}
    for call in sampled:
        answers = [(answer, call.splitter.split(answer)) for answer in call.alternatives]
        use = [((call.pieces[-1].key, pieces[0].key) in pairs, pieces[0].key in said) for _, pieces in answers]
        call.reply, call.reply_pieces = answers[use.index(max(use))]


def _answer_in_parts(call: Call) -> list[Piece]:
    """A call's answer with what may be its beginning: a prefill, or earlier answers that each got one "Continue"."""
    pieces, start = call.pieces, len(call.pieces)
    if pieces[-1].kind == ASSISTANT:
        start -= 1
    else:
        while start > 1 and pieces[start - 2].kind == ASSISTANT and pieces[start - 1].key == pieces[-1].key:
            start -= 2
    return pieces[start:] + call.reply_pieces[:1]


def part_answers(calls: list[Call]) -> None:
    """Where a history has as one text an answer that was given in parts, part it again, so that the parts are known."""
    turns: dict[str, list[Piece]] = {}
    for call in calls:
        turn = _answer_in_parts(call) if call.pieces and call.reply_pieces and not call.input_gap else []
        if len(turn) > 1 and turn[-1].kind == ASSISTANT and turn[0].text and turn[-1].text:
            whole = "".join([piece.text for piece in turn if piece.kind == ASSISTANT])
            turns[squeezed(whole)] = turns.get(squeezed(turn[0].text), turn[:1])[-_CONTEXT:] + turn[1:]
    texts = {piece.text for call in calls for piece in call.pieces if piece.kind == ASSISTANT} if turns else set()
    texts -= {piece.text for call in calls for piece in call.reply_pieces}
    parts = {text: turns[squeezed(text)] for text in texts if squeezed(text) in turns}
    for call in calls if parts else ():
        pieces: list[Piece] = []
        for piece in call.pieces:
            pieces += (piece.kind == ASSISTANT and parts.get(piece.text)) or [piece]
        call.pieces = pieces


def _completes(partial: Piece, whole: Piece) -> bool:
    """Whether the later history has the rest of a piece, and not a result that was blanked in the meantime."""
    if partial.kind != TOOL_RESULT or partial.key != whole.key:
        return True
    start, full = (getattr(piece.message.parts[-1], "response", None) for piece in (partial, whole))
    return type(start) is not str or type(full) is not str or full.startswith(start)


def _joined(visible: list[Piece], earlier: list[Piece], *, anchored: bool) -> list[Piece] | None:
    """The whole input, from what survives of it and a later history up to its reply. None if they do not meet.

    Args:
        anchored: The last turn in `earlier` is a recorded call's reply, so nothing before it is needed.
    """
    kept = visible[:-1]
    if anchored and (start := last_turn(earlier) - _CONTEXT) > len(visible):
        return earlier[start:]
    if agrees(visible, earlier):
        if len(earlier) < len(visible):
            return None
        known = anchored and len(kept) < last_turn(earlier)
        whole = known or all(map(_completes, visible[-1:], earlier[len(kept) :], strict=False))
        return kept + earlier[len(kept) :] if whole else None
    # The later call has an edited history, or a shorter window that may start anywhere in what survives.
    if anchored:
        return earlier
    for at in range(len(earlier) - 1, -1, -1):
        if kept and earlier[at].key == kept[-1].key:
            return kept + earlier[at + 1 :]
    for at, piece in enumerate(earlier):
        if (visible[-1].text or visible[-1].call_id) and begins(visible[-1], piece):
            return kept + earlier[at:]
    return None


def _restore(call: Call, pieces: list[Piece], source: Call) -> None:
    if source.prompt and same_prompt(call, source):
        call.prompt, call.prompt_is_borrowed = source.prompt, prompt_texts(call.prompt) != prompt_texts(source.prompt)
    call.pieces, call.history, call.input_gap = pieces, [piece.message for piece in pieces], None
    call.new_input = call.history
    call.losses.add(Loss.CONTENT_RECOVERED)


class _Mender:
    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls
        self.recorded = [call.pieces for call in calls]
        self.was_cut = [bool(call.input_gap) for call in calls]
        self.repliers: dict[Hashable, list[int]] = {}  # The ranks of the calls whose replies hold a piece.
        wanted = {call.reply_pieces[0].key for call in calls if call.input_gap and call.reply_pieces}
        self.places: dict[Hashable, dict[int, list[int]]] = {key: {} for key in wanted}  # Key, rank, positions.
        for call in calls:
            for key in () if call.failed else set(keys(call.reply_pieces)):
                self.repliers.setdefault(key, []).append(call.rank)
            turn: set[Hashable] = set()
            for at, piece in enumerate(call.pieces):
                if piece.kind not in SAID_BY_MODEL:
                    turn.clear()
                elif piece.key in wanted and piece.key not in turn and not is_silent(piece):
                    turn.add(piece.key)
                    self.places[piece.key].setdefault(call.rank, []).append(at)
        self.replayed_by = {key: list(places) for key, places in self.places.items()}

    def from_replay(self, call: Call) -> None:
        """The input is what leads up to the call's reply in a later history."""
        key = call.reply_pieces[0].key
        ranks, repliers = self.replayed_by[key], self.repliers[key]
        first = bisect_right(ranks, call.rank)
        tied = [
            rank for rank in ranks[max(first - _LATER_HISTORIES, 0) : first] if self.calls[rank].start == call.start
        ]
        options = []
        for rank in ranks[first : first + _LATER_HISTORIES] + tied:
            # Calls in between that gave the same reply account for its later appearances.
            between = bisect_right(repliers, rank - 1) - bisect_right(repliers, call.rank)
            places = self.places[key][rank]
            at = places[max(len(places) - 1 - max(between, 0), 0)]
            # In a history that was cut, the match may be an earlier call's identical reply.
            if rank != call.rank and not (self.was_cut[rank] and repliers[0] < call.rank):
                distance = self.was_cut[rank], len(self.recorded[rank]) - at
                options.append((self.calls[rank].start, distance, rank, at))
        for *_, rank, at in sorted(options):  # The nearest history is the least likely to have been edited.
            if self._mend(call, self.recorded[rank][:at], self.calls[rank]):
                return

    def from_next_call(self, call: Call, later: Call) -> bool:
        """For a call whose reply is damaged too: take the last turn of a later history, unless another call gave it."""
        at = last_turn(later.pieces)
        if at < 0 or later.input_gap or not later.follows(call):
            return False
        said = [piece for piece in call.reply_pieces[:1] if not is_silent(piece)]
        beside = later.rank > call.rank + 1 and not said and later.pieces[at].key in self.repliers
        return not beside and agrees(said, later.pieces[at:]) and self._mend(call, later.pieces[:at], later)

    def _mend(self, call: Call, earlier: list[Piece], source: Call) -> bool:
        alike = call.parent_id == source.parent_id or same_prompt(call, source)
        if not earlier or not (call.pieces or alike):
            return False
        turn = last_turn(earlier)
        first = self.calls[self.repliers.get(earlier[turn].key, [call.rank])[0]]
        anchored = alike and turn >= 0 and first is not call and first.start <= call.start
        if pieces := _joined(call.pieces, earlier, anchored=anchored):
            _restore(call, pieces, source)
        return bool(pieces)

    def from_retry(self, call: Call, retry: Call) -> bool:
        """A retry was sent the same input. If that was cut too, it has been restored by now."""
        if retry.input_gap or not retry.pieces or retry.pieces[-1].kind in SAID_BY_MODEL:
            return False
        recorded = self.recorded[retry.rank]
        fits = (len(retry.pieces) >= len(call.pieces) and agrees(call.pieces, retry.pieces)) or (
            self.was_cut[retry.rank] and keys(recorded) == keys(call.pieces)
        )
        if fits := fits and same_prompt(call, retry) and retry.follows(call):
            _restore(call, retry.pieces, retry)
        return fits


def mend_inputs(calls: list[Call]) -> None:
    """Restore each cut or missing input that a later call repeats. `calls` are in time order and have their pieces."""
    mender = _Mender(calls)
    for call in [call for call in reversed(calls) if call.input_gap]:
        if call.reply_pieces and not call.reply_gap and not call.failed:
            mender.from_replay(call)
            continue
        for later in calls[call.rank + 1 : call.rank + 1 + _LATER_HISTORIES]:
            answered = not call.failed and mender.from_next_call(call, later)
            if answered or (call.gave_no_answer and mender.from_retry(call, later)):
                break
            if later.input_gap and same_prompt(call, later) and agrees(call.pieces, later.pieces, other_cut=True):
                break  # The retry was cut as well, and any call after it was sent more.
