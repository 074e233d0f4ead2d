"""Repair a reply that its own span recorded badly, from its replay in the next call's history.

Tracers often lose part of a streamed reply: a tool call, its arguments, or the text beside it. The replay then has more
than the recording, and contradicts nothing in it. A replay that does contradict it was edited, and is not used.
"""

from collections.abc import Callable, Hashable
from typing import Final

from spanloom import jsonio
from spanloom.formats.otel import OtelReasoningPart, new_otel_message
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import (
    ASSISTANT,
    SAID_BY_MODEL,
    TOOL_CALL,
    Piece,
    arguments_key,
    is_positional,
    is_silent,
    keys,
    spoken_text,
    squeezed,
)
from spanloom.reconstruct.tool_runs import ToolRuns, arguments_of

_NO_ARGUMENTS: Final = jsonio.canonical({})
_MATCHES: Final[tuple[Callable[[Piece], Hashable], ...]] = (
    lambda piece: (piece.key, piece.call_id),
    lambda piece: None if is_positional(piece.call_id, piece.text) else piece.call_id,
    lambda piece: piece.key,
    lambda piece: piece.text,
)
"""What a recorded tool call and its replay may have in common, surest first."""


def take_reply(call: Call, replay: list[Piece]) -> None:
    """Replace a call's reply, and keep its recorded reasoning."""
    thoughts = [part for message in call.reply for part in message.parts if type(part) is OtelReasoningPart]
    call.reply, call.reply_gap = [piece.message for piece in replay], None
    if thoughts and not any(type(part) is OtelReasoningPart for message in call.reply for part in message.parts):
        call.reply.insert(0, new_otel_message(role=ASSISTANT, parts=list(thoughts)))
    call.reply_pieces = replay
    call.losses.add(Loss.CONTENT_RECOVERED)


def complete_reply(before: Call, call: Call, runs: ToolRuns) -> None:
    """Give `before` whatever only the replay in the history of `call` shows of its reply."""
    is_prefilled = before.pieces and before.pieces[-1].kind in SAID_BY_MODEL
    if before.failed or before.reply_gap or is_prefilled:
        return
    start, stop = _replayed_turn(call)
    replay = [piece for piece in call.pieces[start:stop] if not is_silent(piece)]
    recorded = [piece for piece in before.reply_pieces if not is_silent(piece)]
    if not replay or keys(replay) == keys(recorded) or any(piece.kind not in SAID_BY_MODEL for piece in recorded):
        return
    said, replayed = spoken_text(recorded), spoken_text(replay)
    before.lost_text = len(replayed) > len(said) and replayed.endswith(said)
    whole = _merged(before, recorded, replay, runs) if recorded else replay
    if len(whole) >= len(recorded) and set(keys(whole)) != set(keys(recorded)):
        take_reply(before, whole)
        found = set(keys(whole))
        call.at, call.reply_found = max(at for at in range(start, stop) if call.pieces[at].key in found), True


def _replayed_turn(call: Call) -> tuple[int, int]:
    """The range of the model's turn at the link. It is empty if the history may have been cut inside that turn."""
    pieces, start, stop = call.pieces, call.at, call.at
    while stop < len(pieces) and pieces[stop].kind in SAID_BY_MODEL:
        stop += 1
    while call.reply_found and 0 < start < stop and pieces[start - 1].kind in SAID_BY_MODEL:
        start -= 1
    return (start, start) if call.input_gap and stop >= len(pieces) else (start, stop)


def _merged(before: Call, recorded: list[Piece], replay: list[Piece], runs: ToolRuns) -> list[Piece]:
    """The recorded reply with its gaps filled, or as it is if the replay is of something else."""
    texts, replayed_texts = ([piece for piece in each if piece.kind == ASSISTANT] for each in (recorded, replay))
    replayed_calls = [piece for piece in replay if piece.kind == TOOL_CALL]
    originals = _originals([piece for piece in recorded if piece.kind == TOOL_CALL], replayed_calls)
    if not replayed_calls or len(originals) + len(texts) < len(recorded):
        return recorded
    if texts and not originals and spoken_text(texts) != spoken_text(replayed_texts):
        return recorded
    if not texts and not _has_reasoning(before):  # Some frameworks replay reasoning as text.
        texts = [piece for piece in replayed_texts if piece.text[0] + piece.text[-1] not in ("[]", "()", "<>")]
    return texts + [
        _repaired(originals[at], piece, runs) if at in originals else piece for at, piece in enumerate(replayed_calls)
    ]


def _has_reasoning(call: Call) -> bool:
    return any(type(part) is OtelReasoningPart for message in call.reply for part in message.parts)


def _originals(recorded: list[Piece], replayed: list[Piece]) -> dict[int, Piece]:
    """For the position of each replayed tool call, the recorded call that it repeats."""
    originals: dict[int, Piece] = {}
    for label_of in _MATCHES:
        free: dict[Hashable, list[int]] = {}
        for at in range(len(replayed) - 1, -1, -1):
            if at not in originals and (label := label_of(replayed[at])):
                free.setdefault(label, []).append(at)
        unmatched = []
        for piece in recorded:
            if places := free.get(label_of(piece)):
                originals[places.pop()] = piece
            else:
                unmatched.append(piece)
        recorded = unmatched
    return originals


def _repaired(recorded: Piece, replayed: Piece, runs: ToolRuns) -> Piece:
    """The recorded tool call, with the replay's name and arguments if its own are missing or only a fragment."""
    if recorded.key == replayed.key or recorded.text not in ("", replayed.text):
        return recorded
    own, other = arguments_key(arguments_of(recorded)), arguments_key(arguments_of(replayed))
    if type(own) is str:  # They are not JSON, which the model itself may have got wrong.
        is_fragment = squeezed(own) in squeezed(jsonio.as_text(arguments_of(replayed)))
        is_damaged = type(other) is bytes and (is_fragment or runs.has_arguments_of(replayed))
    else:
        is_damaged = own in (_NO_ARGUMENTS, other)
    if not is_damaged:
        return recorded
    call_id = recorded.call_id or replayed.call_id
    parts = [*recorded.message.parts[:-1], replayed.message.parts[-1].model_copy(update={"id": call_id})]
    return replayed.with_message(new_otel_message(role=ASSISTANT, parts=parts), call_id)
