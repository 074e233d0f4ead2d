"""Print one trace: its conversations, what each span was taken for, and its losses."""

import argparse
import os
import sys

from spanloom.outputs import FORMATS
from spanloom_beam.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 shown, also for a rejected trace; 2 wrong call, or no such trace."
    add = parser.add_argument
    add("trace_id", metavar="TRACE_ID", help="the id of the trace to show")
    add("paths", nargs="+", metavar="PATH", help="a run's folder; or a dump: a file, folder, glob or URL")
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
    from spanloom_beam.config import Config
    from spanloom_beam.inspect import runs
    from spanloom_beam.inspect.showing.layout import Layout
    from spanloom_beam.inspect.showing.view import from_dump, from_run

    trace_id, paths, only = as_name(arguments.trace_id), arguments.paths, arguments.format
    if trace_id is None:
        raise UsageError("TRACE_ID is empty")
    if only and only not in (readable := runs.readers(FORMATS)):
        raise UsageError(f"--format {only} is not one of {', '.join(readable)}")
    folder, part = runs.run_around(paths[0]) if len(paths) == 1 else (None, None)
    if folder:
        only = only or (part if part in runs.readers(FORMATS) else None)
        story = from_run(trace_id, folder, only=only, read_inputs=not arguments.no_inputs)
    else:
        story = from_dump(trace_id, Config.model_validate({"inputs": paths, "from": arguments.source}), only=only)
    layout = Layout(full=arguments.full, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(layout.lines(story)).encode(encoding, "backslashreplace").decode(encoding))
    return 0
