"""The names under which secrets are kept."""

import re
from string import ascii_letters, digits
from typing import NamedTuple

WORDS = {
    "password": r"pass(?:word|wd|phrase|code|wort)?|pwd?|wachtwoord|contraseña|senha|mot de passe|密码|パスワード",
    "api_key": r"secret(?:[ _.-]?key(?:_base)?)?|key(?:-data)?|credential|salt",
    "token": r"token|jwt|authorization|auth|bearer|pat|sig|signature|sess(?:ion)?id",
}
_SHORT = frozenset({b"pass", b"pw", b"pat", b"sig", b"auth", b"senha"})
"""These also end ordinary words, such as `bypass` and `compat`."""
_VAGUE = frozenset({b"key", b"pat", b"auth", b"credential", b"bearer", b"salt"})
_ONLY_IN_URLS = frozenset({b"sig", b"signature", b"sessid", b"sessionid"})
_KINDS_OF_KEY = re.compile(
    rb"(?i)(?:api|access|private|account|signing|encryption|master|licen[sc]e|subscription|app|application|client|auth"
    rb"|service|admin|shared|role|consumer|hmac)[ _.-]?\Z"
)
_NO_SECRET_AFTER = {
    b"key": frozenset(
        b"cache dedup foreign host idempotency issue object partition pub public publishable row sort".split()
    ),
    b"token": frozenset(b"bos cancellation continuation cursor eos next pad page pagination sync unk".split()),
}
_A_SWITCH = frozenset({b"has", b"is", b"no", b"ask", b"show", b"use", b"forgot"})
_OTHER_THINGS = frozenset(
    b"address arn dir endpoint file fingerprint hash id ids name path prefix ref sha type uri url version".split()
)
_LAST_WORD = re.compile(rb"([A-Z]?[a-z]+|[A-Z]+)\d*[ _.-]?\Z")
_SAME_THING = re.compile(
    rb"(?i)[_-]?(?:\d*|prod|production|dev|test|staging|live|old|new|value|str|string|b64|base64|hex|confirm\w*|plain)"
)
SUFFIX = r"(?:s|\d+|(?:[_-][A-Za-z\d]+|[A-Z][a-z\d]+){1,2})?"
READ_SUFFIX = re.compile(rb"%s(?![A-Za-z\d_])" % SUFFIX.encode())
_SETTER = re.compile(rb"""(?:\b(?:set|with)_?\w*|\.password|(?i:env|environ\.get|property|define|put)\(["'][\w.]+)\Z""")
_NAME_CHARACTERS = (ascii_letters + digits + "_.-").encode()


class Name(NamedTuple):
    word: bytes
    whole: bytes
    """With what is joined to it in front, as in `--db-password`."""
    before: bytes
    chosen: bool
    """A person picks the value, so it may be short, or a word."""
    vague: bool
    """Many things that are no secret have such a name."""

    def is_setting(self) -> bool:
        """A flag, or a variable that a command such as `ENV` sets, so that a space leads to its value."""
        declared = self.before.endswith((b"ENV ", b"#define ", b"setx ", b"-x ", b"setenv "))
        return self.whole.startswith(b"-") or (declared and self.whole.isupper())

    def is_set_by_call(self) -> bool:
        """As in `setPassword(...)` or `setenv("DB_PASSWORD", ...)`."""
        return bool(_SETTER.search(self.before[-24:] + self.whole))


def _last_word(text: bytes) -> bytes:
    last = _LAST_WORD.search(text)
    return last[1].lower() if last else b""


def read_name(kind: str, text: bytes, start: int, end: int, suffix: bytes) -> Name | None:
    """The name around one of `WORDS`, unless it names something else."""
    word, before = text[start:end].lower(), text[max(0, start - 80) : start]
    glued = before[-1:].isalpha() and not (before[-1:].islower() and text[start : start + 1].isupper())
    if word in _SHORT and glued and not before.lower().endswith((b"db", b"ssh", b"require", b"store", b"master")):
        return None
    previous = _last_word(before[-16:])
    if previous in _NO_SECRET_AFTER.get(word, ()) or (previous in _A_SWITCH and not before.endswith(b" ")):
        return None
    if _last_word(suffix) in _OTHER_THINGS:
        return None
    front = before[len(before.rstrip(_NAME_CHARACTERS)) :]
    before = before[: len(before) - len(front)]
    if front.startswith(b"-") and not front.startswith(b"--") and not before.endswith(b" "):
        front, before = front[1:], before + b"-"  # A diff's mark, not a flag.
    if word in _ONLY_IN_URLS and not (text.startswith(b"=", end) and before.endswith((b"?", b"&", b";", b"; "))):
        return None
    vague = word in _VAGUE and not (word == b"key" and _KINDS_OF_KEY.search(before[-16:] + front))
    vague = vague or not _SAME_THING.fullmatch(suffix)
    chosen = kind == "password" or word.startswith(b"secret")
    return Name(word, front + text[start:end], before, chosen, vague)
