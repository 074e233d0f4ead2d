"""Replace secrets in a text, which may be JSON or hold JSON, and leave every other byte as it was."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from spanloom import jsonio
from spanloom.ids import make_id
from spanloom.losses import Loss, Losses
from spanloom.redaction.credentials import BY_PLACE
from spanloom.redaction.escapes import DISPLAY, JSON, Escapes, Escaping, undo_one_level, unescape
from spanloom.redaction.named.search import NAMED
from spanloom.redaction.patterns import Found, Patterns, custom_pattern
from spanloom.redaction.personal import PERSONAL
from spanloom.redaction.stand_ins import stand_in
from spanloom.redaction.vendors import BY_FORMAT

BUILT_IN = (*BY_FORMAT, *BY_PLACE, *NAMED, *PERSONAL)
"""Of two that find the same text, the earlier names its kind."""

MAX_LEVELS = 8
"""How many times over a secret may be escaped, as in JSON inside a string of JSON."""

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SCALAR = re.compile(rb"(?P<key>%s)\s*+:\s*+|%s|-?\d[\d.eE+-]*+" % (_STRING, _STRING))
_INTEGER = re.compile(rb"[1-9]\d{0,17}")
_STARTS_AS_JSON = re.compile(rb'\s*+[{\["]')
_INLINE_MEDIA = re.compile(rb"data:(?:image|audio|video)/[\w.+-]++;base64,[A-Za-z0-9+/=]++")


class _Edit(NamedTuple):
    start: int
    end: int
    marker: bytes


def _escaped(marker: bytes) -> bytes:
    return jsonio.dumps(marker.decode())[1:-1]


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text.decode(), parse_int=len, strict=False)
    except ValueError, RecursionError:
        return False
    return True


def _merged(edits: Iterable[_Edit]) -> list[_Edit]:
    """In order, with those that overlap as one. Of two that start together, the longer gives the marker."""
    merged: list[_Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if merged and edit.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(edit.end, merged[-1].end))
        elif edit.start < edit.end:
            merged.append(edit)
    return merged


def _clear_of_escapes(secrets: list[Found], text: bytes) -> list[Found]:
    """What was found in escaped text, less what starts inside an escape, as `n@pytest.mark` does after a newline."""
    if not secrets:
        return secrets
    kept, in_json, in_display = [], Escapes(text), Escapes(text, DISPLAY)
    for found in secrets:
        start, end = in_json.trim(found.start, found.end)
        misread = start > found.start or in_display.trim(start, end)[0] > start
        misread = misread or (text.endswith(b"\\", 0, start) and text[start : start + 1] in b"nrt")
        if found.kind == "custom" or not misread:
            kept.append(found._replace(start=start, end=end))
    return kept


def _applied(edits: list[_Edit], text: bytes) -> bytes:
    pieces: list[bytes] = []
    start = 0
    for edit in edits:
        pieces += text[start : edit.start], edit.marker
        start = edit.end
    return b"".join([*pieces, text[start:]])


class Redactor:
    """Each method counts its replacements in `losses`.

    Args:
        patterns: Your own, in RE2's syntax.
        kinds: Which of the built-in kinds to use, such as `api_key` and `email`; all of them by default.
        stand_ins: Write a made-up value of the same kind in place of `[REDACTED:kind]`.
        key: A secret of your own that goes into stand-ins and hashed ids, so that nobody can test a guess by them.

    Raises:
        ValueError: A pattern cannot be used.
    """

    def __init__(
        self,
        patterns: Collection[str] = (),
        *,
        kinds: Collection[str] | None = None,
        stand_ins: bool = False,
        key: str = "",
    ) -> None:
        chosen = [pattern for pattern in BUILT_IN if kinds is None or pattern.kind in kinds]
        own = [custom_pattern(source) for source in patterns]
        self._patterns = Patterns(chosen + own)
        self._own = Patterns(own) if own else None
        self._stand_ins, self._key = stand_ins, key

    def may_change(self, text: bytes) -> bool:
        """A quick test of a whole JSON document. When it is false, no string in the document has a secret."""
        for _ in range(MAX_LEVELS + 2):
            if self._patterns.may_match(text):
                return True
            if not (undone := undo_one_level(text)):
                break
            text = undone[1]
        return False

    def text(self, text: str, losses: Losses, *, is_json: bool = False) -> str:
        """JSON stays valid. `is_json` says that a bare number is JSON too, and not just text."""
        data = text.encode(errors="replace")
        if not self.may_change(data) or not (edits := self._edits(data, MAX_LEVELS, is_json=is_json)):
            return text
        losses.add(Loss.REDACTED, len(edits))
        return _applied(edits, data).decode(errors="replace")

    def value(self, value: Any, losses: Losses) -> Any:
        """Any JSON value: itself if it has no secret, else a copy. A number that is one becomes a string."""
        before = jsonio.dumps(value).decode()
        after = self.text(before, losses, is_json=True)
        return value if after is before else jsonio.decode(after)

    def identifier(self, value: str, losses: Losses) -> str:
        """An id that holds a secret becomes a hash, so that what it linked stays linked, and the rest apart.

        A number in an id is no card, though one in ten passes for one.
        """
        data = value.encode(errors="replace")
        if all(found.kind == "card" for text in {data, DISPLAY.undo(data)} for found in self._patterns.find(text)):
            return value
        losses.add(Loss.REDACTED)
        return f"redacted-{make_id('redacted' + self._key, value, length=24)}"

    def _marker(self, kind: str, secret: bytes) -> bytes:
        return stand_in(kind, secret, self._key.encode()) if self._stand_ins else b"[REDACTED:%s]" % kind.encode()

    def _edits(self, text: bytes, levels: int, *, is_json: bool = False) -> list[_Edit]:
        if _INLINE_MEDIA.fullmatch(text):
            return []
        if levels and (is_json or _STARTS_AS_JSON.match(text)) and _is_json(text):
            return list(self._in_json(text, levels))
        secrets, edits = self._patterns.find(text), []
        # Cut JSON, a log line that quotes some, or a URL. It may be a path, so the text as it stands counts too.
        if undone := undo_one_level(text):
            escaping, plain = undone
            edits = self._in_escaped(text, plain, escaping, levels) if levels else []
            secrets = _clear_of_escapes(secrets, text)
        edits += [_Edit(start, end, self._marker(kind, text[start:end])) for kind, start, end, _ in secrets]
        return _merged(edits)

    def _in_escaped(self, text: bytes, plain: bytes, escaping: Escaping, levels: int) -> list[_Edit]:
        edits = self._edits(plain, levels - 1)
        if not edits:
            return edits
        source_of = Escapes(text, escaping).source_of
        return [
            _Edit(*source_of(start, end), _escaped(marker) if escaping is JSON else marker)
            for start, end, marker in edits
        ]

    def _in_json(self, text: bytes, levels: int) -> Iterator[_Edit]:
        """Each key, string and number is a text of its own, so no pattern can reach the punctuation."""
        key: re.Match[bytes] | None = None
        renamed: dict[bytes, bytes] = {}
        taken: dict[bytes, int] = {}
        pending = sorted(self._patterns.find(text, across_strings=True), key=lambda found: -found.start)
        for token in _SCALAR.finditer(text):
            start, end = token.span("key") if token["key"] else token.span()
            while pending and pending[-1].end <= start:
                pending.pop()
            announced = pending[-1] if pending and pending[-1].context < start and pending[-1].start < end else None
            if key and key.end() == start and (kind := self._announced(text[key.start() : end], key[0])):
                announced = Found(kind, start, end, key.start())
            key = token if token["key"] else None
            if text[start] != ord('"'):
                if announced and announced.start < start:  # A line number between the lines of a private key.
                    announced = None
                if found := announced or next(iter(self._patterns.find(token[0])), None):
                    marker = self._marker(found.kind, token[0])
                    yield _Edit(start, end, marker if _INTEGER.fullmatch(marker) else b'"%s"' % _escaped(marker))
                continue
            start, end = start + 1, end - 1
            string = text[start:end]
            edits = self._in_escaped(string, unescape(string), JSON, levels)
            if announced and not key:
                first, last = Escapes(string).trim(max(announced.start - start, 0), min(announced.end, end) - start)
                edits.append(_Edit(first, last, _escaped(self._marker(announced.kind, unescape(string[first:last])))))
                edits = _merged(edits)
            if key and edits:  # Keys that differed must still differ, or a member would be lost.
                if string not in renamed:
                    name = _applied(edits, string)
                    taken[name] = taken.get(name, 0) + 1
                    renamed[string] = name + (b"#%d" % taken[name] if taken[name] > 1 else b"")
                edits = [_Edit(0, len(string), renamed[string])]
            for edit in edits:
                yield _Edit(start + edit.start, start + edit.end, edit.marker)

    def _announced(self, member: bytes, key: bytes) -> str | None:
        """The kind of a value, if one of the user's patterns, or an escaped name, runs from its key into it."""
        patterns = self._patterns if b"\\" in key else self._own
        if not patterns:
            return None
        inside = len(unescape(key)) + member.endswith(b'"')
        return next((each.kind for each in patterns.find(unescape(member)) if each.context < inside < each.end), None)
