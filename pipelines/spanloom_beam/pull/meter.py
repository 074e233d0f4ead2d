"""How far a pull has got and how long it has to go: a bar on a terminal, and log lines anywhere else."""

import sys
import time

from loguru import logger

from spanloom_beam.terminal import progress_bar

_FIRST_LOG_SECONDS = 5.0
_LOG_SECONDS = 60.0


class Meter:
    def __init__(self, stage: str, total: int | None = None) -> None:
        self._stage, self._total, self._done = stage, total, 0
        self._started = time.monotonic()
        self._next_log = self._started + _FIRST_LOG_SECONDS
        self._bar = progress_bar(stage, total=total, unit=" traces") if sys.stderr.isatty() else None

    def advance(self, traces: int = 1) -> None:
        self._done += traces
        if self._bar is not None:
            self._bar.update(traces)
        elif (now := time.monotonic()) >= self._next_log:
            self._next_log = now + _LOG_SECONDS
            left = round((now - self._started) * (self._total / self._done - 1)) if self._total else None
            logger.info("progress", stage=self._stage, traces=self._done, of=self._total, seconds_left=left)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
