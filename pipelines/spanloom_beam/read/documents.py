"""Inputs that are not spans: ATIF documents, and chat or Responses conversations, our own rows among them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from spanloom import jsonio
from spanloom.atif_reader import MAX_SIZE, follow_atif, parse_atif, probe_atif, upgrade_atif
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.ids import content_id, make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.rows.reading import as_one, trajectory_of_rows
from spanloom.rows.summary import ROW_FACTS
from spanloom.spans.framing import Streams
from spanloom.spans.reader import REPAIRS
from spanloom.spans.values import as_name
from spanloom_beam import storage
from spanloom_beam.config import Source
from spanloom_beam.read.file_reader import BOM, FileReader
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import Storage

_NEXT_DOCUMENT = re.compile(rb"\}\r?\n\{")
_BARE_LIST = re.compile(rb'\s*\[\s*\{\s*"(role|content|type)"')
_REQUIRED = {"atif": "steps", "chat": "messages", "responses": "items"}


def is_other_file(content: FileReader, part: FileRange, source: Source) -> bool:
    """Whether a file that was only found in a folder is not for us: notes and logs, or Harbor's results."""
    if part.named:
        return False
    if source != "atif":
        return not part.is_named_like_json and not content.starts_like_json()
    if probe_atif(content.start):
        return False
    hinted = "trajectory" in part.file.path.rpartition("/")[2] or (
        b'"steps"' in content.start and b"ATIF-v" in content.start
    )
    return not (part.is_named_like_json and (hinted or content.fault))


def is_one_document(content: FileReader, part: FileRange) -> bool:
    """Whether an ATIF file is a single document, which may be cut and may name other files, and not a list of them."""
    is_list = ".jsonl" in part.file.path or ".ndjson" in part.file.path or _NEXT_DOCUMENT.search(content.start)
    return not is_list and content.start.removeprefix(BOM).lstrip().startswith(b"{")


def what_streams(content: FileReader, source: Source) -> Streams:
    """A top-level list of messages or items is one conversation, not a list of records."""
    if source == "spans":
        return "envelopes"
    return "values" if source != "atif" and _BARE_LIST.match(content.start.removeprefix(BOM)) else "arrays"


def unwrap(value: Any, source: Source) -> Iterator[Json | Rejected]:
    """The documents in one record."""
    required = _REQUIRED[source]
    if type(value) is list:
        yield {required: value} if source != "atif" else Rejected(Reason.INVALID_DOCUMENT, "The record is a list.")
    elif type(value) is dict and type(value.get(required)) is list:
        yield value
    elif type(value) is dict and type(value.get("conversations")) is dict and source != "atif":
        for conversation in value["conversations"].values():
            yield from unwrap(conversation, source)
    else:
        yield Rejected(Reason.INVALID_DOCUMENT, f"The record has no list of {required}, as --from {source} expects.")


def trace_id_of(document: Json) -> str:
    """The document's own, else a hash of it."""
    for holder in (document, document.get("extra"), document.get("source")):
        if type(holder) is dict and (trace_id := as_name(holder.get(slots.TRACE_ID))):
            return trace_id
    return content_id(document)


def read_trajectory_file(content: FileReader, part: FileRange, store: Storage) -> tuple[str, bytes, dict[str, str]]:
    """A file with the files that it names folded in: its trace id, the document, and those files with their ids."""
    loaded = {part.file.path: content.read_all(MAX_SIZE)}

    def load(path: str) -> bytes:
        if path not in loaded:
            file = store.find(path)
            if file is None or file.version is None or file.size > MAX_SIZE:
                raise FileNotFoundError(path)
            loaded[path] = store.read(path)
        return loaded[path]

    trajectory, absorbed = follow_atif(part.file.path, root=part.root or ".", load=load)
    if Loss.DOCUMENT_CUT in trajectory.losses and (cut := parse_atif(loaded[part.file.path]).cut):
        detail = f"The document is cut at byte {cut.at}. What precedes the cut was read."
        content.fault = content.fault or Rejected(Reason.FILE_CUT, detail)
    for each in trajectory.walk():
        if each.losses:
            extra = each.extra or {}
            facts = extra[ROW_FACTS] if isinstance(extra.get(ROW_FACTS), dict) else {}
            each.losses.cover(Losses.from_entries(facts.get("losses") or []))
            each.extra = extra | {ROW_FACTS: facts | {"losses": each.losses.entries()}}
    name = part.file.path.rpartition("/")[2].encode(errors="replace")
    may_cycle = any(name in loaded[path] for path in absorbed)
    taken = {
        storage.resolved(path): _file_id(loaded[path])
        for path in absorbed
        if not (may_cycle and _outranks(path, part, load))
    }
    return _file_id(loaded[part.file.path]), trajectory.to_json().encode(), taken


def _outranks(path: str, part: FileRange, load: Callable[[str], bytes]) -> bool:
    """Of files that absorb one another, the one whose path sorts first stays a trace."""
    own = storage.resolved(part.file.path)
    if storage.resolved(path) > own:
        return False
    return own in map(storage.resolved, follow_atif(path, root=part.root or ".", load=load).absorbed)


def _file_id(data: bytes) -> str:
    try:
        document = jsonio.loads(data.removeprefix(BOM), Losses())
    except (ValueError, RecursionError):
        document = None
    return trace_id_of(document) if type(document) is dict else make_id(data)


def trajectory_of(documents: list[Json], source: Source) -> AtifTrajectory:
    """One trajectory from the distinct documents that share a trace id. Raises `Rejected` if one is invalid."""
    repairs = Losses()
    for document in documents:
        repairs.cover(document.pop(REPAIRS, {}))
    documents.sort(key=jsonio.canonical)
    if source == "atif":
        trajectory = as_one([_upgraded(document) for document in documents])
    else:
        trajectory = trajectory_of_rows(documents, source)
    trajectory.losses.cover(repairs)
    return trajectory


def _upgraded(document: Json) -> AtifTrajectory:
    trajectory = upgrade_atif(document)
    if trajectory.continued_trajectory_ref:  # It was not followed, so the run goes on somewhere else.
        trajectory.losses.cover({Loss.DOCUMENT_CUT: 1})
    return trajectory
