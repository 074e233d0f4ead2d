"""Running `spanloom convert`: one run or one for each day, with its signals, its summary and its exit code."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import date
from typing import Any

from loguru import logger

from spanloom.jsonio import Json
from spanloom_beam.cli.summary import summary
from spanloom_beam.config import Config, load_config, read_config_file
from spanloom_beam.days import Outcome, dated, parse_days, run_days
from spanloom_beam.errors import Interrupted, RunFailed, UsageError
from spanloom_beam.job import run_anew, unchanged_run
from spanloom_beam.monitoring import progress
from spanloom_beam.runners.local import SharedPool
from spanloom_beam.terminal import tell
from spanloom_beam.wording import counted

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FAILURES = (RunFailed, OSError, MemoryError, RuntimeError)  # Beam raises some errors again as RuntimeError.
_ONLY_BUILT = "The Dataflow job was built, and was not run from here."


class _Signals:
    """Turns a signal into `Interrupted`, except once a commit has begun: the exit code must say that it published."""

    def __init__(self) -> None:
        self._is_held = False
        self._waiting: Interrupted | None = None
        for number in _SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Under nohup it stays ignored.
                signal.signal(number, self._receive)

    def _receive(self, number: int, _: Any) -> None:
        self._waiting = Interrupted(f"stopped by {signal.Signals(number).name}")
        if not self._is_held:
            self._is_held = True  # A second signal must not break off the cleaning up.
            raise self._waiting

    def hold(self) -> nullcontext[None]:
        self._is_held = True
        return nullcontext()

    @contextmanager
    def released(self) -> Iterator[None]:
        """A signal that was held back stops the block before it starts."""
        if self._waiting:
            raise self._waiting
        self._is_held = False
        try:
            yield
        finally:
            self._is_held = True


def convert_all(path: str | None, read_flags: Callable[[], Json]) -> int:
    """Convert as the config file at `path` and the flags say, and return the exit code."""
    progress.log_to_stderr()
    try:
        signals = _Signals()
        flags = read_flags()
        if ".." in (days := str(flags.get("date") or read_config_file(path).get("date"))):
            return _convert_days(_configs_by_day(days, path, flags), signals)
        config = load_config(path, flags)
        manifest, is_new = _convert(config, signals, None)
    except (Interrupted, *_FAILURES) as error:
        _log_failure(error)
        return 1
    if manifest is None:
        tell(_ONLY_BUILT)
        return 0
    if not is_new:
        tell("The inputs and options are unchanged, so the finished run was left alone.")
    tell(summary(manifest, config))
    return 3 if manifest["failed_gates"] else 0


def _convert(config: Config, signals: _Signals, pool: SharedPool | None) -> tuple[Json | None, bool]:
    """The manifest, and whether this call made it."""
    with signals.released():
        unchanged = unchanged_run(config)
        manifest = unchanged or run_anew(config, committing=signals.hold, pool=pool, owns_process=True)
    if manifest:
        logger.info("unchanged" if unchanged else "published", out=dated(config.out, config.date), **manifest["counts"])
        for gate in manifest["failed_gates"] if not sys.stderr.isatty() else ():
            logger.error("gate failed", **gate)
    return manifest, not unchanged


def _log_failure(error: BaseException) -> str:
    cause = str(error).partition(" [while running")[0] or type(error).__name__  # Beam appends the name of the step.
    logger.error("failed, and nothing was published", cause=cause)
    return cause


def _configs_by_day(text: str, path: str | None, flags: Json) -> dict[date, Config]:
    try:
        days = parse_days(text)
    except ValueError as error:
        raise UsageError(f"date: {error}") from None
    given = flags if "date" in flags else read_config_file(path) | flags
    if "since" in given or "until" in given:
        raise UsageError("each day of a range is its own window, so since and until cannot be given with one")
    configs = {day: load_config(path, flags | {"date": day}) for day in days}
    if len({dated(config.out, day) for day, config in configs.items()}) < len(days):
        raise UsageError("a range of days needs a folder for each: put {date} in --out")
    if any(option.startswith("--template_location") for option in configs[days[0]].beam_options):
        raise UsageError("a template launches one job, so it takes one day and not a range")
    return configs


def _convert_days(configs: dict[date, Config], signals: _Signals) -> int:
    def convert_day(day: date) -> Outcome:
        try:
            manifest, is_new = _convert(configs[day], signals, pool)
        except _FAILURES as error:
            return Outcome(1, f"failed: {_log_failure(error)}")
        return _outcome(manifest, is_new) if manifest else Outcome(0, _ONLY_BUILT)

    with closing(SharedPool()) as pool:
        return run_days(list(configs), convert_day)


def _outcome(manifest: Json, is_new: bool) -> Outcome:
    counts = manifest["counts"]
    state = "published" if is_new else "unchanged"
    converted = counted(counts["traces_converted"], "trace")
    parts = [f"{state}: {converted} converted, {counts['traces_rejected']:,} rejected"]
    if names := [name for name, count in manifest["names"].items() if not count]:
        parts.append(f"no trace has {', '.join(names)}")
    if late := counts["traces_late"]:
        parts.append(f"late scores for {counted(late, 'trace')} of other days")
    if absent := manifest["inputs"]["absent_days"]:
        parts.append(f"no input for {', '.join(absent)}")
    parts += [f"GATE FAILED: {gate['detail']} (gates.{gate['gate']})" for gate in manifest["failed_gates"]]
    return Outcome(3 if manifest["failed_gates"] else 0, "; ".join(parts))
