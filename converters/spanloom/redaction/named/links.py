"""The syntax that leads from a name to its value, in any language, and where the value ends."""

import re
from typing import NamedTuple

# What RE2 and `re` both read. A gutter is what `cat -n`, `grep -n` and diffs put before a line.
_GUTTER = r"(?:[\w./-]+[:-]\d+[:-]|[ \t]*\d+(?:→|[\t:|-]| \|))?[+<>-]?[ \t]*"
_NEXT_LINE = rf"[ \t]*\r?\n{_GUTTER}"
_CLOSE = r"""["'`]?[\])}]?\*{0,2}"""
_EQUALS = r"(?::=|=>|<-|->|\?\??=|\|\|=|[=!]==?|[:=]|" + "\N{FULLWIDTH COLON})"
_TYPE_NAME = r"(?:&(?:'\w+ )?|\[\](?:const )?)?[A-Za-z][\w.]*(?:[\[<](?:[\w<>\[\].|?,&' ]|\([^()\n]*\))*[\]>])?\??"
_TYPE = (
    rf"(?:\??:[ \t]*{_TYPE_NAME}(?: ?\| ?{_TYPE_NAME})*|\[\w*\]| \{{[ a-z;]+\}}"
    r"|[ \t]+(?:As )?(?i:\[\]byte|string|text|n?varchar2?\(\d+\)))"
)
_WRAPPER = (
    r"(?:(?:new )?(?:Some|Secret\w*(?:::new)?|String(?:::from)?|\[\]byte|Buffer\.from|\w*Credentials?|aws\.String|str"
    r"|Optional\.of|Field)?\((?:default=)?|\[)?"
)
_OPEN = r"""(?:[bruUfLN@]|u8|r#)?(?:"{3}|'{3}|["'`]|“)"""
_LONG_STRING = r"""(?:"{3}|'{3}|<<[-~]?["']?\w+["']?)"""
_OTHER_MEMBER = (
    r"""["']?(?i:type|description|sensitive|secret|masked|protected)["']?[ \t]*[:=][ \t]*(?:"[^"\n]*"|\w+)"""
)
_BETWEEN = rf"[ \t,{{\[]*(?:{_NEXT_LINE}[{{\[]?)*"
_VALUE_MEMBER = r"""["']?(?i:(?:string_?|array_?|int_?|parameter|secret)?values?|default)["']?[ \t]*[:={]"""
VALUE_THEN_NAME = (
    rf"""(?i:value)["']?[ \t]*[:=][ \t]*["']?(?P<secret>[^\s"']+)["']?[ \t,}}]*(?:{_NEXT_LINE})?"""
    r"""["']?(?i:name|key)["']?[ \t]*[:=][ \t]*["']?[\w./-]*"""
)


class Link(NamedTuple):
    name: str
    source: str
    sure: bool
    """What follows can only be the name's value. After the others it may be anything."""


