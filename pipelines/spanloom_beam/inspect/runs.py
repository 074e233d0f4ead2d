"""Reading a finished run back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import chain
from typing import TypeVar

import msgspec

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.jsonio import Json
from spanloom.rows.summary import ROW_FACTS
from spanloom_beam import storage
from spanloom_beam.batches import FILE_REASONS
from spanloom_beam.errors import UsageError
from spanloom_beam.storage import FROM_ENVIRONMENT, Storage, compression, manifest

T = TypeVar("T")


class Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | float | None = None
    completion_tokens: int | float | None = None
    cached_tokens: int | float | None = None
    reasoning_tokens: int | float | None = None
    cost_usd: float | None = None


class LossEntry(msgspec.Struct, gc=False):
    code: str
    count: int


class RowFacts(msgspec.Struct, gc=False):
    """What every format says of a row, apart from its conversation."""

    trace_id: str
    id: str
    kind: str
    status: str
    usage: Usage
    losses: list[LossEntry]
    parent_id: str | None = None
    session_id: str | None = None
    agent: str | None = None
    model: str | None = None
    started_at: str | None = None
    ended_at: str | None = None
    tags: dict[str, bool | None] | None = None


class Rejection(msgspec.Struct, gc=False):
    """A line of `rejected/`, without the record that it quotes."""

    stage: str
    reason: str
    detail: str
    source: str
    trace_id: str | None = None
    line: int | None = None
    offset: int | None = None

    @property
    def is_of_file(self) -> bool:
        return self.reason in FILE_REASONS

    @property
    def place(self) -> str:
        if self.line:
            return f"{self.source}:{self.line}"
        return f"{self.source}, byte {self.offset}" if self.offset else self.source


class Exclusion(msgspec.Struct, gc=False):
    """A line of `excluded/`: a row that a training set left out."""

    format: str
    reason: str
    detail: str
    trace_id: str
    id: str


class _Extra(msgspec.Struct, gc=False):
    row: RowFacts | None = msgspec.field(name=ROW_FACTS, default=None)


class _Document(msgspec.Struct, gc=False):
    extra: _Extra
    subagent_trajectories: list[_Document] = []

    def facts(self) -> list[RowFacts]:
        own = [self.extra.row] if self.extra.row else []
        return own + [row for child in self.subagent_trajectories for row in child.facts()]


_row = msgspec.json.Decoder(RowFacts).decode
_document = msgspec.json.Decoder(_Document).decode
_extra = msgspec.json.Decoder(_Extra).decode
read_rejection = msgspec.json.Decoder(Rejection).decode


class _Attribute(msgspec.Struct, gc=False):
    key: str
    value: msgspec.Raw


class _Export(msgspec.Struct, gc=False):
    """Any level of an OTLP export request."""

    resourceSpans: list[_Export] = []
    scopeSpans: list[_Export] = []
    spans: list[_Export] = []
    attributes: list[_Attribute] = []


_export = msgspec.json.Decoder(_Export).decode


def _otel_facts(line: bytes) -> list[RowFacts]:
    extras = (
        _extra(jsonio.decode(memoryview(attribute.value))["stringValue"])
        for resource in _export(line).resourceSpans
        for scope in resource.scopeSpans
        for span in scope.spans
        for attribute in span.attributes
        if attribute.key == slots.TRAJECTORY_EXTRA
    )
    return [extra.row for extra in extras if extra.row]


FACT_READERS: dict[str, Callable[[bytes], list[RowFacts]]] = {
    "chat": lambda line: [_row(line)],
    "responses": lambda line: [_row(line)],
    "atif": lambda line: _document(line).facts(),
    "atif-files": lambda line: _document(line).facts(),
    "otel": _otel_facts,
    "trl": lambda line: [_row(line)],
}
"""The formats whose lines hold their rows' fields, quickest first. Messages are skipped, not decoded."""


def open_run(folder: str, store: Storage = FROM_ENVIRONMENT) -> Json:
    """The manifest. Raises `UsageError` if the folder holds no finished run."""
    storage.check_supported(folder)
    try:
        found = manifest.read_manifest(folder, store)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if found is None:
        raise UsageError(f"{folder} holds no finished run: it has no {manifest.NAME}")
    return found


def run_around(path: str) -> tuple[str | None, str | None]:
    """The run that `path` is, or is a folder or shard of, and the name of that folder. None for what it is not."""
    storage.check_supported(path)
    above = os.path.dirname(path := path.rstrip("/") or path)
    for folder, part in ((path, None), os.path.split(path), os.path.split(above)):
        with suppress(ValueError):  # A dump may have a manifest.json of its own.
            if (part is None or part in manifest.FOLDERS) and manifest.read_manifest(folder or ".", FROM_ENVIRONMENT):
                return folder or ".", part
    return None, None


def read_lines(
    folder: str, name: str, parse: Callable[[bytes], T], *, prefix: str = "", store: Storage = FROM_ENVIRONMENT
) -> Iterator[T]:
    """Each line, parsed, of the shards that the manifest lists under `name`, such as `chat` or `rejected`.

    Args:
        prefix: Read only the files whose names start with it.

    Raises:
        UsageError: A shard is missing, or is not as the run wrote it.
    """
    found = open_run(folder, store)
    sizes = {entry["path"]: entry["bytes"] for entry in found["files"] if entry["path"].startswith(f"{name}/{prefix}")}
    for listed, size in sizes.items():
        path = storage.join(folder, listed)
        try:
            if (file := store.find(path)) is None:
                raise UsageError(f"{path} is missing, though {manifest.NAME} lists it")
            if file.size != size:
                raise UsageError(f"{path} has {file.size:,} bytes, and the run wrote {size:,}")
            with store.open_file(path) as stream:
                yield from map(parse, BufferedReader(compression.inflating(stream) or stream, 1 << 18))  # type: ignore[type-var]
        except (OSError, EOFError, *compression.DAMAGE, *jsonio.DECODE_ERRORS) as error:
            raise UsageError(f"cannot read {path}: {error}") from None


def read_facts(folder: str, name: str) -> Iterator[RowFacts]:
    """The rows of one of the formats in `FACT_READERS`."""
    return chain.from_iterable(read_lines(folder, name, FACT_READERS[name]))


def read_rejections(folder: str, store: Storage = FROM_ENVIRONMENT) -> Iterator[Rejection]:
    return read_lines(folder, manifest.REJECTED, read_rejection, store=store)


def read_exclusions(folder: str) -> Iterator[Exclusion]:
    return read_lines(folder, manifest.EXCLUDED, msgspec.json.Decoder(Exclusion).decode)


def rejected_trace_ids(folder: str, store: Storage) -> list[str]:
    trace_ids = {rejection.trace_id for rejection in read_rejections(folder, store) if rejection.trace_id is not None}
    if not trace_ids:
        raise UsageError(f"the run in {folder} rejected no trace")
    return sorted(trace_ids)
