"""Reading a finished run back."""

from collections.abc import Iterator

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom_beam import compression, manifest, storage
from spanloom_beam.failures import UsageError


def open_run(folder: str) -> Json:
    """The manifest. Raises `UsageError` if the folder holds no finished run."""
    storage.check_supported(folder)
    try:
        found = manifest.read_manifest(folder)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if found is None:
        raise UsageError(f"{folder} holds no finished run: it has no {manifest.NAME}")
    return found


def read_lines(folder: str, name: str) -> Iterator[bytes]:
    """The lines of the shards that the manifest lists under `name`, such as `chat` or `rejected`."""
    for path in manifest.listed_files(open_run(folder), name):
        with storage.open_file(storage.join(folder, path)) as stream:
            yield from compression.inflating(stream) or stream


def rejected_trace_ids(folder: str) -> list[str]:
    trace_ids = {jsonio.decode(line)["trace_id"] for line in read_lines(folder, manifest.REJECTED)} - {None}
    if not trace_ids:
        raise UsageError(f"the run in {folder} rejected no trace")
    return sorted(trace_ids)
