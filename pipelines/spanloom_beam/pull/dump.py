"""The folder that a pull writes to, and its index of the spans that are saved there.

    DIR/2026-12-01.1/part-0001.jsonl.zst    the first pull of that day
    DIR/2026-12-01.2/part-0001.jsonl.zst    what a later pull found new
    DIR/.2026-12-01.3/                      a pull that has not finished; `convert` passes over hidden names
    DIR/.pull.sqlite                        the index

A pull appends whole traces to hidden files, and records each file's size and spans in the index about once a second.
After a kill, the next pull cuts the files back to the recorded sizes. One rename publishes them, and from then on they
never change.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from pathlib import Path

from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.pull.listing import ListedTrace
from spanloom_beam.storage.compression import compress

INDEX = ".pull.sqlite"
_PART_BYTES = 2 << 20
"""Compressed, so about 20 MB of JSON. `convert` gives each file to one worker, and needs several to use every core."""
_BUFFER_BYTES = 4 << 20
_CHECKPOINT_SECONDS = 1.0
_TABLES = """
    CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path TEXT UNIQUE, size INTEGER);
    CREATE TABLE IF NOT EXISTS spans (
        trace_id TEXT, digest BLOB, file INTEGER, PRIMARY KEY (trace_id, digest)
    ) WITHOUT ROWID;
    PRAGMA temp_store = FILE;
    CREATE TEMP TABLE listed (trace_id TEXT PRIMARY KEY, started REAL, ended REAL, is_saved INTEGER) WITHOUT ROWID;
"""


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None


class Dump:
    """One day's pull into a folder. The day's list of traces is kept on disk too, so that memory stays flat."""

    def __init__(self, folder: Path, day: date, index: sqlite3.Connection) -> None:
        self._folder, self._index = folder, index
        numbers = [int(path.suffix[1:]) for path in folder.glob(f"{day}.*") if path.suffix[1:].isdecimal()]
        unfinished = [path.name[1:] for path in folder.glob(f".{day}.*") if path.is_dir()]
        self._name = unfinished[0] if unfinished else f"{day}.{max(numbers, default=0) + 1}"
        self._hidden = folder / f".{self._name}"
        self._lines: list[bytes] = []
        self._spans: list[tuple[str, bytes]] = []
        self._buffered = 0
        self._last_checkpoint = time.monotonic()
        index.executescript(_TABLES)
        self._recover()
        self._part = max((int(path.name[5:].partition(".")[0]) for path in self._hidden.glob("part-*")), default=1)

    def _recover(self) -> None:
        """Make the files and the index agree. The spans of a file that was deleted or cut will be fetched again."""
        kept = set()
        with self._index:
            for file, path, size in self._index.execute("SELECT id, path, size FROM files").fetchall():
                hidden = self._folder / f".{path}"
                if (_size(hidden) or 0) >= size:
                    os.truncate(hidden, size)
                    kept.add(hidden)
                elif _size(self._folder / path) != size:
                    self._index.execute("DELETE FROM spans WHERE file = ?", (file,))
                    self._index.execute("DELETE FROM files WHERE id = ?", (file,))
        for unrecorded in set(self._hidden.glob("part-*")) - kept:
            unrecorded.unlink()

    def note_listed(self, traces: Iterable[ListedTrace]) -> None:
        rows = [
            (trace_id, started and started.timestamp(), ended and ended.timestamp())
            for trace_id, started, ended in traces
        ]
        is_saved = "EXISTS (SELECT 1 FROM spans WHERE trace_id = :id)"
        with self._index:
            self._index.executemany(
                f"INSERT OR REPLACE INTO listed VALUES (:id, :started, :ended, {is_saved})",
                (dict(zip(("id", "started", "ended"), row, strict=True)) for row in rows),
            )

    def count_listed(self, *, saved: bool) -> int:
        """How many of the listed traces an earlier pull has saved, or has not."""
        return int(self._index.execute("SELECT count(*) FROM listed WHERE is_saved = ?", (saved,)).fetchone()[0])

    def listed(self, *, saved: bool) -> Iterator[tuple[str, float | None]]:
        """Their ids and end times. The oldest come first, because they are the next to expire."""
        return self._index.execute("SELECT trace_id, ended FROM listed WHERE is_saved = ? ORDER BY started", (saved,))

    def saved_digests(self, trace_id: str) -> set[bytes]:
        return {digest for (digest,) in self._index.execute("SELECT digest FROM spans WHERE trace_id = ?", (trace_id,))}

    def add(self, trace_id: str, lines: dict[bytes, bytes]) -> None:
        """Take all that a trace was lacking: each span's line, by the digest of its summary."""
        self._spans += [(trace_id, digest) for digest in lines]
        self._lines += lines.values()
        self._buffered += sum(map(len, lines.values()))
        if self._buffered >= _BUFFER_BYTES or time.monotonic() - self._last_checkpoint >= _CHECKPOINT_SECONDS:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Put what was added beyond the reach of a kill or a power cut."""
        lines, spans = self._lines, self._spans
        self._lines, self._spans, self._buffered, self._last_checkpoint = [], [], 0, time.monotonic()
        if not lines:
            return
        self._hidden.mkdir(exist_ok=True)
        name = f"part-{self._part:04}.jsonl.zst"
        self._part += 1  # If the write fails, nothing may be appended after its remains.
        with (self._hidden / name).open("ab") as file:
            file.write(compress(b"".join(lines), "zstd"))
            file.flush()
            os.fsync(file.fileno())
            size = file.tell()
        with self._index:
            path = f"{self._name}/{name}"
            self._index.execute("INSERT OR IGNORE INTO files (path) VALUES (?)", (path,))
            self._index.execute("UPDATE files SET size = ? WHERE path = ?", (size, path))
            (file_id,) = self._index.execute("SELECT id FROM files WHERE path = ?", (path,)).fetchone()
            self._index.executemany("INSERT OR REPLACE INTO spans VALUES (?, ?, ?)", [(*s, file_id) for s in spans])
        if size < _PART_BYTES:
            self._part -= 1

    def publish(self) -> bool:
        """Show `convert` what was added, by this pull and by unfinished ones before it. False if that is nothing."""
        self.checkpoint()
        if not any(self._hidden.glob("part-*")):
            return False
        _sync_folder(self._hidden)
        self._hidden.rename(self._folder / self._name)
        _sync_folder(self._folder)
        return True


@contextmanager
def open_dump(folder: Path, day: date) -> Iterator[Dump]:
    """Raises `UsageError` if another pull is writing to the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        lock = stack.enter_context((folder / ".pull.lock").open("ab"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another pull is writing to {folder}") from None
        try:
            dump = Dump(folder, day, stack.enter_context(closing(sqlite3.connect(folder / INDEX))))
            try:
                yield dump
            finally:
                dump.checkpoint()
        except sqlite3.Error as error:
            raise RunFailed(f"cannot use the index {folder / INDEX}: {error}") from None
