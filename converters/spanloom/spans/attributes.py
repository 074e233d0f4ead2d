"""Finding named attributes in a span, whether its producer nested them, dotted them, or did some of each.

Attributes are never flattened. One walk visits only the branches that can hold a name that is wanted.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Final

from spanloom.formats.otel import name_splits
from spanloom.jsonio import Json

INDEXED: Final = "indexed"
"""Among the found values when the span spreads a list over keys such as `gen_ai.prompt.0.role`."""
_MOST_ENTRIES: Final = 10_000
_LONGEST_ENTRY: Final = 200


class _Key:
    """A key, dotted or not, that matters in one object of a span's attributes."""

    def __init__(self, fact: str | None, *, wins: bool, below: dict[str, _Key] | None) -> None:
        self.fact = fact
        self.wins = wins
        """Whether it is the fact's preferred spelling, and cannot be a branch too."""
        self.below = below
        """The keys that matter in its value, if that is an object."""


def _keys(paths: dict[str, str], winning: set[str], prefix: str = "") -> dict[str, _Key]:
    below: dict[str, dict[str, str]] = {}
    for path, fact in paths.items():
        for head, rest in name_splits(path):
            below.setdefault(head, {})[rest] = fact
    keys = {key: _Key(fact, wins=prefix + key in winning, below=None) for key, fact in paths.items()}
    for key, inner in below.items():
        keys[key] = _Key(paths.get(key), wins=False, below=_keys(inner, winning, f"{prefix}{key}."))
    return keys


class _Entry:
    """What an attribute's name says of the list that it belongs to: `gen_ai.prompt.0.role` has the path `0`, `role`."""

    def __init__(self, name: str, lists: tuple[str, ...]) -> None:
        self.list_name = max([each for each in lists if name.startswith(f"{each}.")], key=len, default="")
        path = name[len(self.list_name) + 1 :].split(".")
        self.path = path if self.list_name and path[0].isdecimal() and len(path) <= 32 else []


class AttributeFinder:
    """Finds many facts in one walk.

    Args:
        spellings: For each fact, the attributes that may hold it. The first is preferred.
        lists: The attributes whose value is a list that a producer may spread over numbered keys.
    """

    def __init__(self, spellings: Mapping[str, tuple[str, ...]], lists: Iterable[str]) -> None:
        paths = {name: fact for fact, names in spellings.items() for name in names}
        self._top = _keys(paths, {names[0] for names in spellings.values()})
        self._lists: dict[str, tuple[str, ...]] = {}
        """By the first word of their names."""
        for name in lists:
            if "." in name:
                word = name.partition(".")[0]
                self._lists[word] = (*self._lists.get(word, ()), name)
        self._entries: dict[str, _Entry] = {}

    def _entry(self, name: str) -> _Entry:
        """They are remembered, since most spans have the same names."""
        entry = self._entries.get(name)
        if entry is None:
            entry = _Entry(name, self._lists.get(name.partition(".")[0], ()))
            if len(self._entries) >= _MOST_ENTRIES:
                self._entries.clear()
            if len(name) <= _LONGEST_ENTRY:
                self._entries[name] = entry
        return entry

    def find(self, attributes: Json) -> Json:
        """Each fact that is there, with its value as recorded."""
        found: Json = {}
        spare: list[tuple[str, Any]] = []
        pending = [(attributes, self._top)]
        for members, keys in pending:
            for name, value in members.items():
                key = keys.get(name)
                if key is None:
                    if members is attributes and self._entry(name).list_name:
                        found[INDEXED] = True
                    continue
                if key.below is not None and type(value) is dict:
                    pending.append((value, key.below))
                if key.fact is None or value is None:
                    continue
                if key.wins:
                    found[key.fact] = value
                else:
                    spare.append((key.fact, value))
        for fact, value in spare:
            # Summaries write 0 and "" for what they do not know, so any other value replaces those.
            if fact not in found or (value and not found[fact]):
                found[fact] = value
        return found

    def gather_lists(self, attributes: Json) -> Json:
        """The attributes with each spread-out list put together again, as an object keyed by index."""
        gathered: Json = {}
        spread: Json = {}
        for key, value in attributes.items():
            entry = self._entry(key)
            path = entry.path
            if not path:
                gathered[key] = value
                continue
            node: Json = spread.setdefault(entry.list_name, {})
            for at in range(len(path) - 1):
                inner = node.get(path[at])
                if type(inner) is not dict:
                    inner = node[path[at]] = {}
                node = inner
            node.setdefault(path[-1], deepcopy(value) if type(value) is dict else value)
        return spread | gathered


def remove(attributes: Json, name: str) -> None:
    """Take one attribute out. Nested objects belong to the caller's input, so they are copied, not changed."""
    if name in attributes:
        del attributes[name]
        return
    for head, rest in name_splits(name):
        if head in attributes and type(inner := attributes[head]) is dict:
            if len(inner) == 1 and rest in inner:
                del attributes[head]
            else:
                attributes[head] = inner = inner.copy()
                remove(inner, rest)
