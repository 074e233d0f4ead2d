"""`--where`: Python's expression syntax, checked here before a run starts and evaluated by simpleeval.

A name such as `scores.correctness` is one variable, so no expression reaches a member of a Python object.
"""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any, NamedTuple, get_args

from spanloom.rows.models import RowKind, Status, Usage
from spanloom.signals import TAG_NAMES
from spanloom.spans.scores import as_score

MAX_LENGTH = 100_000
_TEXT_FIELDS = ("trace_id", "id", "session_id", "agent", "model", "started_at", "ended_at", "status", "kind")
_NAMES = (
    *(*_TEXT_FIELDS, "parent_id", "side_call", "losses"),
    *(f"usage.{name}" for name in Usage.__struct_fields__),
    *(f"tags.{name}" for name in TAG_NAMES),
)
_OPEN_GROUPS = ("scores.", "attributes.")
_CHOICES = {"status": get_args(Status), "kind": get_args(RowKind)}
_WORDS = {"true": True, "false": False, "null": None}
_MAX_DEPTH = 50


def _alike(value: Any, other: Any) -> Any:
    """Attributes are often numbers or booleans written as text. Beside a real one, read them as such."""
    return as_score(value) if type(value) is str and isinstance(other, int | float) else value


def _compare(test: Callable[[Any, Any], Any], left: Any, right: Any) -> bool:
    left, right = _alike(left, right), _alike(right, left)
    try:
        return left is not None and right is not None and bool(test(left, right))
    except TypeError:  # Such as a label and a number.
        return False


def _contains(wanted: bool, item: Any, within: Any) -> bool:
    if type(within) is str:
        return type(item) is str and (item in within) is wanted
    if item is None or not isinstance(within, list | tuple):
        return False
    if type(item) is str and item in within:
        return wanted
    return (
        any(_compare(operator.eq, item, each) for each in within if type(each) is not str or type(item) is not str)
        is wanted
    )


def _calculate(operation: Callable[[float, float], float], left: Any, right: Any) -> float | None:
    left, right = _alike(left, 0), _alike(right, 0)
    try:
        return operation(left, right) if isinstance(left, int | float) and isinstance(right, int | float) else None
    except ArithmeticError:
        return None


_ORDERS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{node: partial(_compare, test) for node, test in _ORDERS.items()},
    **{node: partial(_calculate, operation) for node, operation in _ARITHMETIC.items()},
    ast.In: partial(_contains, True),
    ast.NotIn: partial(_contains, False),
    ast.USub: partial(_calculate, operator.sub, 0),
    ast.Not: operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., bool]] = {
    "has": lambda value: value is not None,
    "startswith": lambda text, start: type(text) is type(start) is str and text.startswith(start),
    "endswith": lambda text, end: type(text) is type(end) is str and text.endswith(end),
}


class Where(NamedTuple):
    tree: ast.expr
    names: tuple[str, ...]
    """The variables that it reads."""

    def holds(self, values: Mapping[str, Any]) -> bool:
        """`values` has each of `names`, with None for one that the trace lacks."""
        from simpleeval import SimpleEval  # Only a run with an expression pays for the import.

        return bool(SimpleEval(_OPERATORS, _FUNCTIONS, values).eval("", previously_parsed=self.tree))


@lru_cache(maxsize=256)
def compile_where(text: str) -> Where:
    """Raises `ValueError`, saying what is wrong with the expression."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression may have at most {MAX_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # A backslash that starts no escape stays as it is.
            tree = _condition(ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body, 0)
    except SyntaxError as error:
        hint = "compare with ==, join with and, or and not, and put text in quotes"
        raise ValueError(f"cannot read {text!r}: {error.msg} at character {error.offset or 1}; {hint}") from None
    except RecursionError, MemoryError:
        raise ValueError(f"cannot read {text!r}: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"cannot use {text!r}: {error}") from None
    names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id not in _FUNCTIONS)
    return Where(tree, tuple(dict.fromkeys(names)))


def _condition(node: ast.expr, depth: int) -> ast.expr:
    """The node as simpleeval is to evaluate it, where it must be true or false."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    match node:
        case ast.BoolOp(op, values):
            return ast.BoolOp(op, [_condition(value, depth + 1) for value in values])
        case ast.UnaryOp(ast.Not(), operand):
            return ast.UnaryOp(ast.Not(), _condition(operand, depth + 1))
        case ast.Compare(left, ops, comparators):
            return _comparison([_value(each, depth + 1) for each in (left, *comparators)], ops)
        case ast.Call(ast.Name("has"), [value], []):
            return _call("has", _value(value, depth + 1))
        case ast.Call(ast.Attribute(value, "startswith" | "endswith" as name), [other], []):
            return _call(name, _value(value, depth + 1), _value(other, depth + 1))
        case ast.Call():
            raise ValueError("the only calls are has(NAME), NAME.startswith(TEXT) and NAME.endswith(TEXT)")
    variable = _value(node, depth)
    if isinstance(variable, ast.Name) and variable.id.startswith((*_OPEN_GROUPS, "tags.", "side_call")):
        return ast.Compare(variable, [ast.Eq()], [ast.Constant(True)])  # So that the label `down` is not true.
    raise ValueError(f"{ast.unparse(node)} is neither true nor false; compare it with something")


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [])


