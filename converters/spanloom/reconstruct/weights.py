"""How well an earlier call accounts for the history that a later one was sent."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import RESULT, SAID_BY_MODEL, keys


class Link(NamedTuple):
    """A call that another may continue, and the place in that one's history where it would."""

    before: Call
    at: int
    recognised: bool
    """`at` is a piece of the earlier call's reply, rather than the place where its input ends."""


class Weight(NamedTuple):
    """The greater is the likelier link."""

    explained: float
    """How many pieces of the history the earlier call was sent or said. A fraction settles near ties."""
    run: int
    """How many of them stand in a row, going back from the link."""
    fits: bool
    """The history has no more before the link than the earlier call's conversation has."""
    in_place: bool
    """It has exactly as much, and the link is to the reply itself."""


def among_places(weight: Weight, link: Link) -> tuple[float, ...]:
    """The order among links to one call. A window can put a like piece in place by chance, but not a long run."""
    return weight.run + 2 * weight.in_place, weight.in_place, *weight, link.recognised, -link.at


def stands_in(call: Call, link: Link) -> bool:
    """Whether the history has some turn of the model's where the earlier call's reply would be."""
    return link.at < len(call.pieces) and call.pieces[link.at].kind in SAID_BY_MODEL


class Scales:
    """Weighs links in time that grows with the later call's history alone, however long the earlier one's is."""

    def __init__(self) -> None:
        self._counts: dict[Call, Counter[Hashable]] = {}
        self._places: dict[Call, dict[Hashable, int]] = {}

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
        """Where what two calls share ends: in the later one's history, and in the earlier's history and reply."""
        asked = len(link.before.pieces)
        if not link.recognised:
            return link.at, asked
        piece, places = call.pieces[link.at], self.reply_places(link.before)
        if piece.kind == RESULT and piece.key not in places:
            return link.at, asked + len(link.before.reply_pieces)
        labels = ((piece.key, piece.call_id), piece.key, piece.call_id)
        return link.at + 1, asked + 1 + next((places[label] for label in labels if label in places), 0)

    def weigh(self, call: Call, link: Link) -> Weight | None:
        """None if the other call turns out to come after this one, or to be a stranger to it."""
        other, pieces = link.before, call.pieces
        asked, is_later = len(other.pieces), other.rank > call.rank
        if is_later and asked >= len(pieces) + other.failed and keys(other.pieces[: len(pieces)]) == keys(pieces):
            return None
        earlier = other.before if other.input_gap and call.input_gap and link.recognised else None
        if earlier and not earlier.failed and link.at < len(earlier.pieces) + len(earlier.reply_pieces):
            return None  # The reply of a cut call cannot stand among what came before it.
        stop, other_stop = self.stops(call, link)
        run = 0
        while run < min(stop, other_stop):
            at = other_stop - 1 - run
            if pieces[stop - 1 - run].key != (other.pieces[at] if at < asked else other.reply_pieces[at - asked]).key:
                break
            run += 1
        if link.recognised and stop == link.at:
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
            if not run and stop > 1 and not any(piece.key in known for piece in pieces[:stop] if piece.kind != RESULT):
                return None  # Nothing but a call id, and those recur.
            explained = min((Counter(keys(pieces[:stop])) & known).total(), other_stop)
        if link.recognised:
            fraction = 0.0 if pieces[link.at].call_id in self.reply_places(other) else -0.25
        else:
            fraction = stands_in(call, link) * (0.25 if other.failed else 0.5)
        room = other.trimmed + other_stop - stop
        return Weight(
            max(explained, 1) + fraction, run, room >= 0, link.recognised and run > 0 and not (room or fraction)
        )
