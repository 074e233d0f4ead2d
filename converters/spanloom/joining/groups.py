"""GROUP and ROUTE: from links between two traces to groups of traces, and from each trace to its group.

A chain of response ids may be thousands of traces long, and they share nothing else to group them by. So one step
sees every link, as a pair of trace ids, and keeps them on disk.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

from spanloom.joining.posts import Copy, Crowded, Edge, Group, Link, Member, Post, Presence, Received, Stage, by_key
from spanloom.joining.splits import is_crowded

ALL_EDGES = "edges"
_REACHED = """
    WITH RECURSIVE reached(trace) AS (
        SELECT min(one) FROM edges UNION SELECT other FROM edges JOIN reached ON one = trace
    ) SELECT trace FROM reached WHERE trace IS NOT NULL
"""


def group(posts: Iterable[Received]) -> Iterator[Post]:
    families: dict[str, dict[str, bool]] = {}

    def edges() -> Iterator[tuple[str, str]]:
        for key, item, _ in posts:
            if isinstance(item, Edge):
                yield item.one, item.other
                yield item.other, item.one
            elif isinstance(item, Presence):
                continues = families.setdefault(key, {})
                continues[item.trace_id] = item.continues or continues.get(item.trace_id, False)

    if first := next(pairs := edges(), None):
        yield from _groups(chain([first], pairs))
    for family, continues in families.items():
        starts = [trace_id for trace_id, is_later in continues.items() if not is_later]
        if is_crowded(family, len(starts)):
            yield from (Post(Stage.ROUTE, trace_id, Crowded(family)) for trace_id in starts)


def _groups(pairs: Iterable[tuple[str, str]]) -> Iterator[Post]:
    """Each group is named after its least trace id."""
    with closing(sqlite3.connect("")) as database:  # No name gives a temporary file.
        database.execute("CREATE TABLE edges (one, other, PRIMARY KEY (one, other)) WITHOUT ROWID")
        database.executemany("INSERT OR IGNORE INTO edges VALUES (?, ?)", pairs)
        while members := database.execute(_REACHED).fetchall():
            database.executemany("DELETE FROM edges WHERE one = ?", members)
            name = Group(min(members)[0])
            yield from (Post(Stage.ROUTE, trace_id, name) for (trace_id,) in members)


def route(posts: Iterable[Received]) -> Iterator[Post]:
    for trace_id, entries in by_key(posts).items():
        member, name, content = Member(trace_id), trace_id, None
        for item, bulk in entries:
            if isinstance(item, Member):
                content = bulk
            elif isinstance(item, Group):
                name = item.name
            elif isinstance(item, Link):
                member.links.append(item)
            elif isinstance(item, Copy):
                member.copies.append(item)
            elif isinstance(item, Crowded):
                member.crowded.append(item.family)
        yield Post(Stage.ASSEMBLE, name, member, content)
