"""What a pull left, read back."""

import json

from spanloom_beam.storage import compression


def visible_files(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if not any(name.startswith(".") for name in path.relative_to(folder).parts)]


def spans_in(folder):
    """The trace id and span id of each line that `convert` would read, sorted."""
    lines = [
        line for path in visible_files(folder) for line in compression.zstd.decompress(path.read_bytes()).splitlines()
    ]
    return ids_of(record["span"]["summary"] if "span" in record else record for record in map(json.loads, lines))


def ids_of(spans):
    return sorted((span["trace_id"], span["span_id"]) for span in spans)


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}
