"""`atif-files`: one document to a file, for tools that do not read JSONL."""

import re
import secrets
from hashlib import sha256

from spanloom_beam import storage
from spanloom_beam.shards import Shard

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")


def file_name(trace_id: str, document: bytes) -> bytes:
    """A name that is safe in any file system, URL or shell, and that other content never has.

    So a bundle that runs twice, or a run that replaces another, can only write a file over itself.
    """
    stem = _UNSAFE.sub("_", trace_id[:64]).strip("_-") or "trace"
    return f"{stem}-{sha256(document).hexdigest()[:16]}.json".encode()


def write_files(root: str, folder: str, block: bytes) -> list[Shard]:
    """Write each line of the block, a name and a document, as a file."""
    # An object appears whole or not at all. A local file needs a rename for that.
    draft = "" if storage.is_url(root) else f".{secrets.token_hex(6)}"
    written = []
    for line in block.splitlines(keepends=True):
        name, _, document = line.partition(b" ")
        written.append(Shard(f"{folder}/{name.decode()}", 1, len(document), sha256(document).hexdigest()))
        storage.write(storage.join(root, written[-1].path + draft), document)
    if draft:
        paths = [storage.join(root, file.path) for file in written]
        storage.move([path + draft for path in paths], paths)
    return written
