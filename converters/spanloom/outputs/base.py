"""What a format's module defines, and what its writer is given."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec

from spanloom.formats.atif import AtifTrajectory
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.outputs import EXCLUDED
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Exclusion, Row
from spanloom.rows.options import RowOptions

Column = Literal["string", "integer", "number", "boolean", "time"]

TURNS_TAUGHT, TURNS_AS_CONTEXT, TOKENS = "turns_taught", "turns_as_context", "tokens"
"""What a training set adds up in the manifest. A turn is one assistant message."""

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")
_decode_row = msgspec.json.Decoder(Row).decode


class Trace(NamedTuple):
    """A trace that is ready to be written: tagged, filtered and redacted."""

    conversations: list[Conversation]
    """All of them, the main one first. A format with one row per trace writes these."""
    kept: list[Conversation]
    """Those that pass the filters. A format with one row per conversation writes these."""
    options: RowOptions


@dataclass(slots=True)
class Written:
    """What one format makes of one trace."""

    lines: list[bytes] = field(default_factory=list)
    losses: list[Losses] = field(default_factory=list)
    """One for each row that the manifest counts."""
    other_lines: dict[str, list[bytes]] = field(default_factory=dict)
    """By folder, such as the format's index, or by table, such as `parquet/steps`."""
    exclusions: list[Exclusion] = field(default_factory=list)
    totals: dict[str, int] = field(default_factory=dict)
    """For a training set: `TURNS_TAUGHT` and the like."""

    @property
    def size(self) -> int:
        return sum(len(line) for lines in (self.lines, *self.other_lines.values()) for line in lines)

    def by_folder(self, name: str, split: str = "") -> dict[str, list[bytes]]:
        """The lines of the format `name`, and its exclusions. A folder with none is left out."""
        held = ((name, self.lines), *self.other_lines.items())
        folders = {f"{folder}/{split}" if split else folder: lines for folder, lines in held if lines}
        return folders | ({EXCLUDED: list(map(msgspec.json.encode, self.exclusions))} if self.exclusions else {})

    def take_lines(self, name: str) -> dict[str, list[bytes]]:
        """Remove and return the lines of the format `name`, by folder."""
        taken, self.lines, self.other_lines = {name: self.lines} | self.other_lines, [], {}
        return taken

    def extend(self, other: Written) -> None:
        self.lines += other.lines
        self.losses += other.losses
        self.exclusions += other.exclusions
        for folder, lines in other.other_lines.items():
            self.other_lines.setdefault(folder, []).extend(lines)
        self.add_totals(other.totals)

    def add_totals(self, totals: dict[str, int]) -> None:
        for name, amount in totals.items():
            self.totals[name] = self.totals.get(name, 0) + amount

    def add(self, line: bytes, losses: Losses) -> None:
        self.lines.append(line)
        self.losses.append(losses)


class Reader(NamedTuple):
    """How `show` and `report` read a format's line back."""

    rows: Callable[[bytes], list[Row]]
    """It skips the messages without decoding them."""
    trajectory: Callable[[Json], AtifTrajectory]
    rank: int
    """Of a run's formats, `show` displays the one with the lowest rank, which should be the fullest."""


@dataclass(frozen=True, slots=True)
class Output:
    write: Callable[[Trace], Written]
    """Raises `Rejected` if the whole trace must be refused."""
    schemas: Callable[[], dict[str, Json]] = dict
    """The JSON Schema of each kind of line, under the name that `spanloom schema` takes."""
    reader: Reader | None = None
    """None if its lines do not hold their rows' fields."""
    is_dataset: bool = False
    """Whether `dataset_args` can load it."""
    tables: Mapping[str, Mapping[str, Column]] = field(default_factory=dict)
    """For a format stored as Parquet: each table's columns."""


def read_row(line: bytes) -> list[Row]:
    """`Reader.rows` for a format whose line is a row with more members."""
    return [_decode_row(line)]


def file_stem(trace_id: str) -> str:
    return _UNSAFE.sub("_", trace_id[:64]).strip("_-") or "trace"


def file_name(trace_id: str, line: bytes) -> str:
    """The name of a line that gets a file of its own. It is safe in any file system, URL or shell.

    It ends in a hash of the content, so work that is done twice can only write a file over an identical one.
    """
    return f"{file_stem(trace_id)}-{sha256(line).hexdigest()[:16]}.json"
