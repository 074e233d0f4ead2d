"""`atif-files`: one document to a file, for tools that do not read JSONL."""

import re
import secrets
from hashlib import sha256

from spanloom_beam import storage
from spanloom_beam.storage import Storage, cloud
from spanloom_beam.write.shards import Shard

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")


def file_name(trace_id: str, document: bytes) -> bytes:
    """A name that is safe in any file system, URL or shell, and that other content never has.

    So a bundle that runs twice, or a run that replaces another, can only write a file over itself.
    """
    stem = _UNSAFE.sub("_", trace_id[:64]).strip("_-") or "trace"
    return f"{stem}-{sha256(document).hexdigest()[:16]}.json".encode()


def write_files(store: Storage, root: str, folder: str, block: bytes) -> list[Shard]:
    """Write each line of the block, a name and a document, as a file."""
    # An object appears whole or not at all. A local file needs a rename for that.
    draft = "" if storage.is_url(root) else f".{secrets.token_hex(6)}"
    lines = (line.partition(b" ") for line in block.splitlines(keepends=True))
    documents = {f"{folder}/{name.decode()}": document for name, _, document in lines}
    paths = [storage.join(root, path) for path in documents]
    drafts = {path + draft: data for path, data in zip(paths, documents.values(), strict=True)}
    cloud.for_each(lambda path: store.write(path, drafts[path]), list(drafts))  # Each waits for a disk or a network.
    if draft:
        store.move(list(drafts), paths)
    return [Shard(path, 1, len(data), sha256(data).hexdigest()) for path, data in documents.items()]
