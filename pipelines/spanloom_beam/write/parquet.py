"""Parquet shards. Workers hand over JSON lines as for any format, so only the writer needs Arrow."""

from collections.abc import Mapping
from io import BytesIO

import pyarrow
import pyarrow.json
import pyarrow.parquet

from spanloom.outputs.base import Column
from spanloom_beam.config import Compression
from spanloom_beam.storage import Storage
from spanloom_beam.write.shards import OpenShard, Shard

_ROW_GROUP_BYTES = 16 << 20
_TYPES: dict[Column, pyarrow.DataType] = {
    "string": pyarrow.string(),
    "integer": pyarrow.int64(),
    "number": pyarrow.float64(),
    "boolean": pyarrow.bool_(),
    "time": pyarrow.timestamp("us", "UTC"),
}


def arrow_schema(columns: Mapping[str, Column]) -> pyarrow.Schema:
    return pyarrow.schema({name: _TYPES[kind] for name, kind in columns.items()})


class ParquetShard(OpenShard):
    """Holds at most one row group in memory."""

    def __init__(
        self,
        store: Storage,
        root: str,
        path: str,
        columns: Mapping[str, Column],
        compression: Compression | None,
        most: float,
    ) -> None:
        super().__init__(store, root, path)
        self._schema, self._encoded = arrow_schema(columns), _Buffer()
        self._writer = pyarrow.parquet.ParquetWriter(self._encoded, self._schema, compression=compression or "snappy")
        self._held: list[pyarrow.Table] = []
        self._held_bytes, self._group_bytes = 0, min(_ROW_GROUP_BYTES, most / 4)

    def write(self, data: bytes, rows: int) -> None:
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data))
        parsing = pyarrow.json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="error")
        self._held.append(pyarrow.json.read_json(pyarrow.BufferReader(data), reading, parsing))
        self.rows, self._held_bytes = self.rows + rows, self._held_bytes + len(data)
        if self._held_bytes >= self._group_bytes:
            self._write_group()

    def _write_group(self) -> None:
        if self._held:
            self._writer.write_table(pyarrow.concat_tables(self._held))
        self._held, self._held_bytes = [], 0
        super().write(self._encoded.take(), 0)

    def close(self) -> Shard:
        self._write_group()
        self._writer.close()
        super().write(self._encoded.take(), 0)
        return super().close()


class _Buffer(BytesIO):
    def take(self) -> bytes:
        """What was written since the last call. Arrow keeps its own count of the position."""
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data
