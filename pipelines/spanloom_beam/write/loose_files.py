"""Write a format that keeps each line in a file of its own, such as `atif-files`."""

import secrets
from base64 import b64decode
from hashlib import sha256

from spanloom.outputs import MEDIA
from spanloom_beam import storage
from spanloom_beam.storage import Storage, cloud
from spanloom_beam.write.shards import Shard


def write_files(store: Storage, root: str, folder: str, chunk: bytes) -> list[Shard]:
    """Write each line of the chunk, a name and a document, as a file."""
    # An object appears whole or not at all. A local file needs a rename for that.
    draft = "" if storage.is_url(root) else f".{secrets.token_hex(6)}"
    lines = (line.partition(b" ") for line in chunk.splitlines(keepends=True))
    documents = {f"{folder}/{name.decode()}": b64decode(data) if folder == MEDIA else data for name, _, data in lines}
    paths = [storage.join(root, path) for path in documents]
    drafts = {path + draft: data for path, data in zip(paths, documents.values(), strict=True)}
    cloud.for_each(lambda path: store.write(path, drafts[path]), list(drafts))  # Each waits for a disk or a network.
    if draft:
        store.move(list(drafts), paths)
    return [Shard(path, 1, len(data), sha256(data).hexdigest()) for path, data in documents.items()]
