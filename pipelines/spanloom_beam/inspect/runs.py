"""Reading a finished run back."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import chain

import msgspec

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.outputs import EXCLUDED, FOLDERS, REJECTED, output
from spanloom.outputs.base import Reader
from spanloom.rows.models import Exclusion, Rejection, Row
from spanloom_beam import storage
from spanloom_beam.errors import UsageError
from spanloom_beam.storage import FROM_ENVIRONMENT, Storage, compression, manifest
from spanloom_beam.wording import counted

read_rejection = msgspec.json.Decoder(Rejection).decode


def readers(names: Iterable[str]) -> dict[str, Reader]:
    """The readers of those of the formats whose lines hold their rows' fields."""
    return {name: reader for name in names if (reader := output(name).reader)}


def open_run(folder: str, store: Storage = FROM_ENVIRONMENT) -> Json:
    """The manifest. Raises `UsageError` if the folder holds no finished run."""
    storage.check_supported(folder)
    try:
        found = manifest.read_manifest(folder, store)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if found is None:
        raise UsageError(f"{folder} holds no finished run: it has no {manifest.NAME}")
    return found


def run_around(path: str) -> tuple[str | None, str | None]:
    """For `out`, `out/chat` or a split or shard in it: the run's folder, and the format's if named. Else None."""
    storage.check_supported(path)
    above = os.path.dirname(path := path.rstrip("/") or path)
    for folder, part in ((path, None), *map(os.path.split, (path, above, os.path.dirname(above)))):
        with suppress(ValueError):  # A dump may have a manifest.json of its own.
            if (part is None or part in FOLDERS) and manifest.read_manifest(folder or ".", FROM_ENVIRONMENT):
                return folder or ".", part
    return None, None


def read_lines[T](
    folder: str, name: str, parse: Callable[[bytes], T], *, prefix: str = "", store: Storage = FROM_ENVIRONMENT
) -> Iterator[T]:
    """Each line, parsed, of the shards that the manifest lists under `name`, such as `chat` or `rejected`.

    Args:
        prefix: Read only the files whose names start with it.

    Raises:
        UsageError: A shard is missing, or was changed since the run wrote it.
    """
    found = open_run(folder, store)
    sizes = {entry["path"]: entry["bytes"] for entry in found["files"] if entry["path"].startswith(f"{name}/{prefix}")}
    for listed, size in sizes.items():
        path = storage.join(folder, listed)
        try:
            if (file := store.find(path)) is None:
                raise UsageError(f"{path} is missing, though {manifest.NAME} lists it")
            if file.size != size:
                raise UsageError(f"{path} has {counted(file.size, 'byte')}, and the run wrote {size:,}")
            with store.open_file(path) as stream:
                yield from map(parse, BufferedReader(compression.inflating(stream) or stream, 1 << 18))  # type: ignore[type-var]
        except (OSError, EOFError, *compression.DAMAGE, *jsonio.DECODE_ERRORS) as error:
            raise UsageError(f"cannot read {path}: {error}") from None


def read_rows(folder: str, name: str) -> Iterator[Row]:
    """The rows of a format that has a reader."""
    return chain.from_iterable(read_lines(folder, name, readers([name])[name].rows))


def read_rejections(folder: str, store: Storage = FROM_ENVIRONMENT) -> Iterator[Rejection]:
    return read_lines(folder, REJECTED, read_rejection, store=store)


def read_exclusions(folder: str) -> Iterator[Exclusion]:
    return read_lines(folder, EXCLUDED, msgspec.json.Decoder(Exclusion).decode)


def rejected_trace_ids(folder: str, store: Storage) -> list[str]:
    trace_ids = {rejection.trace_id for rejection in read_rejections(folder, store) if rejection.trace_id is not None}
    if not trace_ids:
        raise UsageError(f"the run in {folder} rejected no trace")
    return sorted(trace_ids)
