"""Find the call that each call continues.

Calls are indexed by clues, such as their reply, their tool call ids and a hash of their input. Each history is then
searched from its end for such clues, and the call that accounts for most of the history is chosen.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from operator import attrgetter
from typing import Final

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, same_prompt
from spanloom.reconstruct.link_scores import Link, LinkScorer, Score, has_model_turn, position_order
from spanloom.reconstruct.pieces import (
    ASSISTANT,
    COMPACTION,
    SAID_BY_MODEL,
    TOOL_CALL,
    TOOL_RESULT,
    Piece,
    agrees,
    is_edited,
    is_silent,
    keys,
)

# These two bounds keep the work linear.
_REACH: Final = 12
"""How many earlier calls that match one clue are considered, and how many later ones."""
_CLUES: Final = 48
"""How many clues are looked up for one call."""
DISTINCTIVE: Final = 40
"""A reply this long is taken to be the same reply wherever it shows up."""

Test = Callable[[Call], bool]
_RANK: Final = attrgetter("rank")


def _fingerprints(pieces: list[Piece]) -> list[int]:
    """For each piece, a hash of it and of all before it."""
    prints = [0]
    for piece in pieces:
        prints.append(hash((prints[-1], piece.key)))
    return prints[1:]


def _pair(pieces: list[Piece], at: int) -> Hashable:
    return pieces[at - 1].key if at else None, pieces[at].key


def successors(calls: list[Call]) -> dict[Call | None, list[Call]]:
    """The calls that continue each call. Those that continue none are under None."""
    after: dict[Call | None, list[Call]] = {}
    for call in calls:
        after.setdefault(call.before, []).append(call)
    return after


def in_link_order(after: dict[Call | None, list[Call]]) -> list[Call]:
    """Each call after the one that it continues."""
    ordered = list(after.get(None, ()))
    for call in ordered:
        ordered += after.get(call, ())
    return ordered


class Linker:
    """Sets `before`, `at` and `reply_found` on the calls of one scope, which are in time order and split."""

    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls
        self.index: dict[Hashable, list[Call]] = {}
        self.continued: set[Call] = set()
        self.roots = list(range(len(calls)))  # Union-find over ranks, so that links form no cycle.
        self.scorer = LinkScorer()
        self.answered: dict[Call, Call | None] = {}  # What each continues, past any failed attempts.
        self.by_response = {call.facts.response_id: call for call in calls if call.facts.response_id}
        self.clues = 0
        for call in calls:
            self._add(call)

    def _add(self, call: Call) -> None:
        whole, asked = call.pieces + call.reply_pieces, len(call.pieces)
        prints, entries = _fingerprints(whole), list[Hashable]()
        if asked and not call.input_gap:
            entries += [("input", prints[asked - 1]), ("input ends", _pair(whole, asked - 1))]
            entries.append(("input ends with", whole[asked - 1].key))
            if asked > 1 and whole[asked - 1].kind == ASSISTANT:  # A prefill, which a replay joins to the reply.
                entries.append(("input", prints[asked - 2]))
        for at in range(asked, len(whole)):
            piece = whole[at]
            if not is_silent(piece):
                entries += [("history", prints[at]), ("reply after", _pair(whole, at)), ("reply", piece.key)]
            if piece.kind == TOOL_CALL and piece.call_id:
                entries.append(("call", piece.call_id))
        for entry in entries:
            listed = self.index.setdefault(entry, [])
            if not listed or listed[-1] is not call:
                listed.append(call)

    def link_all(self) -> None:
        for call in self.calls:
            self._link(call)
        for call in reversed(self.calls):
            if call.before and call.reply_found and call.before.before is None:
                self._widen(call.before, call)
        self._count_trimmed()

    def _count_trimmed(self) -> None:
        """Count again from each thread's start, as a call without times may be linked before the one it continues."""
        for call in in_link_order(successors(self.calls)):
            if call.before:
                self._set_trimmed(call, Link(call.before, call.at, call.reply_found))

    def _set_trimmed(self, call: Call, link: Link) -> None:
        stop, other_stop = self.scorer.stops(call, link)
        call.trimmed = max(link.before.trimmed + other_stop - stop, 0)

    def _root(self, rank: int) -> int:
        while self.roots[rank] != rank:
            self.roots[rank] = self.roots[self.roots[rank]]
            rank = self.roots[rank]
        return rank

    def _link(self, call: Call) -> None:
        found = self._likeliest(call)
        if call.input_gap and (latest := self._latest_agreeing(call)) and (not found or found[0].rank < latest.rank):
            found = Link(latest, len(call.pieces if latest.input_gap else latest.pieces), False)
        named = self.by_response.get(call.facts.previous_response_id or "")
        if named and not found and self._root(named.rank) != self._root(call.rank):
            found = Link(named, 0, False)  # The provider holds the history, and the call has only new input.
        if found:
            call.before, call.at, call.reply_found = found
            before = found.before
            self.continued.add(before)
            self.answered[call] = self.answered.get(before) if before.failed else before
            self.roots[self._root(call.rank)] = self._root(before.rank)
            self._set_trimmed(call, found)

    def _widen(self, first: Call, second: Call) -> None:
        """If `Q2 → A2` is followed by `Q1 A1 Q2 A2 Q3`, put `Q1 A1` in front of the first call's history."""
        stop = second.at
        replied = self.scorer.reply_places(first)
        while stop and second.pieces[stop - 1].key in replied:
            stop -= 1
        start = stop - len(first.pieces)
        earlier = second.pieces[: max(start, 0)]
        has_turns = any(piece.kind in SAID_BY_MODEL for piece in earlier)
        if has_turns and keys(second.pieces[start:stop]) == keys(first.pieces):
            first.pieces = earlier + first.pieces
            first.history = first.new_input = [piece.message for piece in first.pieces]
            self._link(first)

    def _likeliest(self, call: Call) -> Link | None:
        """The best link. Several positions are tried, because a reply such as "OK" may be in a history many times."""
        prints, self.clues = _fingerprints(call.pieces), 0
        issued = {piece.call_id for piece in call.pieces if piece.kind == TOOL_CALL}
        options: dict[Call, tuple[Score, Link]] = {}  # The best place for each earlier call.
        most = 0
        for at in range(len(prints) - 1, -1, -1):
            if most > at + 1 or self.clues > _CLUES:
                break
            for link in self._links_at(call, at, prints, issued):
                score, rival = self.scorer.score(call, link), options.get(link.before)
                if score and (rival is None or position_order(score, link) > position_order(*rival)):
                    options[link.before], most = (score, link), max(most, score.run)
        if not options:
            return None
        if len(options) == 1:
            return next(iter(options.values()))[1]
        best = max(options.values(), key=lambda option: (option[0], option[1].before not in self.continued))[1]
        # A call that continues the best one is better still, even if a trimmed or edited history lowers its score.
        for link in sorted((link for _, link in options.values()), key=attrgetter("at")):
            is_further = (link.at, link.reply_found) > (best.at, best.reply_found)
            if is_further and (link.reply_found or has_model_turn(call, link)):
                best = link if best.before in islice(self._ancestors(link.before), _REACH) else best
        return best

    def _ancestors(self, call: Call) -> Iterator[Call]:
        while before := self.answered.get(call):
            yield (call := before)

    def _links_at(self, call: Call, at: int, prints: list[int], issued: set[str | None]) -> list[Link]:
        """The calls whose input or reply the history may repeat up to this piece."""
        piece, is_last = call.pieces[at], at + 1 == len(prints)
        links = _links(self._retried(call, prints[at]), at + 1, reply_found=False) if is_last else []
        repliers: list[Call | None] = []
        if piece.kind in SAID_BY_MODEL or piece.kind == COMPACTION:
            repliers.append(self._best(call, ("history", prints[at]), certain=True))
            repliers.append(self._best(call, ("reply after", _pair(call.pieces, at))))
            repliers.append(self._by_reply_alone(call, at))
        elif piece.kind == TOOL_RESULT and piece.call_id not in issued:
            repliers.append(self._best(call, ("call", piece.call_id)))
        links += _links(repliers, at, reply_found=True)
        return links if is_last else links + _links(self._by_input(call, at, prints[at]), at + 1, reply_found=False)

    def _best(self, call: Call, entry: Hashable, test: Test | None = None, *, certain: bool = False) -> Call | None:
        """The likeliest call that matches a clue. One that started later is accepted only for a `certain` clue."""
        listed = self.index.get(entry)
        if not listed:
            return None
        at = bisect_left(listed, call.rank, key=_RANK) if len(listed) > _REACH else 0
        own = self._root(call.rank)
        near = [
            other
            for other in listed[max(at - _REACH, 0) : at + _REACH]
            if (other.rank < call.rank or certain or other.start == call.start) and self._root(other.rank) != own
        ]
        self.clues += bool(near)
        fit = [other for other in near if test is None or test(other)]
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

    def _retried(self, call: Call, fingerprint: int) -> list[Call | None]:
        """A call that failed or gave no reply, and whose input is the same as this one's or ends the same way."""
        if call.input_gap:
            return []
        same = self._best(call, ("input", fingerprint), lambda other: self._is_open(call, other))
        ending = "input ends with", call.pieces[-1].key
        return [same, self._best(call, ending, lambda other: self._is_open(call, other) and _is_trimmed(call, other))]

    def _is_open(self, call: Call, other: Call) -> bool:
        """Whether the other call still waits for a retry, which this one may be."""
        if not other.gave_no_answer or other in self.continued or (other.rank > call.rank and call.failed):
            return False
        if not other.failed and other.reply_gap is Loss.ANSWER_CUT:  # It did answer, so there was no need to retry.
            return False
        return same_prompt(call, other) or (other.parent_id == call.parent_id and call.follows(other))

    def _by_reply_alone(self, call: Call, at: int) -> Call | None:
        piece = call.pieces[at]
        found = self._best(call, ("reply", piece.key), lambda other: self._may_have_said(call, at, other))
        if found or piece.kind != TOOL_CALL:
            return found
        return self._best(call, ("call", piece.call_id), lambda other: self._has_same_name_and_id(call, piece, other))

    def _may_have_said(self, call: Call, at: int, other: Call) -> bool:
        piece = call.pieces[at]
        if len(piece.text) >= DISTINCTIVE or piece.kind == COMPACTION:
            return True
        near = other.parent_id == call.parent_id
        led_alike = not at or bool(other.pieces and _is_shortened(call.pieces[at - 1], other.pieces[-1]))
        if piece.call_id and piece.call_id in self.scorer.reply_places(other):
            is_unique = len(self.index.get(("call", piece.call_id), [])) == 1 and call.follows(other)
            return len(piece.call_id) > 8 or not at or near or is_unique or (led_alike and call.follows(other))
        return call.follows(other) and (near or led_alike or bool(other.input_gap and same_prompt(call, other)))

    def _has_same_name_and_id(self, call: Call, piece: Piece, other: Call) -> bool:
        if not call.follows(other) or (piece.text, piece.call_id) not in self.scorer.reply_places(other):
            return False
        # Without times, an id that the history uses twice could tie the call to any turn, even a later one.
        is_untimed = other.start == call.start
        return (
            not is_untimed or sum(each.kind == TOOL_CALL and each.call_id == piece.call_id for each in call.pieces) < 2
        )

    def _by_input(self, call: Call, at: int, fingerprint: int) -> list[Call | None]:
        """A call whose input ended here, and whose reply the history leaves out or has changed."""
        entries: list[Hashable] = [("input", fingerprint)]
        if call.pieces[at + 1].kind in SAID_BY_MODEL:
            entries.append(("input ends", _pair(call.pieces, at)) if at else ("input ends with", call.pieces[at].key))
        return [self._best(call, entry, lambda other: _may_have_asked(call, at, other)) for entry in entries]

    def _latest_agreeing(self, call: Call) -> Call | None:
        """A length limit cuts every later history at the same place, so a cut call continues the latest that fits."""
        for other in reversed(self.calls[max(call.rank - _REACH, 0) : call.rank]):
            whole = other.pieces[: len(call.pieces) + 1]
            if len(whole) <= len(call.pieces) and not (other.input_gap or other.failed):
                whole += other.reply_pieces[: len(call.pieces) + 1]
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


