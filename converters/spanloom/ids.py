"""Ids for things that have none. They are derived from the input by hashing, so a rerun gives the same ids."""

from hashlib import sha256
from typing import Any

from spanloom.jsonio import canonical


def make_id(*seed: object, length: int = 32) -> str:
    """`length` hex digits that depend only on `seed`."""
    return sha256("\0".join(map(str, seed)).encode(errors="surrogatepass")).hexdigest()[:length]


def content_id(value: Any, *, length: int = 32) -> str:
    """`length` hex digits that depend only on a JSON value, whatever the order of its keys."""
    return sha256(canonical(value)).hexdigest()[:length]
