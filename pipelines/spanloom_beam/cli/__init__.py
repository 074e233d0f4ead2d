"""The `spanloom` command. A subcommand imports what it needs when it runs, so `--help` is quick."""

import argparse
import os
import sys
from contextlib import suppress
from typing import NoReturn

from spanloom_beam.cli.commands import calibrate, convert, pull, report, schema, show, validate
from spanloom_beam.errors import UsageError
from spanloom_beam.terminal import discard, plain, tell

COMMANDS = {
    "pull": pull,
    "convert": convert,
    "show": show,
    "report": report,
    "calibrate": calibrate,
    "validate": validate,
    "schema": schema,
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        from spanloom.compiled import is_compiled

        print(f"spanloom {version('spanloom')} ({'compiled' if is_compiled() else 'pure Python'})", flush=True)
        parser.exit()


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    # argparse would colour a redirected stderr whenever stdout is a terminal.
    parser = argparse.ArgumentParser(prog="spanloom", description="Turn LLM-agent traces into datasets.", color=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version, and whether it is compiled")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    dashes = argv.index("--") if "--" in argv and argv[0] == "convert" else len(argv)
    if argv and argv[0] in COMMANDS and "--" not in argv[:dashes]:  # Inputs may stand on both sides of a flag.
        arguments = subparsers.choices[argv[0]].parse_intermixed_args(argv[1:dashes])
    else:
        arguments = parser.parse_args(argv[:dashes])
    arguments.beam_options = argv[dashes + 1 :]
    try:
        return int(arguments.run(arguments))
    except UsageError as error:
        tell(f"spanloom: {plain(str(error))}", to_stderr=True)
        return 2


def run() -> NoReturn:
    """Exit without the interpreter's teardown, which is slow after Beam and waits for the threads of a failed run."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:  # It was closed, and the next file to be opened would take its descriptor.
            discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w"))
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:
        code = 141
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(code)
