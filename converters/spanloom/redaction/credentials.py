"""Credentials that are known by their place: in a URL, a header, a command line or an SQL statement."""

import re
from collections.abc import Iterator

from spanloom.redaction.patterns import Found, Pattern, compiled, pattern
from spanloom.redaction.values import has_digit, is_placeholder, is_random, is_wordy

_PORT_AND_PATH = re.compile(rb"\d{1,5}[/?#,].*|.*/|.*[?&]\w+=.*")
_COOKIES = (
    r"""(?i:\bcookie)["']?\]?[ \t]*[:=,][ \t]*["']?[\w.-]+=[^\n"'\\]+|\s(?:-b|--cookie) ["']?[\w.-]+=[^\n"'\\]+"""
)
_COOKIE = re.compile(rb"=([^;\s]++)")
_ARGUMENTS = r"\b(?:[^\n|;&]|&[^&\n]|\\\r?\n)*?\s"
_USER_FLAG = r"""(?:-[a-zA-Z]*[uU] ?|-a |--(?:proxy-)?user[ =]|--auth[ =])["']?[^\s:"']*:"""
_LOGINS = r"(?:docker|podman|az|oc|registry) login|mongo(?:sh|dump|restore)?"
_ARGUMENT = r"""(?P<secret>'[^'\n]+'|"[^"\n]+"|[^\s"'`\\-][^\s"'`\\]*)"""
_KUBERNETES_SECRET = r"""\bkind"?: *["']?Secret\b"""
_DOCUMENT = re.compile(rb"(?:(?!---\r?\n|\bapiVersion\b).)++", re.DOTALL)
_DATA = re.compile(rb"""\b(?:data|stringData)(?:": ?(?P<json>\{[^{}]*+\})|:(?=\r?\n))""")
_JSON_VALUE = re.compile(rb'": ?"((?:[^"\\]|\\.)++)"')
_YAML_MEMBER = re.compile(rb"""\r?\n([^\n]{0,200}?[ \t])[\w.-]{1,253}: ++["']?([^\s"']*+)[^\r\n]*+""")


def _is_given(value: bytes) -> bool:
    return not is_placeholder(value) and value.lower() not in (b"pass", b"passwd", b"pwd", b"pw", b"password]")


def _in_url(value: bytes) -> bool:
    return _is_given(value) and (
        not _PORT_AND_PATH.fullmatch(value[:256]) or (value.count(b"/") < 3 and is_random(value))
    )


def _is_credential(value: bytes) -> bool:
    return not is_placeholder(value) and (not is_wordy(value) or (has_digit(value) and len(value) >= 12))


def _cookies(text: bytes) -> Iterator[Found]:
    for header in compiled(_COOKIES).finditer(text):
        for cookie in _COOKIE.finditer(text, *header.span()):
            if is_random(cookie[1], 12):
                yield Found("token", *cookie.span(1), header.start())


def _kubernetes_data(text: bytes) -> Iterator[Found]:
    """Every value of a Secret, whatever its name."""
    for document in _DOCUMENT.finditer(text):
        if not compiled(_KUBERNETES_SECRET).search(document[0]):
            continue
        at = document.start()
        while data := _DATA.search(text, at, document.end()):
            at = data.end()
            values = [value.span(1) for value in _JSON_VALUE.finditer(text, *data.span())]
            margin = len(text[max(0, data.start() - 200) : data.start()].rpartition(b"\n")[2])
            while not data["json"] and (member := _YAML_MEMBER.match(text, at)) and len(member[1]) > margin + 1:
                values.append(member.span(2))
                at = member.end()
            for start, end in values:
                if start < end and not is_placeholder(text[start:end]):
                    yield Found("password", start, end, data.start())


def _password(source: str) -> Pattern:
    """The group named `secret` may have quotes, which stay."""
    quoted = pattern("password", source, lambda value: _is_given(value.strip(b"\"'")))

    def find(text: bytes) -> Iterator[Found]:
        for found in quoted.find(text):
            quotes = text[found.start] in b"\"'"
            yield found._replace(start=found.start + quotes, end=found.end - quotes)

    return quoted._replace(find=find)


BY_PLACE = (
    pattern("token", r"(?i:\bbearer) +(?P<secret>[\w.+/~|-]{11,}[\w+/~-]=*)", _is_credential),
    pattern("token", r"\bBasic (?P<secret>[A-Za-z\d+/]{14,}=*)", is_random),
    pattern("token", r"""://[^\s:/"'<>\[]*:(?P<secret>[^\s"@]+(?:@[^\s"'@/,]+)*)@[\w\[$/{%-]""", _in_url),
    pattern("token", r"://(?P<secret>[\w-]{20,}):?@\w", is_random),
    pattern("token", r"\w:(?P<secret>[^\s:@]+)@(?:tcp|unix)\(", _is_given),
    pattern("token", r"jdbc:oracle:\w+:\w+/(?P<secret>[^\s@]+)@", _is_given),
    Pattern("token", _COOKIES, _cookies, spans_strings=True),
    pattern("token", r"""\s(?:-u ?|--user[ =])["']?(?P<secret>[\w-]{20,}):(?:[\s"']|$)""", is_random),
    _password(rf"""\b(?:curl|https? +\S+){_ARGUMENTS}{_USER_FLAG}{_ARGUMENT}"""),
    _password(rf"\b(?:mysql|mariadb)\w*{_ARGUMENTS}-p{_ARGUMENT}"),
    _password(rf"(?:\bsshpass +|\b(?:{_LOGINS}){_ARGUMENTS})-p ?{_ARGUMENT}"),
    _password(rf"\b(?:redis-cli{_ARGUMENTS}-a|sqlcmd{_ARGUMENTS}-P) {_ARGUMENT}"),
    _password(
        r"""(?:IDENTIFIED|(?i:(?:user|to) \S+ identified)) (?i:(?:with \w+ )?by) (?P<secret>'[^'\n]+'|"[^"\n]+")"""
    ),
    _password(r"""\bConvertTo-SecureString (?:-String )?(?P<secret>'[^'\n]+'|"[^"\n]+")"""),
    _password(rf"\becho (?:-n )?{_ARGUMENT} ?\| ?(?:sudo -S|[\w ./:-]+--(?:password-stdin|with-token))"),
    _password(rf"\b(?:ssh-keygen{_ARGUMENTS}-[NP]|htpasswd -[a-zA-Z]*b[a-zA-Z]* \S+ \S+) {_ARGUMENT}"),
    Pattern("password", _KUBERNETES_SECRET, _kubernetes_data, spans_strings=True),
    pattern("token", r"\bSignature=(?P<secret>[\w+/%=]{24,})", is_random),
    _password(r"\blogin[ \t]+\S+\s+password[ \t]+(?P<secret>\S+)[ \t]*(?:\r?\n|$)"),
    _password(
        r"""(?:\bauth ?= ?|BasicAuth|DigestAuth|basic_auth|\.login|NetworkCredential|PasswordCredentials)"""
        r"""\((?:'[^'\n]*'|"[^"\n]*"|\w+), ?(?P<secret>'[^'\n]+'|"[^"\n]+")"""
    ),
)
