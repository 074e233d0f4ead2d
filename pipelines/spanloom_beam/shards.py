"""The last stage: blocks of lines into shards of a useful size."""

import secrets
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from spanloom_beam import storage
from spanloom_beam.batches import Block
from spanloom_beam.compression import SUFFIXES
from spanloom_beam.config import Config
from spanloom_beam.spool import fetch


class Shard(NamedTuple):
    """An entry in the manifest's `files`."""

    path: str
    rows: int
    bytes: int
    sha256: str


class _OpenShard:
    def __init__(self, folder: str, path: str) -> None:
        self.path, self.location = path, storage.join(folder, path)
        self.stream, self.digest = storage.create(self.location), sha256()
        self.rows = self.size = 0

    def write(self, data: bytes, rows: int) -> None:
        self.stream.write(data)
        self.digest.update(data)
        self.rows, self.size = self.rows + rows, self.size + len(data)

    def close(self) -> Shard:
        storage.finish(self.stream, self.location)
        return Shard(self.path, self.rows, self.size, self.digest.hexdigest())


class ShardWriter:
    """Writes under names that no other writer uses, so a bundle that runs twice cannot damage its first attempt."""

    def __init__(self, folder: str, config: Config) -> None:
        self._folder, self._most = folder, config.shard_mb * 1e6
        self._suffix = f"{secrets.token_hex(6)}.jsonl{SUFFIXES[config.compress]}"
        self._open: dict[str, _OpenShard] = {}
        self._started: dict[str, int] = {}

    def write(self, block: Block) -> Iterator[Shard]:
        """Yields a shard when this block does not fit in it."""
        data, name = fetch(block.data), block.folder
        if name in self._open and self._open[name].size + len(data) > self._most:
            yield self._open.pop(name).close()
        if name not in self._open:
            number = self._started[name] = self._started.get(name, -1) + 1
            self._open[name] = _OpenShard(self._folder, f"{name}/part-{number:05}-{self._suffix}")
        self._open[name].write(data, block.rows)

    def close(self) -> list[Shard]:
        return [self._open.pop(name).close() for name in list(self._open)]