def _comparison(operands: list[ast.expr], ops: list[ast.cmpop]) -> ast.expr:
    match operands, ops:
        case [value, ast.Constant(None)], [ast.Eq() | ast.Is()]:
            return ast.UnaryOp(ast.Not(), _call("has", value))
        case [value, ast.Constant(None)], [ast.NotEq() | ast.IsNot()]:
            return _call("has", value)
        case [ast.Name(name), ast.Constant(given)], [op]:
            for each in given if isinstance(given, tuple) else [given]:
                _check_literal(name, each, op)
    if not any(isinstance(node, ast.Name) for operand in operands for node in ast.walk(operand)):
        raise ValueError("a comparison must read a name; write names without quotes")
    return ast.Compare(operands[0], [_SAME.get(type(op), op) for op in ops], operands[1:])


_SAME: dict[type, ast.cmpop] = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}


def _check_literal(name: str, given: object, op: ast.cmpop) -> None:
    if name in _CHOICES and given not in _CHOICES[name]:
        raise ValueError(f"{name} is one of {', '.join(_CHOICES[name])}, never {given!r}")
    if name in ("started_at", "ended_at") and type(given) is not str:
        raise ValueError(f"{name} is text in UTC, such as '2026-12-01T09:30'")
    if name.startswith("usage.") and not isinstance(_alike(given, 0), int | float):
        raise ValueError(f"{name} is a number, never {given!r}")
    if name == "losses" and not isinstance(op, ast.In | ast.NotIn):
        raise ValueError("losses is a list of codes; ask whether one is in it")


def _value(node: ast.expr, depth: int) -> ast.expr:
    if depth > _MAX_DEPTH:
        raise RecursionError
    match node:
        case ast.Constant(str() | int() | float() | None):
            return node
        case ast.Name(word) if word in _WORDS:
            return ast.Constant(_WORDS[word])
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return ast.Constant(-number)
        case ast.UnaryOp(ast.USub(), operand):
            return ast.UnaryOp(ast.USub(), _value(operand, depth + 1))
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return ast.BinOp(_value(left, depth + 1), op, _value(right, depth + 1))
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            literals = [each for item in items if isinstance(each := _value(item, depth + 1), ast.Constant)]
            if len(literals) == len(items):
                return ast.Constant(tuple(each.value for each in literals))  # type: ignore[arg-type]
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return ast.Name(_known(_path(node)))
    raise ValueError(f"{ast.unparse(node)} is not a name, a literal, a list of literals or arithmetic with + - * /")


def _path(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, name) | ast.Subscript(value, ast.Constant(str() as name)):
            return f"{_path(value)}.{name}"
    raise ValueError(f"{ast.unparse(node)} is not a name such as scores.tone or scores['answer-quality']")


def _known(name: str) -> str:
    if name in _NAMES or name.startswith(_OPEN_GROUPS):
        return name
    group, _, member = name.partition(".")
    likely = get_close_matches(name, [*_NAMES, *(f"{each}{member or 'NAME'}" for each in _OPEN_GROUPS)], 1, 0.75)
    if group == "resource":
        likely = [f"attributes.{member.removeprefix('attributes.')}"]
    hint = f"did you mean {likely[0]}?" if likely else f"text needs quotes, and a score is scores['{name}']"
    raise ValueError(f"{name} is not a name that a row has; {hint}")
