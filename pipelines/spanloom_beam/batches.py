"""What the stages hand to the writer: finished lines, and the counts that go with them."""

import string
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from spanloom import jsonio
from spanloom.convert import ConvertedTrace
from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.outputs import FORMATS, REJECTED, index_of, stored_as
from spanloom.outputs.base import Written, file_name
from spanloom.rows.models import FILE_REASONS, Rejection
from spanloom_beam.config import Config
from spanloom_beam.shuffle import Payload, Shuffle, fetch
from spanloom_beam.storage import Place
from spanloom_beam.storage.compression import compress

COUNTS = (
    *("files_read", "files_skipped", "files_damaged", "spans_read", "spans_duplicate", "records_rejected"),
    *("traces", "traces_converted", "traces_rejected", "traces_filtered", "traces_outside_window", "traces_late"),
    *("scores_read", "scores_rejected", "scores_unmatched"),
    *("log_records_read", "log_records_skipped", "metrics_skipped", "bytes_read", "bytes_rejected"),
    *("model_traces", "model_traces_rejected"),
)
"""Every name under the manifest's `counts`."""
_EXCERPT = 1 << 16
_MOST_PATHS = 100
_VERDICTS = {True: "fired", False: "clear", None: "inconclusive"}
_WORD = string.ascii_letters + string.digits + "_-+/=.@%~"


class Counts(dict[tuple[str, ...], int]):
    """The manifest's numbers, each under its path there, such as `("losses", "chat", code)`.

    They travel with the rows, not as Beam counters, so work that a runner repeats is counted once.
    """

    def __missing__(self, key: tuple[str, ...]) -> int:
        return 0

    def extend(self, other: Counts) -> None:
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
        tree["counts"]["files_damaged"] = len(tree.get("damaged_files", ()))  # Many tasks may meet one file.
        for name in ("damaged_files", "skipped_files"):
            tree[name] = list(tree.get(name, ()))[:_MOST_PATHS]
        return tree


class Chunk(NamedTuple):
    """Whole lines for one output folder. Those that go to JSONL shards are compressed as the shards are."""

    folder: str
    """For a split, `<format>/<split>`. For Parquet, `parquet/<table>`."""
    data: Payload
    rows: int
    index_data: Payload | None = None
    """As many lines for the folder's index, if it has one. They travel together so that they stay in step."""


@dataclass(slots=True)
class Batch:
    chunks: list[Chunk]
    counts: Counts
    progress: int = 0
    """How many bytes of input it completes."""

    def stashed(self, shuffle: Shuffle) -> Batch:
        """Itself, with its lines moved to disk if the runner is the direct one."""
        pieces = [fetch(data) for chunk in self.chunks for data in (chunk.data, chunk.index_data) if data]
        stashed = iter(shuffle.stash(pieces))
        self.chunks = [
            chunk._replace(data=next(stashed), index_data=chunk.index_data and next(stashed)) for chunk in self.chunks
        ]
        return self


