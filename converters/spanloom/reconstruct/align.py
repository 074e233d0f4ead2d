"""Work out what each call of a thread adds to the conversation, so that no turn appears twice.

After `Q1 → A1`, the call `Q1 A1 Q2 → A2` adds `Q2`. The `A1` in its history is called the replay of the first reply.
"""

from collections import Counter
from collections.abc import Hashable

from spanloom.formats.otel import OtelMessage, OtelReasoningPart, OtelToolCallResponsePart, new_otel_message
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import ASSISTANT, COMPACTION, SAID_BY_MODEL, TOOL_CALL, TOOL_RESULT, Piece, keys


class _Reply:
    """Matches the pieces of a replay with those of the recorded reply. `left` holds the ones not matched yet."""

    def __init__(self, call: Call) -> None:
        self.pieces = call.reply_pieces
        self.left = set(range(len(self.pieces)))
        self.text = "".join("".join(piece.text for piece in self.pieces if piece.kind == ASSISTANT).split())
        self.ids = {piece.call_id for piece in self.pieces if piece.kind == TOOL_CALL}
        self.places: dict[Hashable, list[int]] = {}
        for at, piece in reversed(list(enumerate(self.pieces))):
            for label in _labels(piece):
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
        return piece.kind == ASSISTANT and "".join(piece.text.split()) in self.text


def _labels(piece: Piece) -> tuple[Hashable, ...]:
    """What identifies a piece, best first: a replayed call may have another id, or shortened arguments."""
    if piece.kind != TOOL_CALL:
        return (piece.key,)
    by_id = ((piece.key, piece.call_id), (piece.text, piece.call_id)) if piece.call_id else ()
    return (*by_id, piece.key, piece.text)


def _with_id(piece: Piece, call_id: str | None) -> Piece:
    *leading, last = piece.message.parts
    message = new_otel_message(role=piece.message.role, parts=[*leading, last.model_copy(update={"id": call_id})])
    return piece._replace(call_id=call_id, message=message)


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
                reply.pieces[place] = _with_id(reply.pieces[place], piece.call_id)
                before.reply = [own.message for own in reply.pieces]
        may_be_replay = reply.left or not call.reply_found or before.reply_gap or reply.holds_text(piece)
        if place is not None or (in_run and piece.kind in SAID_BY_MODEL and may_be_replay):
            replay.append(piece)
        elif piece.kind == TOOL_RESULT:
            in_run = False
            known = piece.call_id in reply.ids or piece.call_id is None or piece.call_id not in renamed
            new_input.append(piece if known else _with_id(piece, renamed[piece.call_id]))
        else:
            in_run = False
            reply.left.clear()
            new_input.append(piece)
    return replay, new_input


def _take_reply(call: Call, replay: list[Piece]) -> None:
    """Give a call whose answer was cut or not recorded the one that a later history holds."""
    thoughts = [part for message in call.reply for part in message.parts if type(part) is OtelReasoningPart]
    call.reply, call.reply_gap = [piece.message for piece in replay], None
    if thoughts and not any(type(part) is OtelReasoningPart for message in call.reply for part in message.parts):
        call.reply.insert(0, new_otel_message(role=ASSISTANT, parts=list(thoughts)))
    call.losses.add(Loss.CONTENT_RECOVERED)


def _is_edited(one: Piece, other: Piece) -> bool:
    if one.message is other.message:
        return False
    first, second = one.message.parts[-1:], other.message.parts[-1:]
    if one.kind == other.kind == TOOL_RESULT and type(first[0]) is OtelToolCallResponsePart:
        return bool(first[0].response != getattr(second[0], "response", None))
    return one.key != other.key


def _inserted(call: Call, before: Call, start: int, seen: set[Hashable]) -> list[Piece]:
    """Messages that were inserted before the replayed reply, such as a reminder. An edited message is not new."""
    earlier = call.pieces[:start]
    if before.input_gap or (len(earlier) == len(before.pieces) and not any(map(_is_edited, earlier, before.pieces))):
        return []
    if earlier or (before.resends_history and not call.input_gap):
        call.losses[Loss.HISTORY_REWRITTEN] = 1
    sent = Counter(keys(before.pieces))
    unseen = [piece for piece in earlier if piece.key not in seen and piece.key not in sent]
    call.late_results = [piece.message for piece in unseen if piece.kind == TOOL_RESULT]
    nothing_removed = not before.trimmed and not sent - Counter(keys(earlier))
    return [
        piece for piece in unseen if piece.kind in (COMPACTION, "system") or (piece.kind == "user" and nothing_removed)
    ]


def _new_pieces(call: Call, before: Call, seen: set[Hashable]) -> list[Piece]:
    start = _replay_start(call, before) if call.reply_found else min(call.at, len(call.pieces))
    call.resends_history = any(piece.kind == "user" for piece in call.pieces[:start]) and (
        start < len(call.pieces) or before.resends_history or not before.gave_no_answer
    )
    if before.gave_no_answer and not call.reply_found and (before.failed or start == len(call.pieces)):
        before.retried = True
        return call.pieces[start:]
    replay, new_input = _replay_and_rest(call, before, start)
    if replay and before.reply_gap and (new_input or not call.input_gap):
        _take_reply(before, replay)
    elif not call.reply_found and not call.input_gap:
        call.losses[Loss.HISTORY_REWRITTEN] = 1
    return (_inserted(call, before, start, seen) if start < len(call.pieces) else []) + new_input


def align(thread: list[Call]) -> None:
    """Set `new_input` on each call. In `thread`, failed attempts come just before the call that retried them."""
    seen: set[Hashable] = set()
    pending: list[Hashable] = []  # The input that failed attempts have added since the last answer.
    previous: Call | None = None
    for call in thread:
        pieces = call.pieces if call is thread[0] or call.before is None else _new_pieces(call, call.before, seen)
        if previous and call.before and call.before is not previous:
            previous.retried = True
            repeated = 0
            while repeated < min(len(pending), len(pieces)) and pieces[repeated].key == pending[repeated]:
                repeated += 1
            pieces = pieces[repeated:]
        elif previous and not previous.retried:
            pending = []
        pending += keys(pieces)
        seen.update(keys(pieces), keys(call.reply_pieces))
        if pieces is not call.pieces:
            call.new_input = [piece.message for piece in pieces]
        previous = call


def place_blank(thread: list[Call], blank: Call, at: int) -> bool:
    """Insert a call that has no messages at `at`, and say whether it fits there.

    It fits if it failed, if it is last, or if the next call's history has a reply that no recorded call gave.
    """
    following = thread[at] if at < len(thread) else None
    if following:
        new_input: list[OtelMessage] = following.new_input
        start = next((at for at, message in enumerate(new_input) if message.role == ASSISTANT), len(new_input))
        stop = next((at for at in range(start, len(new_input)) if new_input[at].role != ASSISTANT), len(new_input))
        if blank.failed:
            stop, blank.retried = start, True
        elif start == stop:
            return False
        else:
            blank.reply, blank.reply_gap = new_input[start:stop], None
            blank.losses.add(Loss.CONTENT_RECOVERED)
        blank.prompt, blank.input_gap = following.prompt, None
        blank.new_input, following.new_input = new_input[:start], new_input[stop:]
    thread.insert(at, blank)
    return True
