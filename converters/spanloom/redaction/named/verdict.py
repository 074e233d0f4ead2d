"""Decide whether the value beside a name is a secret. The vaguer the name or the link, the more the value must show."""

import re
from typing import NamedTuple

from spanloom.redaction.named.links import STARTS_LINE, Link
from spanloom.redaction.named.names import Name
from spanloom.redaction.values import has_digit, is_path, is_placeholder, is_random, is_wordy, names_a_secret

_EXPRESSION = re.compile(
    rb"[!&*@$:(\[{+~-]*(?:new|await|[A-Za-z_]\w*(?:\$(?:\d|[a-z]+\d?)(?=[.(\[]))?(?:(?:\??\.|->|::)[A-Za-z_#$]\w*)*)"
)
_ENDS_LINE = re.compile(rb"[ \t]*(?:[\r\n#]|\Z)")
_TYPE_NAME = re.compile(rb"(?i)(?:u?int|float|bytes?|utf|base|sha|[uif]|varchar|md)\d+\w*")
_BETWEEN_STRINGS = re.compile(rb"[\s,;)\]}].*[\s(=\[{+,:].*|\s.*|[+.].*[+.]")
_SENTENCE = re.compile(rb"[A-Z\x80-\xff].* .*|.* .*[:.?!] ?|(?:an?|the) .*")
_KEY_LIKE = re.compile(rb"[\w.+/~=:|%-]{8,}")
_SYMBOL = re.compile(rb"[A-Za-z][!@#$%^&*]+(?:[A-Za-z]|(?<=[!#$%])\Z)")
_ODD_SYMBOL = re.compile(rb"[!@#$%^&*]")
_LABEL = re.compile(rb"(?i)(?:name|key) ?[:=] ?[\w/]*\Z")
_JUMBLE = re.compile(rb"[a-z][A-Z]|[A-Za-z]{32}")
_CONSTANT = re.compile(rb"\d{1,4}|0x[\da-fA-F]{1,8}")
_MORE_WORDS = re.compile(rb" [a-z]")
_VARIABLE = re.compile(rb"(?i)[a-z_.-]*(?:password|secret|key|token|pwd)_?\d|[a-z]+\d*(?:_[a-z]+\d*)+")
_NAME_OF_SECRET = re.compile(rb"[A-Z_]+|[A-Za-z]+(?:[_.:/-][A-Za-z]+)*[_.:/-](?i:password|key|token)|[a-z]*[A-Z]\w+")


class Candidate(NamedTuple):
    name: Name
    link: Link
    joint: bytes
    """The link as it was written."""
    value: bytes
    quoted: bool
    after: bytes
    """A little of what follows the value."""

    def is_statement(self) -> bool:
        """An assignment or comparison in code. In an INI file, `name = value` starts at the margin."""
        before = self.name.before
        spaced = b"=" in self.joint and self.joint.endswith(b" ")
        in_object = self.name.whole.startswith((b"self.", b"this.", b"exports.", b"."))
        return in_object or (spaced and (before.endswith(b" ") or not STARTS_LINE.search(before)))

    def in_code(self) -> bool:
        """A word without quotes would be a variable here."""
        return self.after[:1] in (b",", b")") or self.is_statement()

    def is_literal(self) -> bool:
        """The value stands for itself: it has quotes, or is in a place that needs none."""
        unquoted = self.link.name in ("element", "block", "pair") or self.name.whole.startswith(b"-")
        return self.quoted or unquoted or (self.joint == b"=" and not self.in_code())

    def is_sure(self) -> bool:
        return self.link.sure or self.link.name == "fallback" or (self.name.is_setting() and self.quoted)

    def is_mixed(self) -> bool:
        """Digits among other characters, but no type such as `uint8`."""
        value = self.value
        return has_digit(value) and not value.isdigit() and b" " not in value and not _TYPE_NAME.fullmatch(value)


def _is_code(candidate: Candidate) -> bool:
    """A call, a subscript, an attribute or a type, or the code between two strings."""
    value = candidate.value
    if has_digit(value) and b" " not in value and len(_ODD_SYMBOL.findall(value, 1)) > 1:
        return False
    if candidate.quoted:
        return bool(_BETWEEN_STRINGS.fullmatch(value[:256]))
    head = _EXPRESSION.match(value)
    if not head or (len(head[0]) > 11 and not is_wordy(head[0])):
        return False
    literal = has_digit(value) and candidate.is_literal()
    repeats_name = head[0].lower() == candidate.name.whole.lower()
    if (repeats_name or (candidate.is_statement() and value[-1:].isalpha())) and names_a_secret(head[0]):
        return is_wordy(head[0])
    if rest := value[head.end() :]:
        return (
            rest.startswith((b"(", b"[", b"<", b"!(", b"?.", b").", b");"))
            and not literal
            and not is_random(rest.strip(b"()[]<>"))
        )
    numbered = value[-1:].isdigit() and not names_a_secret(value)
    one_word = value.replace(b"_", b"").isalnum()
    return candidate.after[:1] in (b"(", b"[") or not (one_word or literal or numbered)


