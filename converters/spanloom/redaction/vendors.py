"""Keys and tokens that are known by their own format."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from importlib.resources import files

from spanloom.redaction.patterns import Found, Pattern, compiled, pattern
from spanloom.redaction.values import has_digit, is_placeholder, is_random, is_wordy

# gitleaks knows each format by its exact length. These take a key that is cut or has grown, and vendors that it lacks.
_KEYS = (
    r"sk-[\w-]{16,}",  # OpenAI, Anthropic, OpenRouter, Langfuse and others
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",  # Stripe
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{40,}=*",  # AWS
    r"AIza[\w-]{30,}|(?:AQ\.Ab|GOCSPX-)[\w-]{24,}",  # Google
    r"(?:gsk_|xai-|pplx-|r8_|whsec_|sk_|fw_|csk-|fc-)[A-Za-z0-9]{24,}",
    r"(?:lsv2_(?:pt|sk)_|tvly-|nvapi-|pcsk_|jina_|sb_secret_|tgp_v1_|wandb_v1_|tskey-)[\w-]{20,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
)
_TOKENS = (
    r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*(?:\.[\w-]{8,}\.[\w-]{8,})?",  # JWT, signed or encrypted
    r"ghs_\d+_[\w-]+\.[\w-]+\.[\w-]+|(?:gh[pousr]|hf|npm|sbp|vc[pkiar])_[A-Za-z0-9]{20,}",
    r"(?:github_pat_|gl(?:pat|rt|dt|ptt|cbt|oas)-|pypi-AgE|dckr_pat_|sgp_|hv[sbr]\.)[\w-]{20,}",
    r"(?:ya29\.(?:c\.)?|1//0|ATATT3)[\w=-]{20,}",  # Google OAuth, Atlassian
    r"(?:xox[abeprs]|xapp)-[\w-]{10,}",  # Slack
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}",  # Telegram, Discord
)
_WORD_OR_NUMBER = re.compile(rb"[A-Za-z][a-z]{2,13}\d{0,4}|[A-Z]{3,12}|\d{8}")
_REST_OF_KEY = re.compile(rb"[\w-]*+")
_BASE64 = frozenset(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")


def _is_key(value: bytes) -> bool:
    """What follows the prefix is neither words, as in `sk-hynix-reports-q3`, nor a row of `x`."""
    if value.startswith(b"s."):  # Vault's old tokens look like an attribute of `s`.
        return is_random(value[2:]) and has_digit(value)
    if value.startswith((b"AKIA", b"ASIA")):
        return not is_placeholder(value)
    return not is_placeholder(value) and not all(map(_is_words, re.split(rb"[_./-]", value[:256])))


def _is_words(part: bytes) -> bool:
    return len(part) < 8 or bool(_WORD_OR_NUMBER.fullmatch(part))


def _gitleaks(name: str, source: str) -> Pattern:
    kind = "token" if re.search("token|-pat|jwt|webhook|git", name) and "stripe" not in name else "api_key"
    kind = "api_key" if name.startswith(("aws", "sendgrid")) else kind

    def find(text: bytes) -> Iterator[Found]:
        regex, done = compiled(source), 0
        for match in regex.finditer(text):
            start, end = match.span(1 if name == "azure-ad-client-secret" else 0)
            inside_base64 = start > 0 and text[start - 1] in _BASE64 and text[start:end].isalnum()
            if start >= done and not inside_base64 and _is_key(text[start:end]):
                rest = _REST_OF_KEY.match(text, end)
                done = rest.end() if rest else end
                yield Found(kind, start, done, start)

    return Pattern(kind, source, find)


_PEM_EDGE = r"-{4,5} ?(?:BEGIN|END) [A-Z\d ]*PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-Lines: \d+"
_PEM_LINE = re.compile(rb"[A-Za-z\d+/]{16,}+={0,2}")
_PEM_LAST_LINE = re.compile(rb"(?:\r?\n|\\n)(?:[^\n]{0,80}[^A-Za-z\d+/\n])?[A-Za-z\d+/]++=*+\Z")
_PEM_GAP = 240
"""What may stand between two lines of a key: line numbers, paths, quotes, and the headers before the first."""


def _key_lines(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    for line in _PEM_LINE.finditer(text, start, end):
        if not is_wordy(line[0]) or (len(line[0]) >= 60 and line[0].count(b"/") < 5):
            yield line.span()


def _private_keys(text: bytes) -> Iterator[Found]:
    """A block whatever is put around its lines, also when only its start or only its end is there."""
    edges = [(edge.start(), edge.end(), b"END " in edge[0]) for edge in compiled(_PEM_EDGE).finditer(text)]
    done = 0
    for number, (start, end, closes) in enumerate(edges):
        if closes and start >= done:
            first = start
            for line_start, line_end in reversed(list(_key_lines(text, done, start))):
                if first - line_end > _PEM_GAP or text.count(b"\n", line_end, first) > 2:
                    break
                first = line_start
            if first < start:
                yield Found("api_key", first, end, first)
        elif not closes:
            limit, limit_end, closed = edges[number + 1] if number + 1 < len(edges) else (len(text), 0, False)
            last = end
            for line_start, line_end in _key_lines(text, end, limit):
                if line_start - last > _PEM_GAP or (
                    last > end and not closed and text.count(b"\n", last, line_start) > 1
                ):
                    break
                last = line_end
            if last > end:
                if limit - last <= _PEM_GAP and closed:
                    last = limit_end
                elif limit - last <= _PEM_GAP and _PEM_LAST_LINE.match(text, last, limit):
                    last = limit
                yield Found("api_key", start, last, start)
                end = last
        done = max(done, end)


def _encodes_private_key(value: bytes) -> bool:
    return b"PRIVATE KEY" in b64decode(value[:56])


BY_FORMAT = (
    Pattern("api_key", _PEM_EDGE, _private_keys, spans_strings=True),
    pattern("api_key", r"LS0tLS1CRUdJTi[A-Za-z\d+/]{42,}=*", _encodes_private_key),
    pattern("api_key", rf"(?:\b|_)(?P<secret>{'|'.join(_KEYS)})", _is_key),
    pattern("api_key", r"sk-(?:proj|ant|svcacct|admin|or-v1)-[\w-]{32,}", _is_key),
    pattern("token", rf"(?:\b|_)(?P<secret>{'|'.join(_TOKENS)})", _is_key),
    pattern("token", r"discord(?:app)?\.com/api/webhooks/\d+/(?P<secret>[\w-]{20,})", is_random),
    pattern("token", r"hooks\.slack\.com/\w+/(?P<secret>\w+/\w+/[\w/]{20,})", _is_key),
    *(
        _gitleaks(name, source)
        for name, source in json.loads(files("spanloom.redaction").joinpath("gitleaks/rules.json").read_bytes())[
            "rules"
        ].items()
    ),
)
