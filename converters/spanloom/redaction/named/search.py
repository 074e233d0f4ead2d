"""Secrets that are known by the name beside them: in code, config files, commands, headers and sentences.

Such a secret is a name, a link and a value. RE2 finds the names. The link and the value are read from a short window
after each name, so the time stays linear.
"""

from collections.abc import Iterator

from spanloom.redaction.named.links import (
    LOOSE_LINK,
    NEXT_ITEM,
    PAIR,
    QUOTED_LINK,
    READERS,
    REST_OF_BARE,
    STARTS_LINE,
    SURE_LINK,
    VALUE_FIRST,
    VALUE_THEN_NAME,
    read_value,
)
from spanloom.redaction.named.names import READ_SUFFIX, SUFFIX, WORDS, Name, read_name
from spanloom.redaction.named.verdict import Candidate, is_secret
from spanloom.redaction.patterns import Found, Pattern, compiled

_WINDOW = 320


def _secrets_after(kind: str, name: Name, text: bytes, context: int, at: int) -> Iterator[Found]:
    for link, read in READERS:
        if not (joint := read(text, at, at + _WINDOW)):
            continue
        # On a line of a .env or YAML file, `&` and `;` belong to the value.
        fills_line = (name.whole.isupper() or joint[0] == b": ") and bool(STARTS_LINE.search(name.before))
        start, end, quoted = read_value(text, joint.end(), fills_line=fills_line)
        if link.name == "element" and not text[end : end + 40].lstrip().startswith((b"</", b"]]>")):
            continue
        if link.name == "argument" and text.startswith(b":", end + 1):  # The next member's name.
            return
        if not is_secret(Candidate(name, link, joint[0], text[start:end], quoted, text[end : end + 16])):
            if link.sure and start < end:
                return
            continue
        if not quoted and end - start > 240 and (rest := REST_OF_BARE.match(text, end)):  # Only its start was read.
            end = rest.end()
        yield Found(kind, start, end, context)
        while b"[" in joint[0] and (item := NEXT_ITEM.match(text, end)):
            start, end, quoted = read_value(text, item.end())
            if not is_secret(Candidate(name, link, joint[0], text[start:end], quoted, b"")):
                break
            yield Found(kind, start, end, context)
        return


def _secret_before(kind: str, name: Name, text: bytes, at: int) -> Iterator[Found]:
    """A pair whose value comes before its name."""
    since = max(0, at - _WINDOW)
    pair = text.find(b"alue", since, at) >= 0 and VALUE_FIRST.search(text, since, at)
    starts_item = pair and (b"- name" in pair[0] or b"- key" in pair[0])  # Then the value is the item's before it.
    if pair and not starts_item and is_secret(Candidate(name, PAIR, b"", pair["secret"], True, b"")):
        yield Found(kind, *pair.span("secret"), pair.start())


def _outline(kind: str, names: str) -> str:
    """What every secret of the kind matches. It is kept narrow, because a row that matches is searched in full."""
    opening = r"""(?:[\w@#]{0,2}["'`“]+)?(?:[A-Za-z-]+ +)?"""
    key = rf"{opening}[\w.+/~=:|%*!$-]{{8}}"
    no_word = rf"{opening}(?:[A-Za-z][a-z]*[^a-z\s\"',.:;)\\]|[^A-Za-z\s\"']|[A-Za-z]{{12}}|[A-Za-z]+[.:]\w)"
    outlines = [
        rf"{names}{SUFFIX}(?:(?:{SURE_LINK}|{QUOTED_LINK}){key}|(?:{LOOSE_LINK}){no_word})",
        f"{VALUE_THEN_NAME}{names}",
    ]
    if kind != "token":
        chosen = names if kind == "password" else r"(?i:secret(?:[ _.-]?key)?)"
        outlines += [
            rf"""{chosen}{SUFFIX}(?:{SURE_LINK}|(?:{LOOSE_LINK})["'`“]|{QUOTED_LINK})""",
            rf"(?:-[\w-]*{chosen}{SUFFIX}|PASS\w*|PWD?|SECRET\w*)[ \t]",  # A flag, or `ENV`
        ]
    return "|".join(outlines)


def _named(kind: str) -> Pattern:
    names = f"(?i:{WORDS[kind]})"

    def find(text: bytes) -> Iterator[Found]:
        done = 0
        for match in compiled(names).finditer(text):
            start, end = match.span()
            if start < done or not (suffix := READ_SUFFIX.match(text, end, end + 64)):
                continue
            if not (name := read_name(kind, text, start, end, suffix[0])):
                continue
            yield from _secret_before(kind, name, text, start)
            for found in _secrets_after(kind, name, text, start, suffix.end()):
                done = found.end
                yield found

    return Pattern(kind, _outline(kind, names), find, spans_strings=True)


NAMED = tuple(map(_named, WORDS))
