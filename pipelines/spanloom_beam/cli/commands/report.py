"""Write a run's totals, losses, agents, models and tags as one self-contained HTML page."""

import argparse

from spanloom_beam.errors import UsageError
from spanloom_beam.terminal import plain

NAME = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 written; 2 wrong call, no finished run, a damaged one, or nowhere to write."
    parser.add_argument("folder", metavar="DIR", help="a finished run")
    parser.add_argument("--out", metavar="FILE", help=f"where to write the page (default: DIR/{NAME})")
    parser.add_argument("--compare", metavar="DIR", help="an earlier run, to show what changed")


def run(arguments: argparse.Namespace) -> int:
    from spanloom_beam import storage
    from spanloom_beam.inspect.reporting.digest import digest_run
    from spanloom_beam.inspect.reporting.page import render
    from spanloom_beam.storage import manifest

    path = arguments.out or storage.join(arguments.folder, NAME)
    storage.check_supported(path)
    digests = [digest_run(folder) for folder in (arguments.folder, arguments.compare) if folder is not None]
    target = storage.resolved(path)
    for digest in digests:
        own = (manifest.NAME, *manifest.listed_files(digest.manifest))
        if target in (storage.join(storage.resolved(digest.folder), name) for name in own):
            raise UsageError(f"{path} is part of the run in {digest.folder}; choose another --out")
    page = render(*digests).encode()
    try:
        storage.FROM_ENVIRONMENT.write(target, page)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}; name another file with --out") from None
    print(plain(path))
    return 0
