"""How well an earlier call accounts for the history that a later one was sent."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import SAID_BY_MODEL, TOOL_CALL, TOOL_RESULT, is_edited, keys


class Link(NamedTuple):
    """A call that another may continue, and the place in that one's history where it would."""

    before: Call
    at: int
    reply_found: bool
    """`at` is a piece of the earlier call's reply, rather than the place where its input ends."""


class Score(NamedTuple):
    """How good a link is. Scores compare as tuples, and the higher one wins."""

    explained: float
    """How many pieces of the history the earlier call was sent or said. A fraction settles near ties."""
    run: int
    """How many of them stand in a row, going back from the link."""
    fits: bool
    """Before the link, the history has no more pieces than the earlier call's conversation."""
    in_place: bool
    """It has exactly as many, and the link is to the reply itself."""


def position_order(score: Score, link: Link) -> tuple[float, ...]:
    """Ranks several links to the same call. A long run counts most, since one piece can be in place by chance."""
    return score.run + 2 * score.in_place, score.in_place, *score, link.reply_found, -link.at


def has_model_turn(call: Call, link: Link) -> bool:
    """Whether the history has some turn of the model's where the earlier call's reply would be."""
    return link.at < len(call.pieces) and call.pieces[link.at].kind in SAID_BY_MODEL


def _shares_only_ids(call: Call, other: Call, stop: int, run: int) -> bool:
    """Whether all that two inputs share is results with reused ids: they have other content, or answer other calls."""
    own, others = call.pieces[stop - run : stop], other.pieces[-run:]
    if (run < stop and run >= len(other.pieces)) or any(piece.kind != TOOL_RESULT for piece in own):
        return False
    if run < min(stop, len(other.pieces)) and call.pieces[stop - run - 1].kind == TOOL_CALL:
        return True
    return all(map(is_edited, own, others, strict=False))


class LinkScorer:
    """Scores links in time that grows with the later call's history alone, however long the earlier one's is."""

    def __init__(self) -> None:
        self._counts: dict[Call, Counter[Hashable]] = {}
        self._places: dict[Call, dict[Hashable, int]] = {}
        self._sent: dict[Call, set[Hashable]] = {}

    def reply_places(self, call: Call) -> dict[Hashable, int]:
        """Where in its reply each piece is: by key and id, by name and id, by key, and by id."""
        if call not in self._places:
            self._places[call] = {
                label: at
                for at, piece in enumerate(call.reply_pieces)
                for label in ((piece.key, piece.call_id), (piece.text, piece.call_id), piece.key, piece.call_id)
            }
        return self._places[call]

    def stops(self, call: Call, link: Link) -> tuple[int, int]:
        """The end of the shared pieces: its position in the later history, and in the earlier history plus reply."""
        asked = len(link.before.pieces)
        if not link.reply_found:
            return link.at, asked
        piece, places = call.pieces[link.at], self.reply_places(link.before)
        if piece.kind == TOOL_RESULT and piece.key not in places:
            return link.at, asked + len(link.before.reply_pieces)
        labels = ((piece.key, piece.call_id), piece.key, piece.call_id)
        return link.at + 1, asked + 1 + next((places[label] for label in labels if label in places), 0)

    def _is_lookalike(self, call: Call, link: Link) -> bool:
        """Whether the link is to a like tool call with another id, while the history also has the reply's own."""
        piece, places = call.pieces[link.at], self.reply_places(link.before)
        if piece.kind != TOOL_CALL or piece.call_id in places:
            return False
        if link.before not in self._sent:
            self._sent[link.before] = {(each.key, each.call_id) for each in link.before.pieces}
        sent = self._sent[link.before]  # Where ids are reused, what the earlier call was sent is not its reply.
        labels = ((each.key, each.call_id) for each in call.pieces if each.kind == TOOL_CALL and each.call_id)
        return any(label in places and label not in sent for label in labels)

    def score(self, call: Call, link: Link) -> Score | None:
        """None if the other call turns out to come after this one, or to be unrelated to it."""
        other, pieces = link.before, call.pieces
        asked, is_later = len(other.pieces), other.rank > call.rank
        if is_later and asked >= len(pieces) + other.failed and keys(other.pieces[: len(pieces)]) == keys(pieces):
            return None
        earlier = other.before if other.input_gap and call.input_gap and link.reply_found else None
        if earlier and not earlier.failed and link.at < len(earlier.pieces) + len(earlier.reply_pieces):
            return None  # That position is earlier in the conversation than the other call's reply can be.
        if link.reply_found and self._is_lookalike(call, link):
            return None
        stop, other_stop = self.stops(call, link)
        run = 0
        while run < min(stop, other_stop):
            at = other_stop - 1 - run
            if pieces[stop - 1 - run].key != (other.pieces[at] if at < asked else other.reply_pieces[at - asked]).key:
                break
            run += 1
        if not link.reply_found and run and not other.gave_no_answer and _shares_only_ids(call, other, stop, run):
            return None
        if link.reply_found and stop == link.at:
            explained = run = stop + 1  # Per-turn input, which opens with the results of the other's tool calls.
        elif run == other_stop:
            explained = run = stop if is_later else min(run + other.trimmed, stop)
        elif run == stop:
            explained = run
        else:
            if other not in self._counts:
                self._counts[other] = Counter(keys(other.pieces + other.reply_pieces))
            known = self._counts[other]
            if is_later and (not run or any(piece.key in known for piece in call.reply_pieces[:1])):
                return None
            if (
                not run
                and stop > 1
                and not any(piece.key in known for piece in pieces[:stop] if piece.kind != TOOL_RESULT)
            ):
                return None  # They share only a tool call id, and ids get reused.
            explained = min((Counter(keys(pieces[:stop])) & known).total(), other_stop)
        if link.reply_found:
            fraction = 0.0 if pieces[link.at].call_id in self.reply_places(other) else -0.25
        else:
            fraction = has_model_turn(call, link) * (0.25 if other.failed else 0.5)
        room = other.trimmed + other_stop - stop
        return Score(
            max(explained, 1) + fraction, run, room >= 0, link.reply_found and run > 0 and not (room or fraction)
        )
