"""Check ATIF files and print each fault with its field path."""

import argparse
import os
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, cast

from spanloom_beam.terminal import plain

_CODECS = {".gz": "gzip", ".zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"}
_ONE_PER_LINE = (".jsonl", ".ndjson")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a local ATIF file, a JSONL file of ATIF documents, or a folder to search for both",
    )
    parser.epilog = "Exit status: 0 if all documents are valid, 1 if some are not, 2 if there is nothing to check."


def run(arguments: argparse.Namespace) -> int:
    from spanloom.atif_reader.files import files_under

    files: list[Path] = []
    for path in arguments.paths:
        if not os.path.exists(path):
            return _refuse(f"{path}: no such file or folder")
        files += filter(_holds_atif, files_under(path)) if path.is_dir() else [path]

    counts: Counter[bool] = Counter()
    for path in dict.fromkeys(files):
        for source, faults in _check_file(path):
            counts[not faults] += 1
            for fault in faults:
                print(plain(f"{source}: {fault}"))
    if not counts:
        return _refuse(f"no ATIF document found in {', '.join(map(str, arguments.paths))}")
    print(f"{counts[True]} valid, {counts[False]} invalid")
    return 1 if counts[False] else 0


def _refuse(message: str) -> int:
    print(plain(f"spanloom validate: {message}"), file=sys.stderr)
    return 2


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix in _CODECS else path).suffix


def _open(path: Path) -> IO[bytes]:
    opener = import_module(_CODECS[path.suffix]).open if path.suffix in _CODECS else open
    return cast(IO[bytes], opener(path, "rb"))


def _read_errors() -> tuple[type[Exception], ...]:
    return OSError, EOFError, zlib.error, import_module(_CODECS[".zst"]).ZstdError


def _holds_atif(path: Path) -> bool:
    """Whether a file met in a folder is to be checked. Jobs and runs keep other JSON beside their trajectories."""
    from spanloom import probe_atif

    if _suffix(path) not in (".json", *_ONE_PER_LINE):
        return False
    if path.name == "trajectory.json":  # Harbor's name for it: damage that hides the version must not hide the file.
        return True
    try:
        with _open(path) as stream:
            return probe_atif(stream if _suffix(path) == ".json" else next(_lines(stream), (0, b""))[1]) is not None
    except _read_errors():
        return True  # So that it is reported.


def _lines(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The numbered lines that are not blank. One that is too long is given far enough to be refused, and is last."""
    from spanloom.atif_reader import MAX_SIZE

    for number, line in enumerate(iter(lambda: stream.readline(MAX_SIZE + 1), b""), 1):
        if not line.isspace():
            yield number, line
        if len(line) > MAX_SIZE:
            return


def _check_file(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each document's place and faults."""
    from spanloom import Rejected, check_atif
    from spanloom.atif_reader.files import read_bytes

    try:
        with _open(path) as stream:
            if _suffix(path) in _ONE_PER_LINE:
                for number, line in _lines(stream):
                    yield f"{path}:{number}", list(map(str, check_atif(line)))
            else:
                yield str(path), list(map(str, check_atif(read_bytes(stream))))
    except Rejected as error:
        yield str(path), [error.detail]
    except _read_errors() as error:
        yield str(path), [f"cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}"]