def _is_key(candidate: Candidate) -> bool:
    """For a key or token that does not look random: one that is short, or that chance made look like words."""
    name, value = candidate.name, candidate.value
    sure = candidate.is_sure() or name.is_setting()
    of_a_parser = name.whole.lower() == b"token"
    if not (candidate.is_mixed() and _KEY_LIKE.fullmatch(value)):
        unbroken = len(value) >= 16 and value.isalnum() and not names_a_secret(value)
        given = candidate.is_literal() or (value.islower() and not candidate.in_code())
        return unbroken and given and sure and not of_a_parser
    if of_a_parser or not sure:
        return len(value) >= 12 and (not is_wordy(value) or (sure and candidate.quoted and len(value) >= 16))
    return candidate.is_literal() or not is_wordy(value) or not (candidate.in_code() or names_a_secret(value))


def _is_password_nearby(candidate: Candidate) -> bool:
    """For what merely follows the name, as in a sentence or a list of arguments."""
    name, link, value = candidate.name, candidate.link.name, candidate.value
    strong = candidate.is_mixed() or bool(_SYMBOL.search(value) and b" " not in value)
    if link == "said" and (candidate.quoted or value.isdigit()) and name.word != b"secret":
        return True
    if link == "space" and candidate.quoted and name.whole == b"PASSWORD":  # SQL
        return True
    if link == "space" and name.is_setting() and value.isalnum() and not value.isupper():
        return not names_a_secret(value) and (strong or not _MORE_WORDS.match(candidate.after))
    if link in ("call", "argument") and candidate.name.is_set_by_call() and not names_a_secret(value):
        return not _SENTENCE.fullmatch(value[:256])
    return strong and len(value) >= 6 and not _VARIABLE.fullmatch(value)


def _is_password(candidate: Candidate) -> bool:
    """For a value that a person may have chosen, and that may be any word."""
    name, value, mixed = candidate.name, candidate.value, candidate.is_mixed()
    if name.whole.lower() in (b"pass", b"pw", b"pwd"):  # Also a verb, a count of tests, and a folder.
        return candidate.link.sure and (mixed or (candidate.is_literal() and name.whole != b"pass"))
    if not candidate.is_sure():
        return _is_password_nearby(candidate)
    if candidate.is_literal():
        if b" " in value:
            return not (names_a_secret(value) or _SENTENCE.fullmatch(value[:256]))
        return mixed or not (names_a_secret(value) and _NAME_OF_SECRET.fullmatch(value[:256]))
    if mixed or value.isdigit() or _SYMBOL.search(value):
        return not (candidate.in_code() and _VARIABLE.fullmatch(value))
    # Only letters, and no quotes: a password on a line of a config file, or else a variable or a sentence.
    one_word = len(value) >= 6 and (value.isalpha() or b"-" in value) and value[1:].islower()
    alone = bool(_ENDS_LINE.match(candidate.after) and (name.is_setting() or STARTS_LINE.search(name.before)))
    return one_word and alone and not names_a_secret(value) and not candidate.is_statement()


def is_secret(candidate: Candidate) -> bool:
    name, value = candidate.name, candidate.value
    if len(value) < 4 or is_placeholder(value) or is_path(value) or _is_code(candidate):
        return False
    if candidate.joint.startswith(b"):"):  # The end of a function's parameters, or of a condition.
        return False
    if candidate.link.name == "pair" and candidate.joint[:1].isspace() and not _LABEL.search(name.before):
        return False
    if not (candidate.link.sure or name.chosen or name.is_setting() or has_digit(value)) and not _JUMBLE.search(value):
        return False
    if name.whole.lower() == b"key" and name.vague:  # Most often a key of a table, such as a UUID.
        announced = candidate.link.sure or name.before.lower().endswith((b"my ", b"our ", b"your ", b"this "))
        return announced and is_random(value, 20) and has_digit(value) and value.count(b"-") != 4
    if name.vague:
        of_someone = name.word == b"password" and candidate.link.sure and candidate.is_literal()  # PASSWORD_ADMIN
        return is_random(value, 20) or (of_someone and len(value) >= 6 and candidate.is_mixed())
    if _CONSTANT.fullmatch(value) and candidate.is_statement():
        return False
    return is_random(value) or (_is_password(candidate) if name.chosen else _is_key(candidate))
