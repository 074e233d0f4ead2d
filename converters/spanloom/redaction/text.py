"""Replace secrets in a text, which may be JSON or hold JSON, and leave every other byte as it was."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from spanloom import jsonio
from spanloom.ids import make_id
from spanloom.losses import Loss, Losses
from spanloom.redaction.escapes import Escapes, unescape
from spanloom.redaction.patterns import BUILT_IN, Patterns, custom_pattern

MAX_LEVELS = 8
"""How many times over a secret may be escaped, as in JSON inside a string of JSON."""

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SCALAR = re.compile(rb"(?P<key>%s)\s*+:\s*+|%s|-?\d[\d.eE+-]*+" % (_STRING, _STRING))
_STARTS_AS_JSON = re.compile(rb'\s*+[{\["]')
_INLINE_MEDIA = re.compile(rb"data:(?:image|audio|video)/[\w.+-]++;base64,[A-Za-z0-9+/=]++")


class _Edit(NamedTuple):
    start: int
    end: int
    marker: bytes


def _marker(kind: str) -> bytes:
    return b"[REDACTED:%s]" % kind.encode()


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text.decode(), parse_int=len, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _merged(edits: Iterable[_Edit]) -> list[_Edit]:
    """In order, with those that overlap as one. Of two that start together, the earlier in `edits` gives the marker."""
    merged: list[_Edit] = []
    for edit in sorted(edits, key=lambda edit: edit.start):
        if merged and edit.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(edit.end, merged[-1].end))
        elif edit.start < edit.end:
            merged.append(edit)
    return merged


def _applied(edits: list[_Edit], text: bytes, start: int, end: int) -> bytes:
    pieces: list[bytes] = []
    for edit in edits:
        pieces += text[start : edit.start], edit.marker
        start = edit.end
    return b"".join([*pieces, text[start:end]])


class Redactor:
    """Each method counts its replacements in `losses`.

    Args:
        patterns: Your own, in RE2's syntax.
        kinds: Which of the built-in `api_key`, `token`, `email` and `card` to use; all of them by default.

    Raises:
        ValueError: A pattern cannot be used.
    """

    def __init__(self, patterns: Collection[str] = (), *, kinds: Collection[str] | None = None) -> None:
        chosen = [pattern for pattern in BUILT_IN if kinds is None or pattern.kind in kinds]
        chosen += map(custom_pattern, patterns)
        self._patterns = Patterns(chosen)
        self._in_ids = Patterns(pattern for pattern in chosen if pattern.kind != "card")

    def may_change(self, text: bytes) -> bool:
        """A quick test of a whole JSON document. When it is false, no string in the document has a secret."""
        for _ in range(MAX_LEVELS + 2):
            if self._patterns.may_match(text):
                return True
            if len(text) == len(text := unescape(text)):
                break
        return False

    def text(self, text: str, losses: Losses, *, is_json: bool = False) -> str:
        """JSON stays valid. `is_json` says that a bare number is JSON too, and not just text."""
        data = text.encode(errors="replace")
        if not self.may_change(data) or not (edits := self._edits(data, MAX_LEVELS, is_json=is_json)):
            return text
        losses.add(Loss.REDACTED, len(edits))
        return _applied(edits, data, 0, len(data)).decode(errors="replace")

    def value(self, value: Any, losses: Losses) -> Any:
        """Any JSON value: itself if it has no secret, else a copy. A number that is one becomes a string."""
        before = jsonio.dumps(value).decode()
        after = self.text(before, losses, is_json=True)
        return value if after is before else jsonio.decode(after)

    def identifier(self, value: str, losses: Losses) -> str:
        """An id that holds a secret becomes a hash, so that what it linked stays linked, and the rest apart.

        A number in an id is no card, though one in ten passes for one.
        """
        if not self._in_ids.find(value.encode(errors="replace")):
            return value
        losses.add(Loss.REDACTED)
        return f"redacted-{make_id('redacted', value, length=24)}"

    def _edits(self, text: bytes, levels: int, *, is_json: bool = False) -> list[_Edit]:
        if _INLINE_MEDIA.fullmatch(text):
            return []
        if levels and (is_json or _STARTS_AS_JSON.match(text)) and _is_json(text):
            return list(self._in_json(text, levels))
        edits = [_Edit(found.start, found.end, _marker(found.kind)) for found in self._patterns.find(text)]
        if b"\\" in text:  # Cut JSON, or a log line that quotes some; or a path, so the text as it stands counts too.
            escapes = Escapes(text)
            edits = [_Edit(*escapes.trim(edit.start, edit.end), edit.marker) for edit in edits]
            if levels and unescape(text) != text:
                inner = self._in_escaped(text, levels, 0)
                # Seen from here, a secret that follows a doubly escaped newline starts with the `n`.
                ends = {edit.end for edit in inner}
                edits = inner + [
                    edit for edit in edits if not (edit.end in ends and text.endswith(b"\\", 0, edit.start))
                ]
        return _merged(edits)

    def _in_escaped(self, text: bytes, levels: int, offset: int) -> list[_Edit]:
        edits = self._edits(unescape(text), levels - 1)
        if not edits:
            return edits
        source_of = Escapes(text).source_of
        return [
            _Edit(offset + source_of(start), offset + source_of(end), jsonio.dumps(marker.decode())[1:-1])
            for start, end, marker in edits
        ]

    def _in_json(self, text: bytes, levels: int) -> Iterator[_Edit]:
        """Each key, string and number is a text of its own, so no pattern can reach the punctuation."""
        key: re.Match[bytes] | None = None
        renamed: dict[bytes, bytes] = {}
        taken: dict[bytes, int] = {}
        for token in _SCALAR.finditer(text):
            start, end = token.span("key") if token["key"] else token.span()
            announced = self._announced(text[key.start() : end], len(key[0])) if key and key.end() == start else None
            key = token if token["key"] else None
            if text[start] != ord('"'):
                if kind := announced or next((found.kind for found in self._patterns.find(token[0])), None):
                    yield _Edit(start, end, b'"%s"' % _marker(kind))
                continue
            start, end = start + 1, end - 1
            edits = (
                [_Edit(start, end, _marker(announced))]
                if announced
                else self._in_escaped(text[start:end], levels, start)
            )
            if key and edits:  # Keys that differed must still differ, or a member would be lost.
                if key["key"] not in renamed:
                    name = _applied(edits, text, start, end)
                    taken[name] = taken.get(name, 0) + 1
                    renamed[key["key"]] = name + (b"#%d" % taken[name] if taken[name] > 1 else b"")
                edits = [_Edit(start, end, renamed[key["key"]])]
            yield from edits

    def _announced(self, member: bytes, value_at: int) -> str | None:
        """The kind of a value that is a secret because of its key, as in `"api_key": "..."`."""
        value_at = len(unescape(member[:value_at]))
        inside = value_at + member.endswith(b'"')
        found = self._patterns.find(unescape(member))
        return next((each.kind for each in found if each.context < inside < each.end), None)
