"""Work out what each call of a thread adds to the conversation, so that no turn appears twice.

After `Q1 → A1`, the call `Q1 A1 Q2 → A2` adds `Q2`. The `A1` in its history is called the replay of the first reply.
"""

from collections import Counter
from collections.abc import Hashable

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import (
    ASSISTANT,
    COMPACTION,
    SAID_BY_MODEL,
    TOOL_CALL,
    TOOL_RESULT,
    Piece,
    is_edited,
    is_positional,
    is_silent,
    keys,
    spoken_text,
    squeezed,
    with_id,
)
from spanloom.reconstruct.replies import complete_reply, take_reply
from spanloom.reconstruct.tool_runs import ToolRuns

_Seen = dict[Hashable, int]
"""How often a conversation has had each key."""


class _Reply:
    """Matches the pieces of a replay with those of the recorded reply. `left` holds the ones not matched yet."""

    def __init__(self, call: Call) -> None:
        self.pieces = call.reply_pieces
        self.left = set(range(len(self.pieces)))
        self.text = spoken_text(self.pieces)
        self.ids = {piece.call_id for piece in self.pieces if piece.kind == TOOL_CALL}
        self.places: dict[Hashable, list[int]] = {}
        for at in range(len(self.pieces) - 1, -1, -1):
            for label in _labels(self.pieces[at]):
                self.places.setdefault(label, []).append(at)

    def take(self, piece: Piece) -> int | None:
        """The position in the reply of the piece that this one replays."""
        for label in _labels(piece):
            places = self.places.get(label, [])
            while places:
                if (at := places.pop()) in self.left:
                    self.left.remove(at)
                    return at
        return None

    def holds_text(self, piece: Piece) -> bool:
        return piece.kind == ASSISTANT and squeezed(piece.text) in self.text


def _labels(piece: Piece) -> tuple[Hashable, ...]:
    """What identifies a piece, best first: a replayed call may have another id, or shortened arguments."""
    if piece.kind != TOOL_CALL:
        return (piece.key,)
    by_id: tuple[Hashable, ...] = ((piece.key, piece.call_id), (piece.text, piece.call_id)) if piece.call_id else ()
    by_id = by_id[:1] if is_positional(piece.call_id, piece.text) else by_id
    return (*by_id, piece.key, piece.text)


def _replay_start(call: Call, before: Call) -> int:
    """Go back from the piece that was recognised to where the replay of that reply begins."""
    reply, start = _Reply(before), call.at
    place = reply.take(call.pieces[start])
    for at in range(start - 1, -1, -1):
        piece = call.pieces[at]
        if piece.kind == TOOL_RESULT and piece.call_id in reply.ids and reply.left:
            if call.pieces[call.at].kind == TOOL_RESULT:
                start = at
            elif place is not None:  # In `call1 result1 call2`, only earlier calls can come before the result.
                reply.left.difference_update(range(place, len(reply.pieces)))
                place = None
        elif piece.kind != "user" and reply.take(piece) is not None:
            start = at
        else:
            break
    return start


def _replay_and_rest(call: Call, before: Call, start: int) -> tuple[list[Piece], list[Piece]]:
    """The pieces from `start` on: those that replay the earlier reply, and those that are new."""
    reply, renamed = _Reply(before), dict[str | None, str | None]()
    replay, new_input, in_run = [], [], True
    for at in range(start, len(call.pieces)):
        piece = call.pieces[at]
        place = reply.take(piece) if reply.left else None
        if place is not None and piece.kind == TOOL_CALL and piece.call_id != reply.pieces[place].call_id:
            if reply.pieces[place].call_id:
                renamed[piece.call_id] = reply.pieces[place].call_id
            else:
                reply.pieces[place] = with_id(reply.pieces[place], piece.call_id)
                before.reply = [own.message for own in reply.pieces]
        may_be_replay = reply.left or not call.reply_found or before.reply_gap or reply.holds_text(piece)
        if place is not None or (in_run and piece.kind in SAID_BY_MODEL and may_be_replay):
            replay.append(piece)
        elif piece.kind == TOOL_RESULT:
            in_run = False
            known = piece.call_id is None or piece.call_id not in renamed
            new_input.append(piece if known else with_id(piece, renamed[piece.call_id]))
        else:
            in_run = False
            reply.left.clear()
            new_input.append(piece)
    return replay, new_input


