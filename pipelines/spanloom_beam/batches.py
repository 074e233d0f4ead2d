"""What the stages hand to the writer: blocks of finished lines, and the tallies that account for them."""

from __future__ import annotations

import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom_beam.config import Config
from spanloom_beam.shuffle import Payload
from spanloom_beam.storage import Place
from spanloom_beam.storage.compression import compress
from spanloom_beam.storage.manifest import INDEXES, REJECTED

COUNTS = (
    *("files_read", "files_skipped", "files_damaged", "spans_read", "spans_duplicate", "records_rejected"),
    *("traces", "traces_converted", "traces_rejected", "traces_filtered"),
)
"""Every name under the manifest's `counts`."""
FILE_REASONS = (Reason.FILE_UNREADABLE, Reason.FILE_CUT, Reason.FILE_CHANGED, Reason.INFLATES_TOO_MUCH)
_EXCERPT = 1 << 16
_WORD = string.ascii_letters + string.digits + "_-+/=.@%~"


class Tally(dict[tuple[str, ...], int]):
    """Exact totals, computed as data. Each key is a path in the manifest, such as `("losses", "chat", code)`."""

    def __missing__(self, key: tuple[str, ...]) -> int:
        return 0

    def extend(self, other: Tally) -> None:
        for key, amount in other.items():
            self[key] += amount

    def count(self, name: str, amount: int = 1) -> None:
        self["counts", name] += amount

    def nested(self) -> Json:
        tree: Json = {"counts": dict.fromkeys(COUNTS, 0), "excluded": {}}
        for (*path, last), total in sorted(self.items()):
            node = tree
            for name in path:
                node = node.setdefault(name, {})
            node[last] = total
        return tree


class Block(NamedTuple):
    """Whole lines for one output folder. Those that go to JSONL shards are compressed as the shards are."""

    folder: str
    """For Parquet, `parquet/<table>`."""
    data: Payload
    rows: int
    index_data: bytes | None = None
    """As many lines for the folder's index, if it has one. They travel together so that they stay in step."""


def is_jsonl(folder: str) -> bool:
    return folder != "atif-files" and not folder.startswith("parquet/")


@dataclass(slots=True)
class Batch:
    blocks: list[Block]
    tally: Tally
    progress: int = 0
    """How many bytes of input it completes."""


@dataclass(slots=True)
class Ledger:
    """Collects the lines and the counts of one piece of work."""

    config: Config
    tally: Tally = field(default_factory=Tally)
    lines: dict[str, list[bytes]] = field(default_factory=dict)

    def add_row(self, folder: str, line: bytes, losses: Losses) -> None:
        self.lines.setdefault(folder, []).append(line)
        self.count_row(folder, losses)

    def add_line(self, folder: str, line: bytes) -> None:
        """A line that is not itself one of the manifest's `rows`."""
        self.lines.setdefault(folder, []).append(line)

    def count_row(self, folder: str, losses: Losses) -> None:
        self.tally["rows", folder] += 1
        if losses:
            for loss, count in losses.items():
                self.tally["losses", folder, loss.value] += count
            self.tally["rows_with_content_loss", folder] += losses.has_content_loss()

    def reject_record(self, fault: Rejected, place: Place, data: bytes = b"", trace_id: str | None = None) -> None:
        """Reject a record, or a file."""
        self.tally.count("records_rejected")
        self.tally.count("files_damaged", fault.reason in FILE_REASONS)
        excerpt = data[:_EXCERPT].decode(errors="replace").rstrip("\r\n") or None
        if excerpt and self.config.redact and (len(data) >= _EXCERPT or fault.reason is Reason.FILE_CUT):
            excerpt = excerpt.rstrip(_WORD)  # No pattern would know the first half of a secret.
        self._reject("read", fault, trace_id, place._asdict() | {"record": excerpt})

    def reject_trace(self, fault: Rejected, trace_id: str, places: list[Place]) -> None:
        self.tally.count("traces_rejected")
        sources = sorted({place.source for place in places})
        self._reject("convert", fault, trace_id, min(places, key=_position)._asdict() | {"sources": sources[:100]})

    def _reject(self, stage: str, fault: Rejected, trace_id: str | None, where: dict[str, Any]) -> None:
        self.tally["rejected", fault.reason.value] += 1
        row = {"stage": stage, "reason": fault.reason.value, "detail": fault.detail, "trace_id": trace_id}
        row = row | dict.fromkeys((*Place._fields, "sources", "record")) | where
        row = jsonio.repair(row, Losses())
        self.add_line(REJECTED, jsonio.dumps(self._redacted(row) if self.config.redact else row))

    def _redacted(self, rejection: Json) -> Json:
        redactor, losses = self.config.redactor(), Losses()
        changed = {name: redactor.value(rejection[name], losses) for name in ("detail", "source", "sources", "record")}
        changed["trace_id"] = rejection["trace_id"] and redactor.identifier(rejection["trace_id"], losses)
        if losses:
            self.tally["losses", REJECTED, Loss.REDACTED.value] += losses[Loss.REDACTED]
        return rejection | changed

    def begin(self) -> Ledger:
        """A ledger for one trace, to `absorb` once all of its lines have been made."""
        return Ledger(self.config)

    def absorb(self, other: Ledger) -> None:
        self.tally.extend(other.tally)
        for folder, lines in other.lines.items():
            self.lines.setdefault(folder, []).extend(lines)

    def close(self) -> Batch:
        """Everything so far, in blocks small enough to fill shards evenly. The ledger starts again empty."""
        most = self.config.shard_mb * 1e6 / 8
        indexes = {folder: self.lines.pop(index) for folder, index in INDEXES.items() if index in self.lines}

        def joined(folder: str, lines: list[bytes]) -> bytes:
            return compress(b"\n".join([*lines, b""]), self.config.compress if is_jsonl(folder) else None)

        blocks = [
            Block(
                folder,
                joined(folder, lines[run]),
                run.stop - run.start,
                joined(INDEXES[folder], indexes[folder][run]) if folder in indexes else None,
            )
            for folder, lines in self.lines.items()
            for run in _runs(lines, most)
        ]
        batch = Batch(blocks, self.tally)
        self.tally, self.lines = Tally(), {}
        return batch


def _position(place: Place) -> tuple[str, int]:
    return place.source, place.offset or 0


def _runs(lines: list[bytes], most: float) -> Iterator[slice]:
    start = size = 0
    for at, line in enumerate(lines):
        if size and size + len(line) > most:
            yield slice(start, at)
            start, size = at, 0
        size += len(line) + 1
    yield slice(start, len(lines))