def _links(others: list[Call | None], at: int, *, reply_found: bool) -> list[Link]:
    """One to each call, however many clues led to it."""
    return [
        Link(other, at, reply_found) for number, other in enumerate(others) if other and other not in others[:number]
    ]


def _is_trimmed(call: Call, other: Call) -> bool:
    """Whether a later call's input ends as the other's does."""
    shared = min(len(other.pieces), len(call.pieces), 2)
    ends_alike = keys(other.pieces[-shared:]) == keys(call.pieces[-shared:])
    if ends_alike and (other.pieces[0].key != call.pieces[0].key or len(other.pieces) != len(call.pieces)):
        # Two turns may end in results with the same reused ids. A retry has their content too.
        ends_alike = not any(map(is_edited, other.pieces[-shared:], call.pieces[-shared:], strict=False))
    return ends_alike and call.follows(other)


def _may_have_asked(call: Call, at: int, other: Call) -> bool:
    """Whether the other call's input may be what the history holds up to this piece."""
    near, alike = other.parent_id == call.parent_id, same_prompt(call, other)
    is_answered = call.pieces[at + 1].kind in SAID_BY_MODEL
    fits = (near or alike or bool(other.reply_gap)) if is_answered else alike and (near or at > 0)
    return fits and call.follows(other)


def _is_shortened(piece: Piece, whole: Piece) -> bool:
    """Whether a text is the start of another plus a mark such as `...` or `[shortened]`."""
    head, marked, _ = piece.text.replace("...", "[").replace("…", "[").rpartition("[")
    return bool(marked) and piece.kind == whole.kind and whole.text.startswith(head.strip())
