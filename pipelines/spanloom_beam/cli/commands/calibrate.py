"""Derive tag thresholds from your own traces, into a file that convert can name."""

import argparse
import os
import sys
from pathlib import Path

from spanloom_beam.cli.commands.convert import add_input_arguments, flags_of
from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.terminal import plain
from spanloom_beam.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit codes: 0 written; 1 failed, or no trace was converted; 2 wrong call, no input, or FILE exists."
    )
    add = parser.add_argument
    add(
        "--out",
        dest="file",
        type=Path,
        metavar="FILE",
        help="write the thresholds to this local TOML file (default: standard output)",
    )
    add("--overwrite", action="store_true", default=None, help="replace FILE if it exists")
    add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from spanloom.signals.calibration import MIN_RUNS
    from spanloom_beam.config import load_config
    from spanloom_beam.inspect.calibrate import calibrate
    from spanloom_beam.monitoring.progress import log_to_stderr

    log_to_stderr()
    flags = flags_of(arguments)
    if file := flags.pop("file", None):
        if file.is_dir() or not os.access(file.parent, os.W_OK):
            raise UsageError(f"{file} is not a local file that can be written")
        if file.exists() and not arguments.overwrite:
            raise UsageError(f"{file} exists; pass --overwrite to replace it")
    # Ignore the config's tag options: a nightly config may name the thresholds file that is about to be written.
    flags["filter"] |= {"tags": [], "without_tags": []}
    config = load_config(arguments.config, flags | {"thresholds": None, "tags": False})
    try:
        calibrator, totals = calibrate(config)
        counts = totals.nested()["counts"]
        measured = counted(calibrator.runs, "trace")
        rejected = f"{counted(counts['traces_rejected'], 'trace')} and {counted(counts['records_rejected'], 'record')}"
        _say(f"{measured} measured, {counts['traces_filtered']:,} filtered; {rejected} rejected")
        if not calibrator.runs:
            raise RunFailed("there is nothing to calibrate on")
        text = f"# From {measured}.\n{calibrator.thresholds().to_toml()}"
        if defaults := calibrator.uncalibrated():
            note = f"Fewer than {MIN_RUNS} traces have the measure, so these are the defaults: {', '.join(defaults)}"
            text += f"# {note}\n"
            _say(note)
        if file:
            file.write_text(text, encoding="utf-8")
        else:
            print(text, end="")
    except (RunFailed, OSError) as error:
        _say(f"failed: {error}")
        return 1
    return 0


def _say(text: str) -> None:
    print(plain(f"spanloom calibrate: {text}"), file=sys.stderr)
