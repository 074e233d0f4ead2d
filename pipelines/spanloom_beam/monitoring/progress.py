"""Progress bars on a terminal, and one JSON line per event anywhere else. Neither ever holds message content."""

import logging
import sys
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

from spanloom import jsonio
from spanloom_beam.terminal import plain, progress_bar, tell

_CLUSTER_LOGS = ("apache_beam.runners.dataflow.dataflow_runner", "apache_beam.runners.portability.portable_runner")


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
    tell(text, to_stderr=True)


class _RunnerMessages(logging.Handler):
    """Passes on what Flink or Dataflow says of the job, such as its state, or that a quota keeps it from starting.

    The rest of Beam's log is dropped: it warns of connectors that are not used, and repeats each failure at length.
    """

    def emit(self, record: logging.LogRecord) -> None:
        from loguru import logger

        # By module, since Flink's messages go to the root logger.
        if any(name.endswith(f".{record.module}") for name in _CLUSTER_LOGS):
            level = "WARNING" if record.levelno >= logging.WARNING else "INFO"
            logger.log(level, "runner", says=record.getMessage()[:2000])


def log_to_stderr() -> None:
    from loguru import logger

    logger.remove()
    logger.add(_write, level="WARNING" if sys.stderr.isatty() else "INFO")
    logging.getLogger().handlers = [_RunnerMessages()]
    for name in _CLUSTER_LOGS:
        logging.getLogger(name).setLevel(logging.INFO)


class ProgressBars:
    """One bar at a time: first the bytes read, then the spans converted."""

    def __init__(self, input_bytes: int) -> None:
        self._input_bytes, self._spans = input_bytes, 0
        self._stage = ""
        self._bar: Any = None

    def read(self, size: int, spans: int) -> None:
        self._spans += spans
        self._advance("reading", size, total=self._input_bytes, unit="B")

    def converted(self, spans: int) -> None:
        self._advance("converting", spans, total=self._spans, unit=" spans")

    def _advance(self, stage: str, amount: int, *, total: int, unit: str) -> None:
        if stage != self._stage:
            self.close()
            self._stage, self._bar = stage, progress_bar(stage, total=total, unit=unit, unit_scale=True)
        self._bar.update(amount)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def progress_bars(input_bytes: int) -> AbstractContextManager[ProgressBars | None]:
    """None unless standard error is a terminal."""
    return closing(ProgressBars(input_bytes)) if sys.stderr.isatty() else nullcontext()
