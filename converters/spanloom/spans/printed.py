"""Python values that a tracer recorded with `str()` or `repr()`, read back without running anything."""

import ast
import re
import warnings
from functools import lru_cache
from typing import Any, Final

from spanloom.compiled import bounded
from spanloom.jsonio import MAX_DEPTH

_START: Final = re.compile(r"""\s*+[\[(]*+\s*+(?:\{'|[A-Z]\w*+\(\s*+\w++=)""")
_CODE: Final = r"<(?:function|class) [^<>]{1,200}+(?:<\w++>[^<>]{0,200}+)*+>"
"""A function or class, as a tool's definition may hold. It is read as None."""
_STRING_OR_ENUM: Final = re.compile(
    r"""('(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")|<[\w.]++: ('\w*+'|\d++)>""" + "|" + _CODE
)
_MOST_CHARACTERS: Final = 8_000_000
"""A syntax tree takes many times the memory of its text."""
_REMEMBERED_CHARACTERS: Final = 10_000


def looks_printed(text: str) -> bool:
    """Whether a text starts as a printed dict or object does, or a list of them."""
    return _START.match(text) is not None


def read_printed(value: Any) -> Any:
    """A printed value as JSON data, in which `Message(role='user')` is `{"role": "user"}`. Anything else as it is."""
    if type(value) is not str or len(value) > _MOST_CHARACTERS or not looks_printed(value):
        return value
    try:
        return _data(_recent_tree(value) if len(value) < _REMEMBERED_CHARACTERS else _tree(value), 0)
    except SyntaxError, TypeError, ValueError, RecursionError, MemoryError:
        return value


def _tree(text: str) -> ast.expr:
    source = _STRING_OR_ENUM.sub(lambda match: match[1] or match[2] or "None", text) if ">" in text else text
    with warnings.catch_warnings(action="ignore"):  # Python's warnings would quote the text.
        return ast.parse(source.strip(), mode="eval").body


_recent_tree: Final = lru_cache(maxsize=16)(_tree)
"""A trace's spans repeat their messages, and a reader looks at each before it reads it."""


@bounded
def _data(node: ast.expr | None, depth: int) -> Any:
    """Raises `ValueError` for what is not data."""
    if depth > MAX_DEPTH // 2:
        raise ValueError("too deep")
    if isinstance(node, (ast.Constant, ast.UnaryOp)):
        constant = node.value if isinstance(node, ast.Constant) else ast.literal_eval(node)
        if constant is None or isinstance(constant, str):
            return constant
        if isinstance(constant, (int, float)) and abs(constant) < 1e300:  # JSON has no infinity.
            return constant
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(_data(key, depth + 1)): _data(item, depth + 1) for key, item in pairs}
    elif isinstance(node, (ast.List, ast.Tuple)):
        return [_data(item, depth + 1) for item in node.elts]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.args:
        return {str(member.arg).lstrip("_"): _data(member.value, depth + 1) for member in node.keywords}
    raise ValueError("not data")
