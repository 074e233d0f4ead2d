"""Write a run's totals, losses, agents, models and tags as one self-contained HTML page."""

import argparse

from spanloom_beam.errors import UsageError
from spanloom_beam.terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 written; 2 wrong call, no finished run, a damaged one, or nowhere to write."
    parser.add_argument(
        "folder", metavar="DIR", help="a finished run; or a folder of nights, for their trend and the latest in full"
    )
    parser.add_argument("--out", metavar="FILE", help="where to write the page (default: DIR/report.html)")
    parser.add_argument(
        "--compare",
        metavar="DIR",
        help="an earlier run, to show what changed (default for a folder of nights: the night before the latest)",
    )


def run(arguments: argparse.Namespace) -> int:
    from spanloom_beam import storage
    from spanloom_beam.inspect.nights import nights_in
    from spanloom_beam.inspect.reporting.digest import digest_run
    from spanloom_beam.inspect.reporting.page import render
    from spanloom_beam.inspect.reporting.trend import trend_of
    from spanloom_beam.storage import manifest

    path = arguments.out or storage.join(arguments.folder, manifest.REPORT)
    storage.check_supported(path)
    storage.check_supported(arguments.folder)
    is_run = storage.FROM_ENVIRONMENT.find(storage.join(arguments.folder, manifest.NAME))
    nights = [] if is_run else nights_in(arguments.folder)
    latest, *before = [night.folder for night in reversed(nights[-2:])] or [arguments.folder]
    earlier = before if arguments.compare is None else [arguments.compare]
    digests = [digest_run(folder) for folder in (latest, *earlier)]
    target = storage.resolved(path)
    for folder, found in [(each.folder, each.manifest) for each in digests] + [(n.folder, n.manifest) for n in nights]:
        root = storage.resolved(folder)
        if target in (storage.join(root, name) for name in (manifest.NAME, *manifest.listed_files(found))):
            raise UsageError(f"{path} is part of the run in {folder}; choose another --out")
    page = render(*digests, trend=trend_of(arguments.folder, nights) if nights else None).encode()
    try:
        storage.FROM_ENVIRONMENT.write(target, page)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}; name another file with --out") from None
    print(plain(path))
    return 0
