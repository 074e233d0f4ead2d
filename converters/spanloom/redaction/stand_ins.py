"""Made-up values that take the place of secrets. Each depends only on its secret and the key, so workers agree."""

import hmac
import re
from base64 import b64encode
from hashlib import shake_256
from string import ascii_letters, digits

from spanloom.redaction.personal import passes_luhn

_FIRST = ("alex", "ari", "casey", "dana", "eli", "jamie", "jo", "kai", "lee", "max", "mika", "noa", "robin", "sam")
_LAST = ("ash", "birch", "brook", "clay", "dale", "fern", "field", "glen", "hill", "lake", "moss", "reed", "stone")
_RESERVED_DOMAINS = ("example.com", "example.org", "example.net")
_VENDOR_PREFIX = re.compile(
    rb"sk-(?:proj-|ant-api03-|ant-|or-v1-|svcacct-)?|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt)-|hf_"
    rb"|npm_|xox[abeprs]-|gsk_|xai-|pplx-|r8_|whsec_|AKIA|ASIA|AIza|ABSK|ya29\.|SG\.|eyJ|"
)
_KEY_LINE = re.compile(rb"[A-Za-z\d+/]{40,}")
_SHORT = 20
"""A secret below this length may be a password that a person chose."""


class _Dice:
    """Choices that follow from the first `width` bytes of a secret's keyed hash, and from nothing else of it.

    Where secrets are few enough to try them all, the width is small, so that a great many share each stand-in.
    """

    def __init__(self, key: bytes, secret: bytes, width: int) -> None:
        seed = hmac.digest(key, secret, "sha256")[:width]
        self._number = int.from_bytes(shake_256(seed).digest(256))

    def below(self, limit: int) -> int:
        self._number, choice = divmod(self._number, limit)
        return choice

    def text(self, length: int, alphabet: str = ascii_letters + digits) -> str:
        return "".join(alphabet[self.below(len(alphabet))] for _ in range(length))

    def one_of(self, choices: tuple[str, ...]) -> str:
        return choices[self.below(len(choices))]


def _grouped(number: str, like: bytes) -> str:
    separator = " " if b" " in like else "-" if b"-" in like else ""
    return separator.join(number[at : at + 4] for at in range(0, len(number), 4))


def _email(key: bytes, secret: bytes) -> str:
    dice = _Dice(key, secret.lower(), 4)
    return f"{dice.one_of(_FIRST)}.{dice.one_of(_LAST)}{dice.below(1_000_000)}@{dice.one_of(_RESERVED_DOMAINS)}"


def _phone(key: bytes, secret: bytes) -> str:
    """North America keeps 555-0100 to 555-0199 for fiction. The last digits are the same with or without a country."""
    dice = _Dice(key, re.sub(rb"\D", b"", secret)[-8:], 2)
    return f"+1-{2 + dice.below(8)}{dice.below(9)}{2 + dice.below(8)}-555-01{dice.text(2, digits)}"


def _card(key: bytes, secret: bytes) -> str:
    """Its check digit is wrong, so it is nobody's."""
    body = "4" + _Dice(key, secret.translate(None, b" -"), 2).text(14, digits)
    return _grouped(body + ("1" if passes_luhn(f"{body}0".encode()) else "0"), secret)


def _iban(key: bytes, secret: bytes) -> str:
    """No account has the check digits 00 or 01, and at least one of the two fails the arithmetic as well."""
    account = _Dice(key, secret.translate(None, b" -").upper(), 2).text(18, digits)
    passes = int(f"{account}131400") % 97 == 1  # DE00, moved to the end and spelled in digits.
    return _grouped(f"DE0{int(passes)}{account}", secret)


def _credential(key: bytes, secret: bytes) -> str:
    """The shape follows from the secret, since one secret may be a `token` here and a `password` there."""
    if b"PRIVATE KEY" in secret:
        lines = _KEY_LINE.findall(secret)
        body = b64encode(_Dice(key, b"".join(lines[:2]), 8).text(48).encode()).decode()
        return "-----BEGIN {0}-----\n{1}\n-----END {0}-----".format("PRIVATE KEY", body)
    if len(secret) < _SHORT:
        dice = _Dice(key, secret, 2)
        return str(100_000 + dice.below(900_000)) if secret.isdigit() else dice.text(12)
    known = _VENDOR_PREFIX.match(secret)
    dice, prefix = _Dice(key, secret, 4), known[0].decode() if known else ""
    if prefix == "eyJ":
        return f"eyJ{dice.text(33)}.eyJ{dice.text(60)}.{dice.text(43)}"
    if prefix in ("AKIA", "ASIA"):
        return prefix + dice.text(16, ascii_letters[26:])
    return prefix + dice.text(40)


def _custom(key: bytes, secret: bytes) -> str:
    """Letters for letters and digits for digits, with the punctuation kept."""
    dice = _Dice(key, secret, 2)

    def other(character: str) -> str:
        if not character.isalnum():
            return character
        letters = ascii_letters[26:] if character.isupper() else ascii_letters[:26]
        return dice.text(1, digits if character.isdigit() else letters)

    made = "".join(map(other, secret.decode(errors="replace")[:200]))
    return made if made.encode() != secret and any(map(str.isalnum, made)) else dice.text(12)


_MAKERS = {"email": _email, "phone": _phone, "card": _card, "iban": _iban, "custom": _custom}


def stand_in(kind: str, secret: bytes, key: bytes) -> bytes:
    return _MAKERS.get(kind, _credential)(key, secret).encode()
