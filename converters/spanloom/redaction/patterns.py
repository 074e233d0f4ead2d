"""What a secret looks like. Patterns run on RE2, which never backtracks, whoever wrote them."""

import re
from collections.abc import Callable, Iterable, Iterator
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


def _compile(source: str) -> Any:
    options = re2.Options()
    options.log_errors = False  # It would print the pattern, which may itself be a secret.
    return re2.compile(source.encode(), options)


def _pattern(kind: str, source: str, *, unless: bytes | None = None) -> Pattern:
    """A group named `secret` is the part to replace. `unless` matches the whole of a lookalike."""
    compiled, lookalike = _compile(source), unless and re.compile(unless).fullmatch
    group = compiled.groupindex.get(b"secret", 0)

    def find(text: bytes) -> Iterator[Found]:
        for match in compiled.finditer(text):
            start, end = match.span(group)
            if start < 0:  # An alternative that does not have the group.
                start, end = match.span()
            if start < end and not (lookalike and lookalike(text, start, end)):
                yield Found(kind, start, end, match.start())

    return Pattern(kind, source, find)


def custom_pattern(source: str) -> Pattern:
    """Raises `ValueError`, whose text does not quote the pattern."""
    try:
        matches_nothing = _compile(source).fullmatch(b"")
    except re2.error as error:
        cause = bytes(error.args[0]).partition(b":")[0].decode()
        raise ValueError(f"not an RE2 pattern, which has no lookaround or backreferences: {cause}") from None
    if matches_nothing:
        raise ValueError("the pattern matches empty text")
    return _pattern("custom", source)


# Bounded, so it is linear too. It is a lookahead because a card may start inside a run of digits that is none.
_CARD = re.compile(
    rb"(?<!\w)(?<!\d\.)(?=([2-6]\d{12,18}|[2-6]\d{3}([ -])(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5}))(?!\w|\.0{0,9}[1-9]))"
)
_ISSUED = re.compile(
    rb"4\d{12}(\d{3}){0,2}"  # Visa
    rb"|(5[1-5]|2[2-7])\d{14}"  # Mastercard, Mir
    rb"|3[47]\d{13}"  # American Express
    rb"|3[0689]\d{12}(\d\d)?"  # Diners Club
    rb"|(35|6[0245])\d{14,17}"  # JCB, Discover, UnionPay
)


def _passes_luhn(digits: bytes) -> bool:
    values = [digit - ord("0") for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * value, 10)) for value in values[1::2])) % 10 == 0


def _cards(text: bytes) -> Iterator[Found]:
    for match in _CARD.finditer(text):
        digits = match[1].translate(None, b" -")
        if _ISSUED.fullmatch(digits) and _passes_luhn(digits):
            yield Found("card", *match.span(1), match.start())


_VENDOR_KEYS = (
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",  # Stripe
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",  # AWS
    r"AIza[\w-]{30,}",  # Google
    r"(?:gsk_|xai-|pplx-|r8_|whsec_)[A-Za-z0-9]{24,}",  # Groq, xAI, Perplexity, Replicate, webhooks
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
)
_VENDOR_TOKENS = (
    r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*",  # JWT
    r"(?:gh[pousr]|hf|npm)_[A-Za-z0-9]{20,}",
    r"(?:github_pat_|glpat-|pypi-AgE|ya29\.)[\w-]{20,}",
    r"(?:xox[abeprs]|xapp)-[\w-]{10,}",  # Slack
)
_ASSIGNED = r"""["']?\s{0,8}[:=]\s{0,8}["']?(?P<secret>[\w+/~-][\w.+/~-]{14,}[\w+/~-]=*)"""
_A_NAME = rb"[a-z_.-]+|[A-Z_]+|[a-z_.]+\.[A-Z_]+"  # Code and placeholders: `settings.API_KEY`, `YOUR_KEY_GOES_HERE`.
_LETTER = r"A-Za-z\x{C0}-\x{24F}\x{370}-\x{52F}"  # Scripts that are written without spaces would be swallowed.
_PEM = r"-----{} [A-Z ]*PRIVATE KEY-----"

BUILT_IN = (
    _pattern("api_key", r"\bsk-[\w-]{16,}", unless=rb"sk(?:-[a-z]{1,12})+"),
    _pattern("api_key", rf"\b(?:{'|'.join(_VENDOR_KEYS)})"),
    _pattern("api_key", r"(?i:api[_-]?key|secret(?:[_-]?(?:access[_-]?)?key)?)" + _ASSIGNED, unless=_A_NAME),
    _pattern(
        "api_key", _PEM.format("BEGIN") + rf"(?:[\w+/=\s]|Proc-Type:.*|DEK-Info:.*){{16,}}(?:{_PEM.format('END')})?"
    ),
    _pattern("token", rf"\b(?:{'|'.join(_VENDOR_TOKENS)})"),
    _pattern(
        "token",
        r"(?:(?i:(?:access|api|auth|refresh|session)[_-]?token|\btoken)|[A-Z]_TOKEN)" + _ASSIGNED,
        unless=_A_NAME,
    ),
    _pattern(
        "token",
        r"""(?i:\bbearer|authorization["']?\s?[:=]\s?["']?(?:basic|token)) (?P<secret>[\w.+/~-]{11,}[\w+/~-]=*)""",
        unless=rb"[A-Za-z][a-z-]{0,19}|[A-Z_]+",
    ),
    _pattern("token", r"""://[^\s:/@"]*:(?P<secret>[^\s/@"]+)@"""),
    _pattern(
        "email",
        rf"[{_LETTER}\d_](?:[{_LETTER}\w.%+-]|'[{_LETTER}])*(?:@|%40)(?:[{_LETTER}\d-]+\.)+[{_LETTER}]{{2,}}",
        unless=rb"[^@]*+@\dx\.(?:png|jpe?g|gif|webp|svg)",
    ),
    Pattern("card", r"\b[2-6]\d{3}(?:[ -]?\d){9}", _cards),
)


_SYNTAX = re.compile(
    r"(?P<anchor>[$^]|\\[Az])|\\Q.*?(?:\\E|\Z)|\\[pP]\{.*?\}|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]", re.DOTALL
)


def _unanchored(source: str) -> str:
    """A pattern that matches a document whenever `source` matches one of the strings in it."""
    return _SYNTAX.sub(lambda piece: "(?:)" if piece["anchor"] else piece[0], source)


class Patterns:
    """Many patterns, of which one pass over a text tells the few that are worth running."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._patterns, self._set = list(patterns), re2.Set.SearchSet()
        try:
            for pattern in self._patterns:
                self._set.Add(_unanchored(pattern.source))
            self._set.Compile()
        except re2.error:
            raise ValueError("the patterns are too large to be compiled together") from None

    def may_match(self, text: bytes) -> bool:
        return bool(self._set.Match(text))

    def find(self, text: bytes) -> list[Found]:
        return [found for number in sorted(self._set.Match(text) or ()) for found in self._patterns[number].find(text)]
