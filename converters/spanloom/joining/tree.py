"""The turns of a group of traces as a tree, in which each recorded call appears once and an edit starts a branch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from spanloom.formats.atif import AtifStep
from spanloom.joining.marks import plain, plain_reply
from spanloom.joining.parts import Part
from spanloom.joining.posts import Address, Copy
from spanloom.joining.turns import is_answer
from spanloom.losses import Loss


@dataclass(slots=True, eq=False)
class Recording:
    """What one trace says of a turn: the input that is new since the turn before, and then the reply."""

    part: Part
    position: int
    parent: Turn | None
    steps: list[AtifStep]
    own: list[bool]
    """For each reply among the steps: whether it is this trace's to teach, or only came in its history."""
    before: AtifStep | None = None
    """The parent's reply as this trace has it, with the results of its calls."""
    is_barred: bool = False
    """Whether its history has a reply that is known to be another trace's."""

    @property
    def is_sound(self) -> bool:
        return self.part.is_sound and (self.parent is None or self.parent.is_sound)

    def rank(self) -> tuple[bool, bool, bool, int]:
        """Of two recordings of one call, the higher is written."""
        return self.is_sound, self.part.is_fit, bool(self.part.agent.tool_definitions), len(self.part.replies.recorded)


@dataclass(slots=True, eq=False)
class Turn:
    number: int
    best: Recording
    parts: list[Part] = field(default_factory=list)
    """Every trace that recorded it."""
    ending: list[Part] = field(default_factory=list)
    """Those that end with it."""
    is_sound: bool = False
    """Whether nothing is missing from the start of the conversation to here."""
    depth: int = 0
    answers: int = 0

    def settle(self) -> None:
        """Work out what follows from its parent."""
        best, parent = self.best, self.best.parent
        self.is_sound, self.depth = best.is_sound, parent.depth + 1 if parent else 0
        self.answers = sum(map(is_answer, best.steps)) + (parent.answers if parent else 0)

    @property
    def passes(self) -> bool:
        """One recording that passes is enough, unless another failed on a score or attribute that it lacks."""
        if len(self.parts) == 1:
            return self.parts[0].passes
        passing = [part for part in self.parts if part.passes]
        known = {ground for part in passing for ground in part.grounds}
        return bool(passing) and all(known.issuperset(part.grounds) for part in self.parts if part.is_faulted)

    def path(self) -> list[Turn]:
        turns = [self]
        while parent := turns[-1].best.parent:
            turns.append(parent)
        return turns[::-1]


def grow(parts: list[Part], copies: Iterable[Copy], *, teach_history: bool = False) -> list[Turn]:
    """Every turn, each after its parent. `teach_history` takes all of a part's replies for its own."""
    tree = _Tree({copy.address: copy.original for copy in copies}, teach_history)
    for part in _parents_first(parts):
        tree.add(part)
    for turn in tree.turns:
        turn.settle()
    return tree.turns


def _parents_first(parts: list[Part]) -> Iterator[Part]:
    """In order of time, but each after the part that it continues. Links in a circle are cut somewhere."""
    by_key, seen = {part.key: part for part in parts}, set[Part]()
    for latest in sorted(parts, key=lambda part: (part.start, part.key)):
        line: list[Part] = []
        part: Part | None = latest
        while part and part not in seen:
            seen.add(part)
            line.append(part)
            part = by_key.get(part.link.parent[:2]) if part.link else None
        yield from reversed(line)


class _Tree:
    def __init__(self, originals: dict[Address, Address], teach_history: bool) -> None:
        self.turns: list[Turn] = []
        self._originals, self._teach_history = originals, teach_history
        self._at: dict[Address, Turn] = {}
        self._repeats: dict[tuple[Turn, bytes], Turn] = {}

    def _call_at(self, address: Address) -> Address:
        while address in self._originals:
            address = self._originals[address]
        return address

    def add(self, part: Part) -> None:
        ends = part.replies.recorded[:]
        if not ends or ends[-1] < part.length - 1:  # What follows the last reply, such as a failed call, is a turn too.
            ends.append(part.length - 1)
        turn = self._place(self._first(part, ends[0]))
        for previous, position in pairwise(ends):
            steps = part.steps(previous + 1, position + 1)
            own = [True] * (position <= part.replies.recorded[-1])
            turn = self._place(Recording(part, position, turn, steps, own, part.step(previous)))
        turn.ending.append(part)

    def _place(self, recording: Recording) -> Turn:
        part, parent = recording.part, recording.parent
        call = self._call_at((*part.key, recording.position))
        fingerprint = part.fingerprints.get(recording.position)
        # A regeneration that gave the same answer is no new turn.
        turn = self._at.get(call) or (self._repeats.get((parent, fingerprint)) if parent and fingerprint else None)
        if turn is None:
            self.turns.append(turn := Turn(len(self.turns), recording))
        elif recording.rank() > turn.best.rank() and (parent is None or parent.number < turn.number):
            turn.best = recording
        turn.settle()
        turn.parts.append(part)
        self._at[call] = turn
        if parent and fingerprint:
            self._repeats[parent, fingerprint] = turn
        return turn

    def _first(self, part: Part, position: int) -> Recording:
        """The part's first turn. Where it continues a recorded turn, that takes the place of its history."""
        link, replies = part.link, part.replies
        parent = self._at.get(self._call_at(link.parent)) if link else None
        cut = link.address[2] if link else -1
        if parent and cut < 0:
            part.resolve(Loss.HISTORY_ON_SERVER, 1)
            named = plain_reply(parent.best.steps[-1])  # Some tracers record the history as well as the id.
            cut = next((at for at in reversed(replies.history) if plain_reply(part.step(at)) == named), -1)
        elif parent and not part.skipped and not _holds_history(parent, part, cut):
            parent = None
        if parent is None and part.skipped:
            part.lose_history()
        start = cut + 1 if parent else part.skipped
        taught_from = 0 if self._teach_history else max(replies.taught_from, cut + 1)
        own = [at >= taught_from for at in replies.history if at >= start] + [True] * bool(replies.recorded)
        steps = part.steps(start, position + 1)
        if parent is None:
            return Recording(part, position, None, steps, own, is_barred=cut >= 0)
        before = part.step(cut) if cut >= 0 else None
        if before is None:
            before, steps = part.answer_calls(parent.best.steps[-1], steps)
        return Recording(part, position, parent, _with_new_prompts(part, start, steps, parent.best), own, before)


def _holds_history(parent: Turn, part: Part, cut: int) -> bool:
    """Whether the recorded turns are at least as good as the part's own copy of them."""
    return (
        parent.is_sound
        and (parent.best.part.row.kind == "main") == (part.row.kind == "main")
        and parent.answers >= sum(map(is_answer, part.steps(0, cut + 1)))
    )


def _with_new_prompts(part: Part, start: int, steps: list[AtifStep], parent: Recording) -> list[AtifStep]:
    """A system message is written where it first applies, as it is when the prompt changes within one trace."""
    known = parent.part.prompts(parent.position)
    leading = next((at for at, step in enumerate(steps) if step.source != "system"), len(steps)) if not start else 0
    prompts = part.prompts(start) | {plain(step.message): step for step in steps[:leading]}
    return [step for text, step in prompts.items() if text not in known] + steps[leading:]
