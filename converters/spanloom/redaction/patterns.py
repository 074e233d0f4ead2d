"""A pattern, and a set of them. Text is searched with RE2, which never backtracks, whoever wrote the pattern."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import re2


class Found(NamedTuple):
    kind: str
    start: int
    end: int
    context: int
    """Where the whole match starts, with whatever announces the secret."""


class Pattern(NamedTuple):
    kind: str
    source: str
    """Matches wherever `find` would find something, and perhaps elsewhere."""
    find: Callable[[bytes], Iterator[Found]]
    spans_strings: bool = False
    """In JSON, it may start in one string and find its secret in another."""


def _options() -> Any:
    options = re2.Options()
    options.log_errors = False  # It would print the pattern, which may itself be a secret.
    options.max_mem = 32 << 20
    return options


@cache
def compiled(source: str) -> Any:
    """Compiled on first use, since most patterns never meet a text that they could match."""
    return re2.compile(source.encode(), _options())


def pattern(kind: str, source: str, check: Callable[[bytes], bool] = bool) -> Pattern:
    """A group named `secret` is the part to replace. `check` tells a secret from a lookalike."""

    def find(text: bytes) -> Iterator[Found]:
        regex = compiled(source)
        group = regex.groupindex.get(b"secret", 0)
        for match in regex.finditer(text):
            start, end = match.span(group)
            if start < 0:  # An alternative that does not have the group.
                start, end = match.span()
            if start < end and check(text[start:end]):
                yield Found(kind, start, end, match.start())

    return Pattern(kind, source, find)


def custom_pattern(source: str) -> Pattern:
    """Raises `ValueError`, whose text does not quote the pattern."""
    try:
        matches_nothing = compiled(source).fullmatch(b"")
    except re2.error as error:
        cause = bytes(error.args[0]).partition(b":")[0].decode()
        raise ValueError(f"not an RE2 pattern, which has no lookaround or backreferences: {cause}") from None
    if matches_nothing:
        raise ValueError("the pattern matches empty text")
    return pattern("custom", source)


_SYNTAX = re.compile(
    r"(?P<anchor>[$^]|\\[Az])|\\Q.*?(?:\\E|\Z)|\\[pP]\{.*?\}|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]", re.DOTALL
)


def _unanchored(source: str) -> str:
    """A pattern that matches a document whenever `source` matches one of the strings in it."""
    return _SYNTAX.sub(lambda piece: "(?:)" if piece["anchor"] else piece[0], source)


class Patterns:
    """Many patterns, of which one pass over a text tells the few that are worth running."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._patterns, self._set = list(patterns), re2.Set.SearchSet(_options())
        try:
            for each in self._patterns:
                self._set.Add(_unanchored(each.source))
            self._set.Compile()
        except re2.error:
            raise ValueError("the patterns are too large to be compiled together") from None

    def may_match(self, text: bytes) -> bool:
        return bool(self._set.Match(text))

    def find(self, text: bytes, *, across_strings: bool = False) -> list[Found]:
        """`across_strings` keeps to the patterns that may read a JSON document whole."""
        likely = [self._patterns[number] for number in sorted(self._set.Match(text) or ())]
        return [found for each in likely if each.spans_strings or not across_strings for found in each.find(text)]