@dataclass(slots=True)
class BatchBuilder:
    """Collects the lines and the counts of one piece of work."""

    config: Config
    counts: Counts = field(default_factory=Counts)
    lines: dict[str, list[bytes]] = field(default_factory=dict)

    def add_trace(self, trace: ConvertedTrace) -> None:
        counts, main = self.counts, trace.conversations[0].row
        counts.count("traces_converted")
        for name, written in trace.written.items():
            # The writer is sent a file's name, a space, and its content. Media comes that way already.
            if stored_as(name) == "files":
                named = [b"%s %s" % (file_name(main.trace_id, line).encode(), line) for line in written.lines]
                written = replace(written, lines=named)
            self.add_written(name, written, trace.splits.get(name, ""))
            if FORMATS[name].is_training_set and trace.verdict:
                counts["training", name, "conversations"] += len(trace.verdict.kept)
        for tag, verdict in (main.tags or {}).items():
            for each, word in _VERDICTS.items():
                counts["tags", tag, word] += verdict is each

    def add_written(self, name: str, written: Written, split: str) -> None:
        for folder, lines in written.by_folder(name, split).items():
            self.lines.setdefault(folder, []).extend(lines)
            if split and folder == f"{name}/{split}":
                for each in {split, *self.config.split}:  # A split that gets no row shows as 0.
                    self.counts["splits", name, each] += len(lines) * (each == split)
        for losses in written.losses:
            self._count_row(name, losses)
        for exclusion in written.exclusions:
            self.counts["excluded", name, exclusion.reason.value] += 1
        for total, amount in written.totals.items():
            self.counts["training", name, total] += amount

    def count_selection(self, trace: ConvertedTrace) -> None:
        """Count why a trace was left out, and which of the names that the options ask for it has."""
        if elsewhere := trace.elsewhere:
            self.counts.count("traces_late" if elsewhere.is_late else "traces_outside_window")
            if elsewhere.is_late:
                self.counts["late", str(elsewhere.day or "unknown")] += 1
        elif verdict := trace.verdict:
            if verdict.failed:
                self.counts["filtered", verdict.failed] += 1
            for name in verdict.found:
                self.counts["names", name] += 1

    def _count_row(self, name: str, losses: Losses) -> None:
        self.counts["rows", name] += 1
        if losses:
            for loss, count in losses.items():
                self.counts["losses", name, loss.value] += count
            self.counts["rows_with_content_loss", name] += losses.has_content_loss()

    def skip_file(self, path: str) -> None:
        self.counts.count("files_skipped")
        self.counts["skipped_files", self._shown(path)] = 1

    def note_damage(self, path: str) -> None:
        key = "damaged_files", self._shown(path)
        self.counts.count("files_damaged", key not in self.counts)
        self.counts[key] = 1

    def _shown(self, path: str) -> str:
        """A path as the manifest may hold it. A file's name need not be UTF-8."""
        path = jsonio.repair(path, Losses())
        return str(self.config.redactor().value(path, Losses())) if self.config.redact else path

    def judge_trace(self, trace: ConvertedTrace) -> None:
        """Count a trace for the gate on rejected traces, if it shows any sign of a model call."""
        is_lost = trace.rejection is not None and trace.rejection.reason is not Reason.NO_MODEL_CALL
        self.counts.count("model_traces", is_lost or trace.verdict is not None)
        self.counts.count("model_traces_rejected", is_lost)

    def reject_record(
        self, fault: Rejected, place: Place, data: bytes = b"", trace_id: str | None = None, *, size: int = 0
    ) -> None:
        """Reject a record of `size` bytes, or a file."""
        self.counts.count("records_rejected")
        self.counts.count("bytes_rejected", size)
        if fault.reason in FILE_REASONS:
            self.note_damage(place.source)
        excerpt = data[:_EXCERPT].decode(errors="replace").rstrip("\r\n") or None
        if excerpt and self.config.redact and (len(data) >= _EXCERPT or fault.reason is Reason.FILE_CUT):
            excerpt = excerpt.rstrip(_WORD)  # No pattern would know the first half of a secret.
        self._reject(Rejection("read", fault.reason, fault.detail, trace_id, *place, sources=None, record=excerpt))

    def reject_trace(self, fault: Rejected, trace_id: str, places: list[Place]) -> None:
        self.counts.count("traces_rejected")
        sources = sorted({place.source for place in places})
        first = min(places, key=lambda place: (place.source, place.offset or 0))
        self._reject(Rejection("convert", fault.reason, fault.detail, trace_id, *first, sources[:100], record=None))

    def reject_rows(self, fault: Rejected, trace_id: str) -> None:
        """For a fault in joining. The traces are already counted, and their files are no longer known."""
        self._reject(Rejection("convert", fault.reason, fault.detail, trace_id, "", None, None, None, None, None))

    def _reject(self, rejection: Rejection) -> None:
        self.counts["rejected", rejection.reason.value] += 1
        # A file's name need not be UTF-8.
        rejection = msgspec.convert(jsonio.repair(msgspec.to_builtins(rejection), Losses()), Rejection)
        if self.config.redact:
            from spanloom.redaction import redact_rejection  # Only a run that redacts pays for importing RE2.

            redact_rejection(rejection, self.config.redactor(), losses := Losses())
            if losses:
                self.counts["losses", REJECTED, Loss.REDACTED.value] += losses[Loss.REDACTED]
        self.lines.setdefault(REJECTED, []).append(msgspec.json.encode(rejection))

    def close(self) -> Batch:
        """Everything so far, in chunks small enough to fill shards evenly. The builder starts again empty."""
        most = self.config.shard_mb * 1e6 / 8
        indexes = {folder: self.lines.pop(index) for folder in list(self.lines) if (index := index_of(folder))}

        def joined(folder: str, lines: list[bytes]) -> bytes:
            return compress(b"\n".join([*lines, b""]), self.config.compress if stored_as(folder) == "jsonl" else None)

        chunks: list[Chunk] = []
        for folder in list(self.lines):
            lines = self.lines.pop(folder)  # One folder at a time, so that a huge trace's output is not held twice.
            for part in _slices(lines, most):
                index_data = joined(folder, indexes[folder][part]) if folder in indexes else None
                chunks.append(Chunk(folder, joined(folder, lines[part]), part.stop - part.start, index_data))
        batch = Batch(chunks, self.counts)
        self.counts = Counts()
        return batch


def _slices(lines: list[bytes], most: float) -> Iterator[slice]:
    """Consecutive slices of at most `most` bytes, unless one line is longer."""
    start = size = 0
    for at, line in enumerate(lines):
        if size and size + len(line) > most:
            yield slice(start, at)
            start, size = at, 0
        size += len(line) + 1
    yield slice(start, len(lines))
