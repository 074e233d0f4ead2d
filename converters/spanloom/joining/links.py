"""LINK: among the marks of one reply, find which recording each history continues, and which recordings are one call.

Strangers say the same things, so an equal reply is not enough. A wrong link would put one person's messages in
another's row, while a missed one only leaves a history as context. Where the evidence is thin, there is no link.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import combinations
from operator import attrgetter

from spanloom.joining.groups import ALL_EDGES
from spanloom.joining.marks import BY_ID
from spanloom.joining.posts import Address, Copy, Edge, Link, Mark, Post, Presence, Received, Role, Stage, by_key

_MOST_COPIES = 3
"""More recordings of one reply than this are a stock or cached answer, and not instrumentations of one call."""
_MOST_FORKS = 16
"""Without a session id, more histories than this beyond the recordings are strangers', and not edits."""
_TELLING_QUESTION = 12
"""A first question of fewer bytes, such as a greeting, does not tell one conversation from another."""
_LOOK_BACK = 16
_IN_TIME = attrgetter("start", "address")


def link(posts: Iterable[Received], *, by_content: bool) -> Iterator[Post]:
    """Without `by_content`, only a response id shows that two recordings are one call."""
    for key, entries in by_key(posts).items():
        if len(entries) == 1:
            continue
        marks: list[Mark] = sorted((mark for mark, _ in entries), key=_IN_TIME)
        recorded = [mark for mark in marks if mark.role is Role.RECORDED]
        asking = [mark for mark in marks if mark.role is not Role.RECORDED]
        if not recorded:
            continue
        if key.startswith(BY_ID):
            pairs = _by_response_id(recorded, asking)
        else:
            if len(recorded) > 1:
                copies = dict(_copies(recorded, by_content))
                for address, original in copies.items():
                    yield Post(Stage.ROUTE, address[0], Copy(address, original.address))
                    yield Post(Stage.GROUP, ALL_EDGES, Edge(address[0], original.address[0]))
                recorded = [mark for mark in recorded if mark.address not in copies]
            pairs = _by_history(recorded, asking)
        for mark, parent in pairs:
            trace_id, _, position = mark.address
            holds_all = position >= 0 and parent.is_sound and parent.is_main == mark.is_main
            yield Post(Stage.ROUTE, trace_id, Link(mark.address, parent.address, holds_all))
            yield Post(Stage.GROUP, ALL_EDGES, Edge(trace_id, parent.address[0]))
            for family in mark.families:
                yield Post(Stage.GROUP, family, Presence(trace_id, continues=True))


def _grouped(marks: list[Mark], key: Callable[[Mark], Hashable]) -> dict[Hashable, list[Mark]]:
    groups: dict[Hashable, list[Mark]] = {}
    for mark in marks:
        groups.setdefault(key(mark), []).append(mark)
    return groups


def _by_response_id(recorded: list[Mark], asking: list[Mark]) -> Iterator[tuple[Mark, Mark]]:
    """An id that different replies have, as a stub server gives, names none of them."""
    if len({mark.reply for mark in recorded}) > 1:
        recorded = [mark for mark in recorded if mark.is_sound]
    if len({mark.reply for mark in recorded}) == 1:
        by_owner = {mark.owner: mark for mark in reversed(recorded)}
        for mark in asking:
            yield mark, by_owner.get(mark.owner, recorded[0])


def _copies(recorded: list[Mark], by_content: bool) -> Iterator[tuple[Address, Mark]]:
    """Each recording that repeats another trace's, with the one that stands for both."""
    with_id = _grouped([mark for mark in recorded if mark.response_id], attrgetter("response_id"))
    taken: set[Address] = set()
    with_content = _grouped(recorded, attrgetter("exact")) if by_content else {}
    for alike in (*with_id.values(), *with_content.values()):
        if 1 < len(alike) <= _MOST_COPIES:
            best_first = sorted(alike, key=lambda mark: (not mark.is_sound, not mark.owner, mark.address))
            for original, other in combinations(best_first, 2):
                if taken.isdisjoint((original.address, other.address)) and _are_one_call(original, other):
                    taken.add(other.address)
                    yield other.address, original


