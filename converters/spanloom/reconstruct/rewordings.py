"""Know a message again though the application reworded it: a tidied reply, or a status line with a new count."""

import re
from collections.abc import Hashable
from itertools import pairwise
from typing import Final

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import ASSISTANT, Piece, arguments_key, keys, squeezed

_THOUGHTS_END: Final = re.compile(r"</(?:think|thinking|thought|reasoning|scratchpad)>")
_TRIMMINGS: Final = re.compile(r"\A\s*\[?[\w-]{1,40}\]?:\s|```\w*|\[\^?\d{1,3}\]|\u3010[^\u3010\u3011]*\u3011")
"""A speaker's name, a code fence, or a citation."""
_NUMBER: Final = re.compile(r"\d+")


def tidied(text: str) -> str:
    """Without thoughts and trimmings."""
    return _TRIMMINGS.sub("", _THOUGHTS_END.split(text)[-1]).strip()


def _gist(text: str) -> Hashable:
    """Equal for texts that differ only in thoughts, trimmings, white space or the way in which JSON is written."""
    text = tidied(text)
    gist = arguments_key(text) if text.startswith(("{", "[")) else text
    return squeezed(gist) if type(gist) is str else gist


def match_rewordings(calls: list[Call]) -> None:
    """Give a reply and its reworded replays one key."""
    said = {piece.text for call in calls for piece in call.reply_pieces if piece.kind == ASSISTANT}
    unknown = {piece.text for call in calls for piece in call.pieces if piece.kind == ASSISTANT} - said
    gists = {text: _gist(text) for text in (said | unknown if unknown else ())}
    shared = {gists[text] for text in unknown} & {gists.get(text) for text in said}
    new_keys: dict[Hashable, Hashable] = {
        (ASSISTANT, text): (ASSISTANT, gist) for text, gist in gists.items() if gist and gist in shared
    }
    for call in calls if new_keys else ():
        if any(piece.key in new_keys and piece.text in unknown for piece in call.pieces):
            call.losses[Loss.HISTORY_REWRITTEN] = 1
        call.pieces, call.reply_pieces = _with_keys(call.pieces, new_keys), _with_keys(call.reply_pieces, new_keys)


def _with_keys(pieces: list[Piece], new_keys: dict[Hashable, Hashable]) -> list[Piece]:
    return [piece.with_key(new_keys[piece.key]) if piece.key in new_keys else piece for piece in pieces]


def match_retries(calls: list[Call]) -> None:
    """Give a failed call the history of the next, if they differ only in the numbers of a last message: `Step 4`."""
    for call, failed in pairwise(reversed(calls)):
        if not failed.failed or failed.input_gap or call.input_gap or not len(failed.pieces) == len(call.pieces) > 1:
            continue
        old, new = failed.pieces[-1].text, call.pieces[-1].text
        is_recounted = old != new and _NUMBER.split(old) == _NUMBER.split(new)
        if is_recounted and call.follows(failed) and keys(failed.pieces[:-1]) == keys(call.pieces[:-1]):
            failed.pieces[-1] = call.pieces[-1]
            failed.history = failed.new_input = [piece.message for piece in failed.pieces]
            call.losses[Loss.HISTORY_REWRITTEN] = 1
