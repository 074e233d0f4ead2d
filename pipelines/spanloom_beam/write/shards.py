"""Writing finished lines into shards of about `shard_mb` each."""

import secrets
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from spanloom.outputs import index_of, output, stored_as
from spanloom_beam import storage
from spanloom_beam.batches import Chunk
from spanloom_beam.config import Config
from spanloom_beam.shuffle import fetch
from spanloom_beam.storage import Storage
from spanloom_beam.storage.compression import SUFFIXES


class Shard(NamedTuple):
    """An entry in the manifest's `files`."""

    path: str
    rows: int
    bytes: int
    sha256: str


class OpenShard:
    def __init__(self, store: Storage, folder: str, path: str) -> None:
        self.store, self.path, self.location = store, path, storage.join(folder, path)
        self.stream, self.digest = storage.create(self.location, folders=path.count("/")), sha256()
        self.rows = self.size = 0

    def write(self, data: bytes, rows: int) -> None:
        self.stream.write(data)
        self.digest.update(data)
        self.rows, self.size = self.rows + rows, self.size + len(data)

    def close(self) -> Shard:
        self.store.finish(self.stream, self.location)
        return Shard(self.path, self.rows, self.size, self.digest.hexdigest())


class ShardWriter:
    """Writes under names that no other writer uses, so a bundle that runs twice cannot damage its first attempt."""

    def __init__(self, folder: str, config: Config) -> None:
        self._folder, self._most, self._compression = folder, config.shard_mb * 1e6, config.compress
        self._store = Storage(config.beam_options)
        self._token = secrets.token_hex(6)
        self._open: dict[str, OpenShard] = {}
        self._started: dict[str, int] = {}

    def write(self, chunk: Chunk) -> Iterator[Shard]:
        """Yields the files that this chunk completes."""
        data, name = fetch(chunk.data), chunk.folder
        if stored_as(name) == "files":
            from spanloom_beam.write.loose_files import write_files

            yield from write_files(self._store, self._folder, name, data)
            return
        parts = {name: data}
        if chunk.index_data is not None and (index := index_of(name)):
            parts[index] = fetch(chunk.index_data)
        if name in self._open and self._open[name].size + len(data) > self._most:
            yield from [self._open.pop(each).close() for each in parts]
        for each, lines in parts.items():
            if each not in self._open:
                self._open[each] = self._start(each)
            self._open[each].write(lines, chunk.rows)

    def _start(self, name: str) -> OpenShard:
        number = self._started[name] = self._started.get(name, -1) + 1
        stem = f"{number:05}-{self._token}"
        if stored_as(name) == "jsonl":
            return OpenShard(self._store, self._folder, f"{name}/part-{stem}.jsonl{SUFFIXES[self._compression]}")
        from spanloom_beam.write.parquet import ParquetShard

        folder, _, table = name.partition("/")
        return ParquetShard(
            self._store,
            self._folder,
            f"{name}-{stem}.parquet",
            output(folder).tables[table],
            self._compression,
            self._most,
        )

    def close(self) -> list[Shard]:
        return [self._open.pop(name).close() for name in list(self._open)]
