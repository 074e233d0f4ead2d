"""Finding named attributes in a span, whether its producer nested them, dotted them, or did some of each.

Attributes are never flattened. One walk visits only the branches that can hold a name that is wanted.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Final

from spanloom.formats.otel import name_splits
from spanloom.jsonio import Json

INDEXED: Final = "indexed"
"""Among the found values when the span spreads a list over keys such as `gen_ai.prompt.0.role`."""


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


class AttributeFinder:
    """Finds many facts in one walk.

    Args:
        spellings: For each fact, the attributes that may hold it. The first is preferred.
        lists: The attributes whose value is a list that a producer may spread over numbered keys.
    """

    def __init__(self, spellings: Mapping[str, tuple[str, ...]], lists: Iterable[str]) -> None:
        paths = {name: fact for fact, names in spellings.items() for name in names}
        self._top = _keys(paths, {names[0] for names in spellings.values()})
        self._list_prefixes = tuple(f"{name}." for name in lists if "." in name)

    def find(self, attributes: Json) -> Json:
        """Each fact that is there, with its value as recorded."""
        found: Json = {}
        spare: list[tuple[str, Any]] = []
        pending = [(attributes, self._top)]
        for members, keys in pending:
            for name, value in members.items():
                key = keys.get(name)
                if key is None:
                    if members is attributes and "." in name and name.startswith(self._list_prefixes):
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
            if not key.startswith(self._list_prefixes):
                gathered[key] = value
                continue
            prefix = max((prefix for prefix in self._list_prefixes if key.startswith(prefix)), key=len)
            path = key[len(prefix) :].split(".")
            if not path[0].isdecimal() or len(path) > 32:
                gathered[key] = value
                continue
            node = spread.setdefault(prefix[:-1], {})
            for name in path[:-1]:
                if type(node.get(name)) is not dict:
                    node[name] = {}
                node = node[name]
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
