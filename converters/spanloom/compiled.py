"""What it takes for the same source to run both as Python and compiled by mypyc. This module is never compiled."""

from collections.abc import Callable
from functools import wraps
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, cast


def is_compiled() -> bool:
    return any(Path(__file__).with_name(f"jsonio{suffix}").exists() for suffix in EXTENSION_SUFFIXES)


def bounded[F: Callable[..., Any]](function: F) -> F:
    """For a function that recurses over input. Compiled calls have no depth limit, and would overflow the stack.

    Each level then passes through a Python frame, so input that is nested too deeply raises `RecursionError`.
    """

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **options)

    return cast(F, call)