def _are_one_call(one: Mark, other: Mark) -> bool:
    if one.address[0] == other.address[0]:
        return False
    overlap = 0 < one.start <= other.end and 0 < other.start <= one.end
    share_id = one.response_id is not None and one.response_id == other.response_id
    if share_id and overlap:  # Tracers differ in what they record of the input.
        same_question = one.question == other.question or not (one.question and other.question)
        return same_question and _end_alike(one.recent, other.recent)
    is_same = one.exact == other.exact and (one.prompt == other.prompt or not (one.prompt and other.prompt))
    if not is_same or _are_strangers(one, other):  # A cache gives strangers one response, with one id.
        return False
    return share_id or (overlap and _is_telling(one) and not (one.is_chained or other.is_chained))


def _are_strangers(one: Mark, other: Mark) -> bool:
    return bool(one.owner and other.owner and one.owner != other.owner)


def _is_telling(mark: Mark) -> bool:
    return mark.depth > 0 or len(mark.question) >= _TELLING_QUESTION


def _end_alike(one: list[int], other: list[int]) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))


class _Pool:
    """Recordings of the very same conversation so far. Each history takes one that no other has, while there is one."""

    def __init__(self, recorded: list[Mark]) -> None:
        self._recorded, self._begun, self._free = recorded, 0, list[Mark]()

    def take(self, mark: Mark, *, may_fork: bool) -> Mark | None:
        """Call it in order of time."""
        recorded = self._recorded
        # A lone recording is taken whatever the clocks say.
        while self._begun < len(recorded) and (recorded[self._begun].start <= mark.start or len(recorded) == 1):
            self._free.append(recorded[self._begun])
            self._begun += 1
        if mark.role is Role.EARLIER:
            return recorded[0] if may_fork and len(recorded) == 1 else None
        if self._free:
            return self._free.pop()
        return recorded[self._begun - 1] if may_fork and self._begun else None


def _by_history(recorded: list[Mark], asking: list[Mark]) -> Iterator[tuple[Mark, Mark]]:
    if not asking:
        return
    whole = [mark for mark in recorded if not mark.is_chained]
    pools = {key: _Pool(alike) for key, alike in _grouped(whole, attrgetter("owner", "exact", "prompt")).items()}
    by_owner = _grouped(recorded, attrgetter("owner"))
    are_few = sum(mark.role is Role.CONTINUED for mark in asking) <= len(recorded) + _MOST_FORKS
    for mark in asking:
        parent = None
        if pool := pools.get((mark.owner, mark.exact, mark.prompt)):
            parent = pool.take(mark, may_fork=are_few or bool(mark.owner))
        if parent is None and mark.owner:
            parent = _latest_alike(by_owner.get(mark.owner, []), mark)
            if parent is None and (pool := pools.get(("", mark.exact, mark.prompt))):  # The id came after turn one.
                parent = pool.take(mark, may_fork=are_few)
        if parent is None and are_few and len(recorded) == 1 and _is_only_match(recorded[0], mark):
            parent = recorded[0]
        if parent:
            yield mark, parent


def _may_continue(parent: Mark, mark: Mark) -> bool:
    """Whether the history can be the recording with old turns or tool calls left out, or under another prompt."""
    # An application may wrap the newest question in retrieved text, and keep only the question in its history.
    is_wrapped = len(mark.question) >= _TELLING_QUESTION and mark.question in parent.question
    return (
        parent.start <= mark.start
        and parent.address[:2] != mark.address[:2]
        and (mark.question == parent.question or is_wrapped or not mark.question)
        and (parent.depth >= mark.depth or parent.is_chained)
        and _end_alike(parent.recent, mark.recent)
    )


def _latest_alike(recorded: list[Mark], mark: Mark) -> Mark | None:
    stop = bisect_right(recorded, mark.start, key=attrgetter("start"))
    earlier = reversed(recorded[max(stop - _LOOK_BACK, 0) : stop])
    return next((each for each in earlier if _may_continue(each, mark)), None)


def _is_only_match(parent: Mark, mark: Mark) -> bool:
    """For a reply that only one trace recorded, where no session id vouches for the link."""
    is_same = (parent.exact, parent.prompt) == (mark.exact, mark.prompt) and not parent.is_chained
    if _are_strangers(parent, mark):
        return is_same and _is_telling(mark)
    return is_same or (_is_telling(mark) and _may_continue(parent, mark))
