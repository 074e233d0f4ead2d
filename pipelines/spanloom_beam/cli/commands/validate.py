"""Check ATIF files and print each fault with its field path."""

import argparse

from spanloom_beam.errors import UsageError
from spanloom_beam.terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, folder, glob or URL with ATIF documents")
    parser.epilog = "Exit codes: 0 all documents are valid; 1 some are not; 2 wrong call, or nothing to check."


def run(arguments: argparse.Namespace) -> int:
    from spanloom_beam.inspect.validate import check_paths

    valid = invalid = 0
    for place, faults in check_paths(arguments.paths):
        valid, invalid = valid + (not faults), invalid + bool(faults)
        for fault in faults:
            print(plain(f"{place}: {fault}"))
    if not valid + invalid:
        raise UsageError(f"no ATIF document found in {', '.join(arguments.paths)}")
    print(f"{valid} valid, {invalid} invalid")
    return 1 if invalid else 0
