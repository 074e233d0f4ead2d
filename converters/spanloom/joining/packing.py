"""A converted trace, packed to wait for the other traces of its conversation."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.base import members_of
from spanloom.joining.marks import mark_posts, marks_of, opening_of, seconds
from spanloom.joining.posts import Member, Post, Presence, Stage
from spanloom.joining.splits import families_of, split_value
from spanloom.joining.turns import Replies, replies_of
from spanloom.options import Options
from spanloom.outputs.base import Written
from spanloom.rows.conversations import Conversation
from spanloom.rows.selection import Verdict, grounds_of


class PackedConversation(Struct, array_like=True, gc=False):
    """The row, agent and steps are JSON, so that a step is decoded only if a row needs it."""

    row: bytes
    agent: bytes
    steps: list[bytes]
    ids: tuple[str | None, str | None]
    """The trajectory's trace id and its own, from which missing ids are made."""
    losses: dict[str, int]
    passes: bool
    """Whether it passed the filters. If not, it is only context."""
    prompts: list[int]
    """The positions of its system steps."""
    replies: Replies
    fingerprints: dict[int, bytes]
    """By the position of a recorded reply: a hash of all that was said up to its end."""


class PackedTrace(Struct, array_like=True, gc=False):
    start: float
    families: list[str]
    split_value: str
    grounds: list[str]
    """What the filters could tell of it."""
    is_faulted: bool
    """Whether a filter found fault with it, as opposed to asking for other traces."""
    conversations: list[PackedConversation]
    lines: dict[str, dict[str, list[bytes]]]
    """By format and folder: finished lines that wait only for their split."""


unpack_trace = msgspec.msgpack.Decoder(PackedTrace).decode


@dataclass(slots=True)
class Packer:
    """Make it before the conversations are redacted, and call `posts` after."""

    conversations: list[Conversation]
    options: Options
    verdict: Verdict
    _grounds: list[str] = field(default_factory=list)
    _posts: list[Post] = field(default_factory=list)
    _found: list[tuple[Replies, dict[int, bytes]]] = field(default_factory=list)
    _trace_id: str = ""
    _value: str = ""
    _families: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        options, main = self.options, self.conversations[0]
        self._trace_id, self._value = main.row.trace_id, split_value(main.row, options.split_by)
        self._grounds = grounds_of(self.verdict, main.row, options.filter)
        if options.split and not self._value:
            self._families = families_of(main.row.session_id, opening_of(main.trajectory.steps))
            self._posts += [Post(Stage.GROUP, each, Presence(self._trace_id, False)) for each in self._families]
        owner = main.row.session_id or self._value
        for number, each in enumerate(self.conversations):
            # Only a row of ours has a start time and yet may hold replies that other traces recorded.
            replies = replies_of(each, distrust=bool(options.filter.where and each.row.started_at))
            families = [] if number else self._families
            is_linked = options.links_traces and not each.row.side_call
            marks = list(marks_of(each, number, replies, owner, families)) if is_linked else []
            self._posts += mark_posts(marks, each.row.previous_response_id, families)
            self._found.append((replies, {mark.address[2]: mark.exact + mark.prompt for mark in marks}))

    def posts(self, kept: list[Conversation], written: dict[str, Written]) -> Iterator[Post]:
        """The lines of `written` that need a split are taken out of it."""
        options, passing = self.options, set(kept)
        conversations = [
            _packed(each, each in passing, *found)
            for each, found in zip(self.conversations, self._found, strict=True)
            if options.assembled
        ]
        lines = {name: each.take_lines(name) for name, each in written.items() if options.is_split(name)}
        start = seconds(self.conversations[0].row.started_at)
        is_faulted = self.verdict.failed in ("where", "without_tags")
        packed = PackedTrace(start, self._families, self._value, self._grounds, is_faulted, conversations, lines)
        yield from self._posts
        stage = Stage.ROUTE if options.links_traces else Stage.ASSEMBLE
        yield Post(stage, self._trace_id, Member(self._trace_id), msgspec.msgpack.encode(packed))


def _packed(
    conversation: Conversation, passes: bool, replies: Replies, fingerprints: dict[int, bytes]
) -> PackedConversation:
    trajectory = conversation.trajectory
    trace_id = (trajectory.extra or {}).get(slots.TRACE_ID)
    return PackedConversation(
        row=msgspec.json.encode(conversation.row),
        agent=jsonio.dumps(trajectory.agent, members_of),
        steps=[jsonio.dumps(step, members_of) for step in trajectory.steps],
        ids=(trace_id if isinstance(trace_id, str) else None, trajectory.trajectory_id),
        losses={loss.value: count for loss, count in trajectory.losses.items()},
        passes=passes,
        prompts=[position for position, step in enumerate(trajectory.steps) if step.source == "system"],
        replies=replies,
        fingerprints=fingerprints,
    )
