"""Tell a value that could be a credential from a word, a name in code or a placeholder."""

import re

_PIECE = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_INNER_DIGITS = re.compile(rb"[A-Za-z]\d+(?=[A-Za-z])")
_WORD = re.compile(rb"(?i)(?!.*[^aeiouy]{5})(?=.*[aeiouy]).{3,23}")
_SPELLED_OUT = re.compile(
    rb".*(?:Key|Token)|[\w.]*[a-z\d.](?:Secret|Password)[A-Z][a-z]+|.*(?:Secret|Password)|[a-z]*(?:secret|password|token)[a-z]*"
)
_HEX = re.compile(rb"(?=.*\d)[\da-fA-F-]{16,}")
_KEY_CHARACTERS = re.compile(rb"[\w.+/~=:|%*!$-]+")
_PLACEHOLDER = re.compile(
    rb"""(?x)
      \$(?:[A-Z_][A-Z\d_]*|[a-z_][a-zA-Z_]*|\d|(?i:env):\w+) | .*(?:\$\{|\#\{|\{\{).*\} .* | (?:\$[({]|\{[{%]|<%).*
    | .*\{[a-zA-Z_.\[\]()]*(?:![rs])?\} | \{\d\} | \{\w+[.(\[].*\} | [<{\[][A-Za-z_-]+ | \(\?[:=!].*
    | \d{4}-\d\d-\d\d[T\ ][\d:.+Z-]+ | <[^<>]*> | \[[^\[\]]*\] | %\w+% | %(?:\(\w+\))?[srv] | __\w+__ | @\w+@
    | \[REDACTED.* | .*(?:\*{3}|\.{3}|\xe2\x80[\xa6\xa2]).* | (?:.{0,16}[-_])?[xX][xX-]{2,} | .*(?:x{8}|X{8}).* | [\W_]+
    | (?i:(?:.*[-_ ])?(?:your|insert|replace|enter)[-_ ][a-z_ -]+ | your[a-z_-]+ | [a-z_-]+[-_]here
        | (?:\w+[-_])?(?:placeholder|redacted|masked|hidden|todo|tbd|n/a)
        | (?:op|vault|secret|env|file|ssm)://.* | (?:arn:aws|env|ref\+\w+):.* | (?:os\.environ|projects)/.*)
    | .*EXAMPLE(?:KEY)?
    """
)
_PATH = re.compile(rb"(?:(?:~|\.{0,2})(?:/[\w.@-]+)+/?|[A-Z]:\\.*|https?://.*|[\w./-]+\.(?:pem|key|json|txt|p12|env))")
_NO_VALUE = frozenset(
    b"""any array auto binary bool boolean buffer bytes char default dict disabled empty enabled error expired false
    float function include incorrect int integer invalid list missing new nil no none null number object off omit on
    optional password required same-origin secret self str string text the this token true undefined unknown unset
    value varchar void yes""".split()
)
_ABOUT_SECRETS = re.compile(rb"(?i)pass(?:w|phrase|code|$)|pwd|secret|token|key|credential|auth")


def is_placeholder(value: bytes) -> bool:
    """A gap in a template, a masked value, a reference to where the secret is kept, or a keyword."""
    return value.lower() in _NO_VALUE or bool(_PLACEHOLDER.fullmatch(value[:256]))


def is_path(value: bytes) -> bool:
    return bool(_PATH.fullmatch(value)) and is_wordy(value)


def names_a_secret(value: bytes) -> bool:
    return bool(_ABOUT_SECRETS.search(value))


def has_digit(value: bytes) -> bool:
    return len(value.translate(None, b"0123456789")) < len(value)


def is_wordy(value: bytes) -> bool:
    """Made of words, as names in code are. Random text changes between cases and digits every other character."""
    value = value[:256]
    pieces = _PIECE.findall(value)
    if not pieces or _HEX.fullmatch(value):
        return False
    if _SPELLED_OUT.fullmatch(value):
        return True
    if len(_INNER_DIGITS.findall(value)) > 1 + len(value) // 40 or len(value) < 3 * len(pieces):
        return False
    letters = [piece for piece in pieces if not piece.isdigit()]
    return 2 * sum(len(piece) for piece in letters if _WORD.fullmatch(piece)) >= sum(map(len, letters))


def is_random(value: bytes, least: int = 16) -> bool:
    """It looks as if a machine made it."""
    return (
        len(value) >= least
        and bool(_KEY_CHARACTERS.fullmatch(value))
        and not is_wordy(value)
        and not is_placeholder(value)
        and len(set(value)) > 4
    )