def _said_in(pieces: list[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.kind in SAID_BY_MODEL and not is_silent(piece)]


def _is_linked_late(earlier: list[Piece], before: Call, seen: _Seen) -> bool:
    """Whether the earlier reply is already in the history before the link, with unknown turns after it.

    Those turns would be taken for edits, and left out of the row.
    """
    replied, counts, has_reply = set(keys(before.reply_pieces)), dict[Hashable, int](), False
    for key in keys(_said_in(earlier)):
        if key in replied:
            counts[key] = counts.get(key, 0) + 1
            has_reply = has_reply or counts[key] > seen.get(key, 0)
        elif has_reply and key not in seen:
            return True
    return False


def _may_be_linked_early(new_input: list[Piece], call: Call, before: Call, start: int) -> bool:
    """Whether the input that seems new holds the earlier reply, and the link is not exact. It would be there twice."""
    # A last piece of the model's is a prefill, which may be the same in every call.
    said = _said_in(new_input if call.input_gap else new_input[:-1])
    replied = {(piece.key, piece.call_id) for piece in before.reply_pieces} if said else set()
    if not any((piece.key, piece.call_id) in replied for piece in said):
        return False
    return call.trimmed > 0 or not call.reply_found or keys(call.pieces[:start]) != keys(before.pieces)


def _inserted(call: Call, before: Call, start: int, seen: _Seen) -> list[Piece]:
    """Messages that were inserted before the replayed reply, such as a reminder. An edited message is not new."""
    earlier = call.pieces[:start]
    if before.input_gap or (
        len(earlier) == len(before.pieces) and not any(map(is_edited, earlier, before.pieces, strict=True))
    ):
        return []
    if earlier or (before.resends_history and not call.input_gap):
        call.losses[Loss.HISTORY_REWRITTEN] = 1
    if _is_linked_late(earlier, before, seen):
        call.losses[Loss.READING_UNCERTAIN] = 1
    sent, replied = Counter(keys(before.pieces)), set(keys(before.reply_pieces))
    unseen = [piece for piece in earlier if not (piece.key in seen or piece.key in sent or piece.key in replied)]
    call.late_results = [piece.message for piece in unseen if piece.kind == TOOL_RESULT]
    nothing_removed = not before.trimmed and not sent - Counter(keys(earlier))
    return [
        piece for piece in unseen if piece.kind in (COMPACTION, "system") or (piece.kind == "user" and nothing_removed)
    ]


def _new_pieces(call: Call, before: Call, seen: _Seen, runs: ToolRuns) -> list[Piece]:
    if call.repeats_input:
        call.resends_history = before.resends_history
        return []
    if not (call.at or call.reply_found) and call.facts.previous_response_id == (before.facts.response_id or ""):
        call.losses.add(Loss.TURN_JOINED)
        return call.pieces
    complete_reply(before, call, runs)
    start = _replay_start(call, before) if call.reply_found else min(call.at, len(call.pieces))
    call.resends_history = any(piece.kind == "user" for piece in call.pieces[:start]) and (
        start < len(call.pieces) or before.resends_history or not before.gave_no_answer
    )
    if before.gave_no_answer and not call.reply_found and (before.failed or start == len(call.pieces)):
        before.retried = True
        return call.pieces[start:]
    replay, new_input = _replay_and_rest(call, before, start)
    if replay and before.reply_gap and (new_input or not call.input_gap):
        take_reply(before, replay)
    elif not call.reply_found and not call.input_gap:
        call.losses[Loss.HISTORY_REWRITTEN] = 1
        if new_input and not replay and not (before.calls_tools or before.reply_gap or before.gave_no_answer):
            call.losses[Loss.READING_UNCERTAIN] = 1  # In `Q1 → A1`, `Q1 Q2 → A2`, perhaps nobody saw `A1`.
    if _may_be_linked_early(new_input, call, before, start):
        call.losses[Loss.READING_UNCERTAIN] = 1
    return (_inserted(call, before, start, seen) if start < len(call.pieces) else []) + new_input


def align(thread: list[Call], runs: ToolRuns) -> None:
    """Set `new_input` on each call. In `thread`, failed attempts come just before the call that retried them."""
    seen: _Seen = {}  # The conversation so far, up to the latest reply.
    pending: list[Piece] = []  # The input that failed attempts have added since the last answer.
    previous: Call | None = None
    if thread[0].before and thread[0].facts.previous_response_id:  # A fork, whose earlier turns are in another row.
        thread[0].losses[Loss.HISTORY_ON_SERVER] = 1
    for call in thread:
        pieces = call.pieces if call is thread[0] or call.before is None else _new_pieces(call, call.before, seen, runs)
        if previous and call.before and call.before is not previous:
            previous.retried = True
            if previous.reply_gap is Loss.ANSWER_CUT and not previous.failed:  # It did answer, and so may be a turn.
                call.losses[Loss.READING_UNCERTAIN] = 1
            repeated = 0
            while repeated < min(len(pending), len(pieces)) and pieces[repeated].key == pending[repeated].key:
                repeated += 1
            if _said_in(pending[repeated:-1]):  # An attempt was sent a turn that this call lacks, so it came later.
                call.losses[Loss.READING_UNCERTAIN] = 1
            pieces = pieces[repeated:]
        elif previous and not previous.retried:
            pending = []
        pending += pieces
        for piece in previous.reply_pieces + pieces if previous else pieces:
            seen[piece.key] = seen.get(piece.key, 0) + 1
        if pieces is not call.pieces:
            call.new_input = [piece.message for piece in pieces]
        previous = call
