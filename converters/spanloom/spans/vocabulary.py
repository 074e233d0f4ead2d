"""The tables of all dialects, merged into what the reader looks things up in."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from spanloom.jsonio import Json
from spanloom.spans.attributes import AttributeFinder
from spanloom.spans.dialects import DIALECTS
from spanloom.spans.kinds import AGENT, COMMON_WORDS, GATEWAY, JUDGE, OTHER, TOOL, UNKNOWN, Kind, first_word
from spanloom.spans.normal import STANDARD, Dialect, Normalise, Recorded
from spanloom.spans.values import as_name

_KINDS: Final = {kind.value: kind for kind in Kind}
_MOST_MIXTURES: Final = 256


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
        self._dialects = dialects
        self._by_mark = _bits([dialect.marks for dialect in self._dialects])
        self._by_member = list(_bits([dialect.members for dialect in self._dialects]).items())
        self._recognising: dict[int, list[Normalise]] = {}
        lists = [name for fact in ("tools", "instructions", "finish_reasons") for name in self.spellings[fact]]
        own_names = {name: (name,) for name in self.places.union(self._by_mark)}
        self.finder = AttributeFinder(own_names | self.spellings, [*lists, *self.places, *self._by_mark])
        tables = [COMMON_WORDS, *[dialect.kinds for dialect in dialects]]
        self._kinds = {word: kind for table in tables for kind, words in table.items() for word in words.split()}

    def normalisers_of(self, span: Recorded) -> list[Normalise]:
        """Those of the dialects that recognise a span."""
        bits, raw = 0, span.raw
        for name in span.found:
            bits |= self._by_mark.get(name, 0)
        for name, own in self._by_member:
            if name in raw:
                bits |= own
        found = self._recognising.get(bits)
        if found is None:
            found = [each.normalise for at, each in enumerate(self._dialects) if bits >> at & 1 and each.normalise]
            if len(self._recognising) < _MOST_MIXTURES:
                self._recognising[bits] = found
        return found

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


def _bits(names: list[tuple[str, ...]]) -> dict[str, int]:
    """For each name, a number with one bit set for each of the lists that hold it."""
    bits: dict[str, int] = {}
    for at, own in enumerate(names):
        for name in own:
            bits[name] = bits.get(name, 0) | 1 << at
    return bits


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
