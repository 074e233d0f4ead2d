"""What a later history tells of an earlier call: the rest of its cut input, and which of its answers was used."""

from bisect import bisect_right
from collections.abc import Hashable
from itertools import pairwise

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, same_prompt
from spanloom.reconstruct.pieces import RESULT, SAID_BY_MODEL, Cutter, Piece, agrees, begins, is_silent, keys

# These two bounds keep the work linear.
_WITNESSES = 8
"""How many later histories are tried for one call."""
_CONTEXT = 32
"""How many pieces are restored ahead of a turn that another call accounts for."""


def choose_answers(calls: list[Call], cutter: Cutter) -> None:
    """Of a call's alternative answers, keep the first that any history goes on from."""
    sampled = [call for call in calls if call.alternatives and call.pieces]
    pairs = {pair for call in (calls if sampled else ()) for pair in pairwise([None, *keys(call.pieces)])}
    said = {key for _, key in pairs}
    for call in sampled:
        answers = [(answer, cutter.cut(answer)) for answer in call.alternatives]
        use = [((call.pieces[-1].key, pieces[0].key) in pairs, pieces[0].key in said) for _, pieces in answers]
        call.reply, call.reply_pieces = answers[use.index(max(use))]


def _last_turn(pieces: list[Piece]) -> int:
    """Where the model's last turn starts; -1 if it has none."""
    for at in range(len(pieces) - 1, -1, -1):
        if pieces[at].kind in SAID_BY_MODEL and not (at and pieces[at - 1].kind in SAID_BY_MODEL):
            return at
    return -1


def _completes(partial: Piece, whole: Piece) -> bool:
    """Whether the later history has the rest of a piece, and not a result that was blanked in the meantime."""
    if partial.kind != RESULT or partial.key != whole.key:
        return True
    start, full = (getattr(piece.message.parts[-1], "response", None) for piece in (partial, whole))
    return type(start) is not str or type(full) is not str or full.startswith(start)


def _joined(visible: list[Piece], earlier: list[Piece], *, anchored: bool) -> list[Piece] | None:
    """The whole input, from what survives of it and a later history up to its reply. None if they do not meet.

    Args:
        anchored: The last turn in `earlier` is a recorded call's reply, so nothing before it is needed.
    """
    kept = visible[:-1]
    if anchored and (start := _last_turn(earlier) - _CONTEXT) > len(visible):
        return earlier[start:]
    if agrees(visible, earlier):
        if len(earlier) < len(visible):
            return None
        known = anchored and len(kept) < _last_turn(earlier)
        whole = known or all(map(_completes, visible[-1:], earlier[len(kept) :]))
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


def _restore(call: Call, pieces: list[Piece], witness: Call) -> None:
    if witness.prompt and same_prompt(call, witness):
        call.prompt = witness.prompt
    call.pieces, call.history, call.input_gap = pieces, [piece.message for piece in pieces], None
    call.fresh = call.history
    call.losses.add(Loss.CONTENT_RECOVERED)


class _Mender:
    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls
        self.recorded = [call.pieces for call in calls]
        self.was_cut = [bool(call.input_gap) for call in calls]
        self.repliers: dict[Hashable, list[int]] = {}  # The ranks of the calls whose replies hold a piece.
        wanted = {call.reply_pieces[0].key for call in calls if call.input_gap and call.reply_pieces}
        self.places: dict[Hashable, dict[int, list[int]]] = {key: {} for key in wanted}  # By rank: once per turn.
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
        self.witnesses = {key: list(places) for key, places in self.places.items()}

    def from_replay(self, call: Call) -> None:
        """The input is what leads up to the call's reply in a later history."""
        key = call.reply_pieces[0].key
        ranks, repliers = self.witnesses[key], self.repliers[key]
        first = bisect_right(ranks, call.rank)
        tied = [rank for rank in ranks[max(first - _WITNESSES, 0) : first] if self.calls[rank].start == call.start]
        options = []
        for rank in ranks[first : first + _WITNESSES] + tied:
            # Calls in between that gave the same reply account for its later appearances.
            between = bisect_right(repliers, rank - 1) - bisect_right(repliers, call.rank)
            places = self.places[key][rank]
            at = places[max(len(places) - 1 - max(between, 0), 0)]
            # What a cut has left of a history may hold only an earlier call's like reply.
            if rank != call.rank and not (self.was_cut[rank] and repliers[0] < call.rank):
                distance = self.was_cut[rank], len(self.recorded[rank]) - at
                options.append((self.calls[rank].start, distance, rank, at))
        for *_, rank, at in sorted(options):  # The nearest history is the least likely to have been edited.
            if self._mend(call, self.recorded[rank][:at], self.calls[rank]):
                return

    def from_heir(self, call: Call, heir: Call) -> bool:
        """With no whole reply to look for, the last turn in a later history is this call's, if it is no other's."""
        at = _last_turn(heir.pieces)
        if at < 0 or heir.input_gap or not heir.follows(call):
            return False
        said = [piece for piece in call.reply_pieces[:1] if not is_silent(piece)]
        beside = heir.rank > call.rank + 1 and not said and heir.pieces[at].key in self.repliers
        return not beside and agrees(said, heir.pieces[at:]) and self._mend(call, heir.pieces[:at], heir)

    def _mend(self, call: Call, earlier: list[Piece], witness: Call) -> bool:
        alike = call.parent_id == witness.parent_id or same_prompt(call, witness)
        if not earlier or not (call.pieces or alike):
            return False
        turn = _last_turn(earlier)
        first = self.calls[self.repliers.get(earlier[turn].key, [call.rank])[0]]
        anchored = alike and turn >= 0 and first is not call and first.start <= call.start
        if pieces := _joined(call.pieces, earlier, anchored=anchored):
            _restore(call, pieces, witness)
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
        for later in calls[call.rank + 1 : call.rank + 1 + _WITNESSES]:
            answered = not call.failed and mender.from_heir(call, later)
            if answered or (call.came_to_nothing and mender.from_retry(call, later)):
                break
            if later.input_gap and same_prompt(call, later) and agrees(call.pieces, later.pieces, other_cut=True):
                break  # The retry was cut as well, and any call after it was sent more.
