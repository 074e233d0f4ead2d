"""Progress bars on a terminal, and one JSON line per event anywhere else. Neither ever holds message content."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spanloom import jsonio
from spanloom_beam.terminal import plain

_bars: dict[str, Any] = {}
_totals: dict[str, int] = {}


def _write(message: Any) -> None:
    record = message.record
    if sys.stderr.isatty():
        details = "".join(f" {name}={value}" for name, value in record["extra"].items())
        text = plain(f"{record['level'].name.lower()}: {record['message']}{details}")
    else:
        event = {"time": record["time"].isoformat(timespec="seconds"), "level": record["level"].name}
        event |= {"message": record["message"], **record["extra"]}
        text = jsonio.dumps(
            {name: plain(value) if isinstance(value, str) else value for name, value in event.items()}
        ).decode()
    print(text, file=sys.stderr)


def log_to_stderr() -> None:
    from loguru import logger

    logger.remove()
    logger.add(_write, level="WARNING" if sys.stderr.isatty() else "INFO")
    logging.disable(logging.CRITICAL)  # Beam warns of connectors that are not used, and repeats each failure at length.


@contextmanager
def bars(input_bytes: int) -> Iterator[None]:
    """Show what `advance` is told, if anyone is watching. Only a pipeline in this process can tell it anything."""
    if sys.stderr.isatty():
        _totals["reading"] = input_bytes
    try:
        yield
    finally:
        _totals.clear()
        _close()


def advance(stage: str, amount: int, *, to_come: int = 0) -> None:
    """`reading` counts bytes and `converting` spans, of which reading announces how many are `to_come`."""
    if not _totals:
        return
    _totals["converting"] = _totals.get("converting", 0) + to_come
    if stage not in _bars:
        from tqdm import tqdm

        _close()
        unit = "B" if stage == "reading" else " spans"
        _bars[stage] = tqdm(desc=stage, total=_totals[stage], unit=unit, unit_scale=True, leave=False)
    _bars[stage].update(amount)


def _close() -> None:
    while _bars:
        _bars.popitem()[1].close()
