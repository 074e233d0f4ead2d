"""What the stages send one another. Every item can be encoded by msgspec."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from msgspec import Struct

from spanloom.outputs.base import Written


class Stage(IntEnum):
    LINK = 0
    GROUP = 1
    ROUTE = 2
    ASSEMBLE = 3
    DEDUP = 4


class Role(IntEnum):
    RECORDED = 0
    """The trace recorded this reply."""
    CONTINUED = 1
    """The trace's history ends with it."""
    EARLIER = 2
    """It is further back in the history. It is of use if the trace that recorded the last one is not in the input."""


Address = tuple[str, int, int]
"""A reply's trace id, the number of its conversation in the trace, and the position of its step."""


class _Item(Struct, array_like=True, gc=False, tag=True):
    pass


class Mark(_Item):
    """The fingerprint of one reply and of what led to it."""

    role: Role
    address: Address
    start: float
    end: float
    owner: str
    """The session id, else the value to split by, else empty."""
    is_main: bool
    is_sound: bool
    """Whether its conversation lacks nothing."""
    is_chained: bool
    """Whether the start of its conversation is on the server."""
    response_id: str | None
    reply: str
    exact: bytes
    """A hash of every message up to the reply, apart from system messages."""
    prompt: bytes
    """A hash of those system messages."""
    question: bytes
    """The last user message before the reply; of a long one, the two ends."""
    recent: list[int]
    """Checksums of the last few questions and answers before that."""
    depth: int
    """How many answers come before it."""
    families: list[str]
    """The keys under which its trace is counted when splitting by conversation."""


class Link(_Item):
    """A reply in a history is the one recorded at `parent`. The position is -1 where a response id names it."""

    address: Address
    parent: Address
    replaces_history: bool = False
    """Whether the parent is sure to hold all that the history does, so that the history need not be read."""


class Copy(_Item):
    """Two traces recorded one call."""

    address: Address
    original: Address


class Edge(_Item):
    one: str
    other: str


class Presence(_Item):
    """A trace has the session id or opening in the key. Those that continue no other are its conversations."""

    trace_id: str
    continues: bool


class Group(_Item):
    name: str


class Crowded(_Item):
    """Too many conversations share this session id or opening for it to decide a split."""

    family: str


class Member(_Item):
    """Goes with a trace's content, and collects what the stages learn about the trace."""

    trace_id: str
    links: list[Link] = []
    copies: list[Copy] = []
    crowded: list[str] = []


class Candidate(_Item):
    """A row that is written unless it is a duplicate. Its bulk is its line, and on a second line its index entry."""

    format: str
    split: str
    trace_id: str
    id: str
    started_at: str
    losses: dict[str, int]
    totals: dict[str, int]


Item = Mark | Link | Copy | Edge | Presence | Group | Crowded | Member | Candidate


class Post(NamedTuple):
    stage: Stage
    key: str
    item: Item
    bulk: Any = None
    """New bytes, or whatever the caller put in their place, which its `Fetch` turns back into them."""


class Result(NamedTuple):
    """Finished lines, exclusions and totals of one format. `split` is empty in a run without splits."""

    format: str
    split: str
    written: Written


class Fault(NamedTuple):
    """A bug kept a group's rows from being written."""

    trace_id: str
    detail: str


Received = tuple[str, Item, Any]
"""A post's key, item and bulk."""
Fetch = Callable[[Any], bytes]
Outcome = Post | Result | Fault


def by_key(posts: Iterable[Received]) -> dict[str, list[tuple[Any, Any]]]:
    """The items, each with its bulk."""
    groups: dict[str, list[tuple[Any, Any]]] = {}
    for key, item, bulk in posts:
        groups.setdefault(key, []).append((item, bulk))
    return groups
