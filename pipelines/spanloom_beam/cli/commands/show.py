"""Print one trace: its conversations, what each span was taken for, and its losses."""

import argparse
import os
import sys

from spanloom.outputs import FORMATS
from spanloom_beam.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit codes: 0 shown, also for a rejected trace; 2 wrong call, no such trace, or several with that start."
    )
    add = parser.add_argument
    add(
        "trace_id",
        metavar="TRACE_ID",
        help="a trace's id, the start of one, or a session_id to show each of its traces",
    )
    add("paths", nargs="+", metavar="PATH", help="a run, or a folder of nights; or a dump: a file, folder, glob or URL")
    add("--full", action="store_true", help="do not shorten long texts")
    add(
        "--format",
        metavar="FORMAT",
        help="show the rows of this format (default: the one that keeps the most)",
    )
    add(
        "--from",
        dest="source",
        default="spans",
        choices=["spans", "atif", "chat", "responses"],
        help="what a dump holds (default: spans)",
    )
    add(
        "--no-inputs", action="store_true", help="when PATH is a run, do not read its input files to show the span tree"
    )


def run(arguments: argparse.Namespace) -> int:
    from spanloom.spans.values import as_name
    from spanloom_beam.inspect import runs
    from spanloom_beam.inspect.showing.layout import Layout
    from spanloom_beam.inspect.showing.lookup import look_up

    trace_id, paths, only = as_name(arguments.trace_id), arguments.paths, arguments.format
    if trace_id is None:
        raise UsageError("TRACE_ID is empty")
    if only and only not in (readable := runs.readers(FORMATS)):
        raise UsageError(f"--format {only} is not one of {', '.join(readable)}")
    views = look_up(trace_id, paths, arguments.source, only=only, read_inputs=not arguments.no_inputs)
    layout = Layout(full=arguments.full, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    encoding = sys.stdout.encoding or "utf-8"
    for number, view in enumerate(views):
        text = "\n" * bool(number) + "\n".join(layout.lines(view))
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return 0
