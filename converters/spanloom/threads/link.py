"""Find the call that each call continues, by what its history replays."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate
from operator import attrgetter

from spanloom.threads.calls import Call, same_prompt
from spanloom.threads.pieces import CALL, COMPACTION, RESULT, SAID_BY_MODEL, Piece, agrees, is_silent, keys

_REACH = 12
"""How many calls with the same evidence are weighed, on each side in time: the bound that keeps the work linear."""
DISTINCTIVE = 40
"""A reply this long is taken to be the same reply wherever it shows up."""

Test = Callable[[Call], bool]


def _fingerprints(pieces: list[Piece]) -> list[int]:
    """For each piece, a hash of it and of all before it."""
    return list(accumulate(keys(pieces), lambda before, key: hash((before, key)), initial=0))[1:]


def _pair(pieces: list[Piece], at: int) -> Hashable:
    return pieces[at - 1].key if at else None, pieces[at].key


class Linker:
    """Sets `before`, `at` and `recognised` on the calls of one scope, which are in time order and have their pieces."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls
        self.index: dict[Hashable, list[Call]] = defaultdict(list)
        self.continued: set[Call] = set()
        self.roots = list(range(len(calls)))
        for call in calls:
            self._add(call)

    def _add(self, call: Call) -> None:
        whole, asked = call.pieces + call.reply_pieces, len(call.pieces)
        prints, entries = _fingerprints(whole), set[Hashable]()
        if asked and not call.input_gap:
            entries |= {("input", prints[asked - 1]), ("input ends", _pair(whole, asked - 1))}
            entries.add(("input ends with", whole[asked - 1].key))
        for at in range(asked, len(whole)):
            piece = whole[at]
            if not is_silent(piece):
                entries |= {("history", prints[at]), ("reply after", _pair(whole, at)), ("reply", piece.key)}
            if piece.kind == CALL and piece.call_id:
                entries.add(("call", piece.call_id))
        for entry in entries:
            self.index[entry].append(call)

    def link_all(self) -> None:
        for call in self.calls:
            self._link(call)
        for call in reversed(self.calls):
            if call.before and call.recognised and call.before.before is None:
                self._widen(call.before, call)

    def _root(self, rank: int) -> int:
        while self.roots[rank] != rank:
            self.roots[rank] = self.roots[self.roots[rank]]
            rank = self.roots[rank]
        return rank

    def _link(self, call: Call) -> None:
        prints = _fingerprints(call.pieces)
        found = self._retried(call, prints) or self._replayed(call, prints)
        if call.input_gap and (latest := self._latest_agreeing(call)) and (not found or found[0].rank < latest.rank):
            found = latest, len(call.pieces if latest.input_gap else latest.pieces), False
        if found:
            call.before, call.at, call.recognised = found
            self.continued.add(found[0])
            self.roots[self._root(call.rank)] = self._root(found[0].rank)

    def _widen(self, first: Call, second: Call) -> None:
        """A thread's first call may have been sent less than its second replays: then that is its history too."""
        stop = second.at
        replied = set(keys(first.reply_pieces))
        while stop and second.pieces[stop - 1].key in replied:
            stop -= 1
        start = stop - len(first.pieces)
        earlier = second.pieces[: max(start, 0)]
        if any(piece.kind in SAID_BY_MODEL for piece in earlier) and keys(second.pieces[start:stop]) == keys(
            first.pieces
        ):
            first.pieces = earlier + first.pieces
            first.history = first.fresh = [piece.message for piece in first.pieces]
            self._link(first)

    def _best(self, call: Call, entry: Hashable, test: Test | None = None, *, certain: bool = False) -> Call | None:
        """The likeliest call under an index entry. Only `certain` evidence outweighs a later start time."""
        listed = self.index.get(entry)
        if not listed:
            return None
        at = bisect_left(listed, call.rank, key=attrgetter("rank"))
        own = self._root(call.rank)
        fit = [
            other
            for other in listed[max(at - _REACH, 0) : at + _REACH]
            if (other.rank < call.rank or certain or other.start == call.start)
            and self._root(other.rank) != own
            and (test is None or test(other))
        ]
        if len(fit) < 2:
            return fit[0] if fit else None
        return max(
            fit,
            key=lambda other: (
                other.rank < call.rank,
                not other.failed,
                call.follows(other),
                other not in self.continued,
                same_prompt(call, other),
                other.parent_id == call.parent_id,
                -abs(other.rank - call.rank),
            ),
        )

    def _retried(self, call: Call, prints: list[int]) -> tuple[Call, int, bool] | None:
        """An attempt that came to nothing and was sent the same input, or more or less of the same history."""
        if not prints or call.input_gap:
            return None

        def is_open(other: Call) -> bool:
            if not other.came_to_nothing or other in self.continued or (other.rank > call.rank and call.failed):
                return False
            return same_prompt(call, other) or (other.parent_id == call.parent_id and call.follows(other))

        def is_trimmed(other: Call) -> bool:
            shared = min(len(other.pieces), len(call.pieces), 2)
            return (
                is_open(other) and call.follows(other) and keys(other.pieces[-shared:]) == keys(call.pieces[-shared:])
            )

        found = self._best(call, ("input", prints[-1]), is_open)
        found = found or self._best(call, ("input ends with", call.pieces[-1].key), is_trimmed)
        return (found, len(prints), False) if found else None

    def _replayed(self, call: Call, prints: list[int]) -> tuple[Call, int, bool] | None:
        """The call behind the last turn of the history that any call accounts for."""
        pieces = call.pieces
        issued = {piece.call_id for piece in pieces if piece.kind == CALL}
        for at in range(len(pieces) - 1, -1, -1):
            piece = pieces[at]
            if piece.kind in SAID_BY_MODEL or piece.kind == COMPACTION:
                found = self._best(call, ("history", prints[at]), certain=True)
                found = found or self._best(call, ("reply after", _pair(pieces, at)))
                if found:
                    return found, at, True
                # A reply rewritten on its way into the history belongs to the call that was asked, not the rewriter.
                if at and (found := self._best(call, ("input", prints[at - 1]), lambda other: _twin(call, other))):
                    return found, at, False
                if found := self._by_reply_alone(call, at):
                    return found, at, True
            if at + 1 < len(pieces) and (found := self._by_input(call, at, prints[at])):
                return found, at + 1, False
            answers_elsewhere = piece.kind == RESULT and piece.call_id not in issued
            if answers_elsewhere and (found := self._best(call, ("call", piece.call_id))):
                return found, at, True
        return None

    def _by_reply_alone(self, call: Call, at: int) -> Call | None:
        piece = call.pieces[at]

        def is_plausible(other: Call) -> bool:
            if len(piece.text) >= DISTINCTIVE or piece.kind == COMPACTION:
                return True
            if piece.call_id and any(piece.call_id == own.call_id for own in other.reply_pieces):
                return len(piece.call_id) > 8 or not at or other.parent_id == call.parent_id
            return call.follows(other) and (other.parent_id == call.parent_id or (not at and same_prompt(call, other)))

        def is_namesake(other: Call) -> bool:
            return call.follows(other) and any(piece[2:4] == own[2:4] for own in other.reply_pieces)

        found = self._best(call, ("reply", piece.key), is_plausible)
        return found or (self._best(call, ("call", piece.call_id), is_namesake) if piece.kind == CALL else None)

    def _by_input(self, call: Call, at: int, fingerprint: int) -> Call | None:
        """A call whose input ended here, and whose reply is missing from the history or past recognition."""
        answered = call.pieces[at + 1].kind in SAID_BY_MODEL

        def is_plausible(other: Call) -> bool:
            near, alike = other.parent_id == call.parent_id, same_prompt(call, other)
            return call.follows(other) and ((near or alike) if answered else alike and (near or at > 0))

        found = self._best(call, ("input", fingerprint), is_plausible)
        if found or not answered:
            return found
        entry = ("input ends", _pair(call.pieces, at)) if at else ("input ends with", call.pieces[at].key)
        return self._best(call, entry, is_plausible)

    def _latest_agreeing(self, call: Call) -> Call | None:
        """A length limit cuts every later history at the same place, so a cut call continues the latest that fits."""
        for other in reversed(self.calls[max(call.rank - _REACH, 0) : call.rank]):
            whole = other.pieces if other.input_gap or other.failed else other.pieces + other.reply_pieces
            near = other.parent_id == call.parent_id
            if (
                call.follows(other)
                and (near or (call.pieces and other.pieces))
                and (same_prompt(call, other) or (near and len(call.pieces) > 1))
                and agrees(call.pieces, whole, other_cut=bool(other.input_gap))
                and self._root(other.rank) != self._root(call.rank)
            ):
                return other
        return None


def _twin(call: Call, other: Call) -> bool:
    return call.follows(other) and same_prompt(call, other) and other.parent_id == call.parent_id
