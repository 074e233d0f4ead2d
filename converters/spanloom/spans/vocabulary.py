"""The tables of all dialects, merged into what the reader looks things up in."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from spanloom.jsonio import Json
from spanloom.spans.attributes import AttributeFinder
from spanloom.spans.dialects import DIALECTS
from spanloom.spans.kinds import AGENT, COMMON_WORDS, GATEWAY, JUDGE, OTHER, TOOL, UNKNOWN, Kind, first_word
from spanloom.spans.normal import STANDARD, Dialect, Recorded
from spanloom.spans.values import as_name

_KINDS: Final = {kind.value: kind for kind in Kind}


class Vocabulary:
    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self.spellings = {
            fact: (name, *[other for dialect in dialects for other in dialect.spellings.get(fact, ())])
            for fact, name in STANDARD.items()
        }
        pairs = dict.fromkeys(pair for dialect in dialects for pair in dialect.message_lists + dialect.payloads)
        self.inputs, self.outputs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        """The attributes that may hold messages, best first."""
        self.places = frozenset(self.inputs + self.outputs)
        self.message_lists = frozenset(name for dialect in dialects for pair in dialect.message_lists for name in pair)
        self.payloads = [pair for pair in pairs if pair[0] not in self.message_lists]
        self.bodies = self.places - self.message_lists - {"gen_ai.input", "gen_ai.output"}
        """The payloads that may hold more than the standard attributes do. The two left out hold those, if nested."""
        self._marks = frozenset(name for dialect in dialects for name in dialect.marks)
        self._members = frozenset(name for dialect in dialects for name in dialect.members)
        self._dialects = dialects
        lists = [name for fact in ("tools", "instructions", "finish_reasons") for name in self.spellings[fact]]
        own_names = {name: (name,) for name in self.places | self._marks}
        self.finder = AttributeFinder(own_names | self.spellings, [*lists, *self.places, *self._marks])
        tables = [COMMON_WORDS, *[dialect.kinds for dialect in dialects]]
        self._kinds = {word: kind for table in tables for kind, words in table.items() for word in words.split()}

    def dialects_of(self, span: Recorded) -> list[Dialect]:
        """Those that recognise a span."""
        return _recognising(self, self._marks.intersection(span.found), self._members.intersection(span.raw))

    def classify(self, span_type: str | None, operation: str | None, name: str, found: Json) -> tuple[Kind, str | None]:
        """A span's kind, and its operation without the model or tool name that may follow it."""
        kind, operation = _classify(self, span_type, operation)
        if "kind" in found:
            kind = _KINDS.get(str(found["kind"]), kind)
        if kind is UNKNOWN and "kind_hint" in found:
            kind = _classify(self, as_name(found["kind_hint"]), None)[0]
        if kind is UNKNOWN:
            if name.startswith(("invoke_agent", "subagent.")):
                kind = AGENT
            elif name.startswith("execute_tool"):
                kind = TOOL
        return kind, operation


@lru_cache(maxsize=256)
def _recognising(vocabulary: Vocabulary, marks: frozenset[str], members: frozenset[str]) -> list[Dialect]:
    return [
        dialect
        for dialect in vocabulary._dialects
        if not (marks.isdisjoint(dialect.marks) and members.isdisjoint(dialect.members))
    ]


@lru_cache(maxsize=1024)
def _classify(vocabulary: Vocabulary, span_type: str | None, operation: str | None) -> tuple[Kind, str | None]:
    """The type decides, then the first word of the operation."""
    word = first_word(operation)
    by_type, by_operation = vocabulary._kinds.get(first_word(span_type)), vocabulary._kinds.get(word)
    if by_type is GATEWAY and by_operation in (JUDGE, AGENT, TOOL, OTHER):
        by_type = None  # A gateway gives the root of every trace the same type, whatever it does.
    if by_operation:
        operation = "chat" if word.startswith("chat") else word
    return by_type or by_operation or UNKNOWN, operation


VOCABULARY: Final = Vocabulary(DIALECTS)