_LINKS = (
    Link("pair", rf"""["']?(?:[ \t]*:)?(?:{_BETWEEN}{_OTHER_MEMBER})*(?:{_BETWEEN}{_VALUE_MEMBER})+[ \t]*""", True),
    Link("typed", rf"{_TYPE}[ \t]*:?=[ \t]*{_WRAPPER}(?:{_NEXT_LINE})?{_OPEN}", True),
    Link("quoted", rf"{_CLOSE}[ \t]*{_EQUALS}[ \t]*{_WRAPPER}(?:[ \t]*\\)?(?:{_NEXT_LINE})?{_OPEN}", True),
    Link("block", rf"{_CLOSE}(?::[ \t]*[|>][+-]?|[ \t]*=[ \t]*{_LONG_STRING}){_NEXT_LINE}", True),
    Link("anchor", r": &[\w-]+ ", True),
    Link(
        "bare",
        rf"{_CLOSE}(?: \[[^\]\n]*\]| \([\w ]+\)| for (?:'[^'\n]*'|[^\s:]+))?[ \t]*{_EQUALS}\*{{0,2}}[ \t]*",
        True,
    ),
    Link(
        "element",
        rf"""(?:["']?(?: [\w:]+="[^"]*")*|</\w+>(?:{_NEXT_LINE}| *)<(?:string|value))>(?:{_NEXT_LINE})?"""
        r"(?:<!\[CDATA\[)?",
        True,
    ),
    Link("argument", rf"""["'][ \t]*,[ \t]*(?:{_NEXT_LINE})?(?:default=)?{_OPEN}""", False),
    Link("fallback", rf"""["']?[\])]?[ \t]*(?:\|\||\?\?|\?:|or)[ \t]*{_OPEN}""", False),
    Link("call", rf"(?:[({{][ \t]*(?:{_NEXT_LINE})?|:[ \t]*@){_OPEN}", False),
    Link("below", rf"{_CLOSE}(?: is)?[ \t]*[:=]\*{{0,2}}(?:{_NEXT_LINE}(?:```\w*)?)+(?:- )?", False),
    Link("said", rf"{_CLOSE}(?: (?:for|of|on)(?: [\w.@-]+){{1,3}})? (?:is|was|to)(?: now| set to)?:? \*{{0,2}}", False),
    Link("space", rf"{_CLOSE}(?:[ \t]*(?:\||→| - | --body | --value )[ \t]*|[ \t]+(?:\\{_NEXT_LINE})?)", False),
)
PAIR = _LINKS[0]
READERS = [(link, re.compile(link.source.encode()).match) for link in _LINKS]
LOOSE_LINK = "|".join(link.source for link in _LINKS if not link.sure)
QUOTED_LINK = "|".join(link.source for link in _LINKS if link.source.endswith(_OPEN))
SURE_LINK = "|".join(link.source for link in _LINKS if link.sure)
_OPENS = re.compile(_OPEN.encode())
_QUOTED = {
    ord('"'): re.compile(rb'((?:[^"\\\n]|\\.){0,8192}+)"'),
    ord("'"): re.compile(rb"((?:[^'\\\n]|\\.|''(?=\w)){0,8192}+)'"),
    ord("`"): re.compile(rb"([^`\n]{0,8192}+)`"),
    "“".encode()[-1]: re.compile("([^\n]{0,256}?)”".encode()),
}
_WORD = rb"""(?:[^\s"'`\\&;<,\x00-\x1f]|\\(?![nrtu"'\\\s])|[&;,](?![\w .-]{1,32}[=:]|[\s"'\\]|\Z)|<(?!/)|'(?=\w))"""
_BARE, REST_OF_BARE = re.compile(_WORD + rb"{1,256}+"), re.compile(_WORD + rb"*+")
_REST_OF_LINE = re.compile(rb"""[^\s"'\\\x00-\x1f]{1,256}+(?=[\r\n]|\Z)""")
_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token|bot|digest|negotiate|ntlm|api-?key|key|ssws|splunk|oauth) +")
NEXT_ITEM = re.compile(rb"""["']\s{0,32},\s{0,32}["']""")
VALUE_FIRST = re.compile(VALUE_THEN_NAME.encode() + rb"\Z")
STARTS_LINE = re.compile(rb"(?:\A|[\n\"'=])%s(?:- )?\Z" % _GUTTER.encode())


def read_value(text: bytes, at: int, *, fills_line: bool = False) -> tuple[int, int, bool]:
    """Where the value that starts at `at` lies, without its quotes or its scheme, and whether it had quotes."""
    if opening := _OPENS.match(text, at):
        at = opening.end()
    closed = _QUOTED[text[at - 1]].match(text, at) if text[at - 1] in _QUOTED else None
    if scheme := _SCHEME.match(text, at, at + 16):
        at = scheme.end()
    if closed:
        return at, closed.end(1), True
    bare = (fills_line and _REST_OF_LINE.match(text, at)) or _BARE.match(text, at)
    word = bare[0].rstrip(b".,;:") if bare else b""
    closers = bytes(closer for opener, closer in (b"()", b"[]", b"{}", b"<>") if opener not in word)
    return at, at + len(word.rstrip(b".,;:" + closers).removesuffix(b"**")), False
