"""Restore a cut or missing input from a later span whose history replays the call."""

from bisect import bisect_right
from collections.abc import Hashable

from spanloom.losses import Loss
from spanloom.threads.calls import Call, same_prompt
from spanloom.threads.pieces import SAID_BY_MODEL, Piece, agrees, begins, is_silent

_WITNESSES = 8
"""How many later histories are tried for one call: the bound that keeps the work linear."""


def _joined(visible: list[Piece], earlier: list[Piece]) -> list[Piece] | None:
    """The whole input, from what survives of it and a later history up to its reply. None if they do not meet."""
    if len(earlier) >= len(visible) - 1 and agrees(visible, earlier):
        return earlier
    # The later call has a shorter window, which may start anywhere in what survives.
    for at in range(len(earlier) - 1, -1, -1):
        if len(visible) > 1 and earlier[at].key == visible[-2].key:
            return visible[:-1] + earlier[at + 1 :]
    for at, piece in enumerate(earlier):
        if (visible[-1].text or visible[-1].call_id) and begins(visible[-1], piece):
            return visible[:-1] + earlier[at:]
    return None


def _restore(call: Call, pieces: list[Piece], witness: Call) -> None:
    if witness.prompt and same_prompt(call, witness):
        call.prompt = witness.prompt
    call.pieces, call.history, call.input_gap = pieces, [piece.message for piece in pieces], None
    call.fresh = call.history
    call.losses.add(Loss.CONTENT_RECOVERED)


def mend_inputs(calls: list[Call]) -> None:
    """`calls` are in time order and have their pieces."""
    wanted = {call.reply_pieces[0].key for call in calls if call.input_gap and call.reply_pieces}
    replayed: dict[Hashable, dict[int, list[int]]] = {key: {} for key in wanted}
    repliers: dict[Hashable, list[int]] = {key: [] for key in wanted}
    for call in calls if wanted else ():
        if call.reply_pieces and call.reply_pieces[0].key in wanted and not call.failed:
            repliers[call.reply_pieces[0].key].append(call.rank)
        for at, piece in enumerate(call.pieces):
            if piece.key in wanted and not is_silent(piece):
                replayed[piece.key].setdefault(call.rank, []).append(at)
    ranks = {key: list(witnesses) for key, witnesses in replayed.items()}
    recorded = [call.pieces for call in calls]
    for call in reversed(calls):
        if not call.input_gap:
            continue
        if call.reply_pieces and not call.failed:
            key = call.reply_pieces[0].key
            first = bisect_right(ranks[key], call.rank)
            tied = [rank for rank in ranks[key][max(first - _WITNESSES, 0) : first] if calls[rank].start == call.start]
            for rank in ranks[key][first : first + _WITNESSES] + tied:
                # Calls in between that gave the same reply account for its later appearances.
                between = bisect_right(repliers[key], rank - 1) - bisect_right(repliers[key], call.rank)
                places = replayed[key][rank]
                at = places[max(len(places) - 1 - max(between, 0), 0)]
                if rank != call.rank and _mend(call, recorded[rank][:at], calls[rank]):
                    break
        elif call.rank + 1 < len(calls):
            _mend_from_retry(call, calls[call.rank + 1])


def _mend(call: Call, earlier: list[Piece], witness: Call) -> bool:
    if not earlier or not (call.pieces or call.parent_id == witness.parent_id or same_prompt(call, witness)):
        return False
    pieces = _joined(call.pieces, earlier)
    if pieces:
        _restore(call, pieces, witness)
    return bool(pieces)


def _mend_from_retry(call: Call, retry: Call) -> None:
    if retry.input_gap or len(retry.pieces) < len(call.pieces) or not same_prompt(call, retry):
        return
    asks = retry.pieces and retry.pieces[-1].kind not in SAID_BY_MODEL
    if asks and retry.follows(call) and agrees(call.pieces, retry.pieces):
        _restore(call, retry.pieces, retry)
