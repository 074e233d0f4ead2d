"""Which split a conversation is in. It depends on how the conversation began, so it stays as the conversation grows."""

from collections.abc import Container
from hashlib import sha256

from spanloom.ids import make_id
from spanloom.rows.models import Row

TRAIN = "train"
_SESSION, _OPENING = "session:", "opening:"
_MOST_CONVERSATIONS = {_SESSION: 50, _OPENING: 8}
"""A session id that more conversations share is a placeholder, and an opening that more share is a stock phrase."""


def split_value(row: Row, name: str | None) -> str:
    """The row's value of the attribute to split by. Empty if it has none, or an earlier run redacted it."""
    value = row.session_id if name == "session_id" else (row.attributes or {}).get(name or "")
    return "" if value is None or "[REDACTED:" in str(value) else str(value)


def families_of(session_id: str | None, opening: bytes) -> list[str]:
    """What may decide a conversation's split, best first. Later traces have these too, if the first is not at hand."""
    session = make_id(session_id or "", length=24)
    by_opening = _OPENING + sha256(session.encode() + opening).hexdigest()[:24]
    return [_SESSION + session, by_opening] if session_id else [by_opening]


def is_crowded(family: str, conversations: int) -> bool:
    return conversations > _MOST_CONVERSATIONS[family[: family.index(":") + 1]]


def conversation_key(trace_id: str, families: list[str], crowded: Container[str]) -> str:
    """Given the conversation's first trace."""
    return next((family for family in families if family not in crowded), trace_id)


def split_of(key: str, shares: dict[str, float]) -> str:
    """Raising the last share, or adding a split after the others, only takes conversations from `train`."""
    point = int(make_id("split", key, length=12), 16) / 16**12
    for name, share in shares.items():
        if name != TRAIN and (point := point - share) < 0:
            return name
    return TRAIN
