"""Email addresses, and the numbers of cards, phones and bank accounts. A number counts only if it is a valid one."""

import re
from collections.abc import Iterator
from functools import lru_cache

from spanloom.redaction.patterns import Found, Pattern, compiled

_LETTER = r"A-Za-z\x{C0}-\x{24F}\x{370}-\x{52F}"  # Scripts that are written without spaces would be swallowed.
_EMAIL = rf"[{_LETTER}\d_](?:[{_LETTER}\w.+-]|'[{_LETTER}])*@(?:[{_LETTER}\d-]+\.)+[{_LETTER}]{{2,}}"
_NO_ADDRESS = re.compile(
    rb"(?:git|hg)@.*"
    rb"|[^@]*+@v?\d+\.(?:\d|x\b).*"  # A package and its version.
    rb"|.*\.(?:png|jpe?g|gif|webp|svg|m?js|json|css|tgz|service|socket|ya?ml)"
)
_USER_IN_URL = re.compile(rb"://(?:[^\s/:]*:[^\s,;]*)?\Z")


def _emails(text: bytes) -> Iterator[Found]:
    for match in compiled(_EMAIL).finditer(text):
        start, end = match.span()
        is_host = text.startswith((b":/", b":~"), end)
        if not is_host and not text.startswith(b":", end):  # Before a colon, it is a URL's user name.
            before = text[max(0, start - 120) : start]
            is_host = b"://" in before and bool(login := _USER_IN_URL.search(before)) and not _is_port(login)
        if not is_host and not _NO_ADDRESS.fullmatch(match[0]):
            yield Found("email", start, end, start)


def _is_port(login: re.Match[bytes] | None) -> bool:
    return bool(login and re.search(rb":\d{1,5}[/?]", login[0]))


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


def passes_luhn(digits: bytes) -> bool:
    values = [digit - ord("0") for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * value, 10)) for value in values[1::2])) % 10 == 0


def _cards(text: bytes) -> Iterator[Found]:
    for match in _CARD.finditer(text):
        digits = match[1].translate(None, b" -")
        if _ISSUED.fullmatch(digits) and passes_luhn(digits):
            yield Found("card", *match.span(1), match.start())


_GROUP_END = re.compile(rb"[A-Za-z\d]+")
_GOES_ON = re.compile(rb"\w|[.:-]\d")
_INTERNATIONAL = r"\+[1-9](?:[ .()-]{0,2}\d){7,17}"
_NORTH_AMERICAN = r"(?:\b1[ -])?(?:\([2-9]\d\d\) ?[2-9]\d\d[ -]|\b[2-9]\d\d(?:-[2-9]\d\d-|\.[2-9]\d\d\.))\d{4}\b"
_LABELLED = (
    r"(?i:phone|\btel(?:efoo?n)?|mobile|\bcell|\bfax|whatsapp|\b(?:call|text|reach) (?:me|us) (?:at|on))"
    r"""(?i:[ _-]?(?:number|no\.?))?(?: is)?["'*]*[ \t]*[:=>.]?[ \t"'*]*(?P<secret>\(?\d(?:[ ./()-]{0,2}\d){7,15})"""
)
_REGIONS = ("US", "GB", "DE", "FR", "NL", "ES", "IT", "IN", "BR", "AU", "JP", "CN")
"""Where a number without a country code is looked up."""
_IBAN = r"\b[A-Z]{2}\d\d(?:[ -]?[A-Z\d]){11,30}\b|\b[a-z]{2}\d\d[a-z\d]{4}(?: ?\d){7,26}\b"


@lru_cache(maxsize=4096)
def _is_phone(number: bytes, regions: tuple[str, ...]) -> bool:
    import phonenumbers  # Many nights hold no number to check.

    for region in regions:
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(number.decode(), region)):
                return True
        except phonenumbers.NumberParseException:
            continue
    return False


@lru_cache(maxsize=4096)
def _is_iban(number: bytes) -> bool:
    from stdnum import iban

    return bool(iban.is_valid(number.decode(), check_country=False))


def _possible_ends(text: bytes, start: int, end: int, least: int) -> list[int]:
    """Longest first. The last groups of a match may be something else that follows the number."""
    ends = [group.end() for group in _GROUP_END.finditer(text, start, end)]
    return [each for each in reversed(ends) if each - start >= least and not _GOES_ON.match(text, each)]


def _phones(source: str, regions: tuple[str, ...]) -> Pattern:
    def find(text: bytes) -> Iterator[Found]:
        regex = compiled(source)
        for match in regex.finditer(text):
            start, end = match.span(regex.groups)
            before = text[max(0, start - 1) : start]
            if start == match.start() and (before.isalnum() or before in (b"-", b"_")):
                continue
            for each in _possible_ends(text, start, end, 8):
                number = text[start:each]
                if not _DECIMAL_OR_DATE.fullmatch(number) and _is_phone(number, regions):
                    yield Found("phone", start, each, match.start())
                    break

    return Pattern("phone", source, find, spans_strings=source == _LABELLED)


_DECIMAL_OR_DATE = re.compile(rb"\+?\d+\.\d+|\+?(?:19|20)\d\d[./-]\d\d[./-]\d\d.*")


def _ibans(text: bytes) -> Iterator[Found]:
    at = 0
    while match := compiled(_IBAN).search(text, at):
        start, at = match.start(), match.start() + 4
        for end in _possible_ends(text, start, match.end(), 15):
            if _is_iban(text[start:end]):
                yield Found("iban", start, end, start)
                at = end
                break


PERSONAL = (
    Pattern("email", _EMAIL, _emails),
    Pattern("iban", _IBAN, _ibans),
    Pattern("card", r"\b[2-6]\d{3}(?:[ -]?\d){9}", _cards),
    _phones(_INTERNATIONAL, ("US",)),
    _phones(_NORTH_AMERICAN, ("US",)),
    _phones(_LABELLED, _REGIONS),
)
