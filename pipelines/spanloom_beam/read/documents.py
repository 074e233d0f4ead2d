"""Which files hold what `--from` names, and how an ATIF file takes in the files that it names."""

import re
from collections.abc import Callable
from typing import Any

from spanloom import jsonio
from spanloom.atif_reader import MAX_SIZE, follow_atif, parse_atif, probe_atif
from spanloom.errors import Reason, Rejected
from spanloom.ids import make_id
from spanloom.losses import Loss, Losses
from spanloom.rows.documents import document_trace_id
from spanloom.rows.models import ROW_KEY
from spanloom.rows.options import Source
from spanloom.spans.framing.values import Streams
from spanloom.spans.records import parse_json
from spanloom_beam import storage
from spanloom_beam.read import forms
from spanloom_beam.read.file_reader import FileReader
from spanloom_beam.read.forms import BOM
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import Storage

_SEARCHED = 16 << 20
"""How far into a file that does not start like JSON to look for records."""
_NEXT_DOCUMENT = re.compile(rb"\}\r?\n\{")
_BARE_LIST = re.compile(rb'\s*\[\s*\{\s*"(role|content|type)"')


def is_other_file(content: FileReader, name: str, source: Source) -> bool:
    """Whether a file that was only found in a folder or archive is not for us: notes and logs, or Harbor's results."""
    start, is_named_like_data = content.start, forms.is_named_like_data(name)
    if source == "atif":
        hinted = "trajectory" in name.rpartition("/")[2] or (b'"steps"' in start and b"ATIF-v" in start)
        is_archive = forms.is_tar(start) or forms.is_zip(start)
        return not (probe_atif(start) or is_archive or (is_named_like_data and (hinted or content.fault)))
    if is_named_like_data or content.fault or forms.starts_like_json(start) or forms.refusal(start):
        return False
    if forms.shows_protobuf(start):
        return source != "spans"
    if forms.is_named_like_prose(name):
        return True
    return not (forms.shows_records(content.peek(_SEARCHED), source) or content.fault)


def check_form(content: FileReader, source: Source) -> None:
    """Raises `Rejected`, naming the form, if the file holds data in one that is not read."""
    if source == "spans" and forms.is_protobuf(content.start):
        return
    if content.base and not content.start:
        raise Rejected(Reason.FILE_UNREADABLE, "The file holds only NUL bytes, as a crash can leave it.")
    if refusal := forms.refusal(content.start):
        raise refusal
    is_binary = forms.is_binary(content.start) or forms.shows_protobuf(content.start)
    if is_binary and not forms.shows_records(content.peek(_SEARCHED), source):
        raise Rejected(Reason.FILE_UNREADABLE, f"The file is binary, in no form that --from {source} reads.")


def is_one_document(content: FileReader, part: FileRange) -> bool:
    """Whether an ATIF file is a single document, which may be cut and may name other files, and not a list of them."""
    is_list = ".jsonl" in part.file.path or ".ndjson" in part.file.path or _NEXT_DOCUMENT.search(content.start)
    return not is_list and content.start.removeprefix(BOM).lstrip().startswith(b"{")


def what_streams(content: FileReader, source: Source) -> Streams:
    """A top-level list of messages or items is one conversation, not a list of records."""
    if source == "spans":
        return "envelopes"
    return "values" if source != "atif" and _BARE_LIST.match(content.start.removeprefix(BOM)) else "arrays"


def read_trajectory_file(content: FileReader, part: FileRange, store: Storage) -> tuple[str, bytes, dict[str, str]]:
    """A file with the files that it names folded in: its trace id, the document, and those files with their ids."""
    data, repairs = content.read_all(MAX_SIZE), Losses()
    document = _document(data, repairs)
    trace_id = _file_id(data, document)
    is_sound = type(document) is dict and type(document.get("steps")) is list and not repairs and len(data) <= MAX_SIZE
    if is_sound and b"_trajectory_ref" not in data:  # It names no file, so upgrading can wait for the next stage.
        return trace_id, data.removeprefix(BOM), {}
    loaded = {part.file.path: data}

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
            facts = extra[ROW_KEY] if isinstance(extra.get(ROW_KEY), dict) else {}
            each.losses.cover(Losses.from_entries(facts.get("losses") or []))
            each.extra = extra | {ROW_KEY: facts | {"losses": each.losses.entries()}}
    name = part.file.path.rpartition("/")[2].encode(errors="replace")
    may_cycle = any(name in loaded[path] for path in absorbed)
    taken = {
        storage.resolved(path): _file_id(loaded[path], _document(loaded[path], Losses()))
        for path in absorbed
        if not (may_cycle and _outranks(path, part, load))
    }
    return trace_id, trajectory.to_json().encode(), taken


def _outranks(path: str, part: FileRange, load: Callable[[str], bytes]) -> bool:
    """Of files that absorb one another, the one whose path sorts first stays a trace."""
    own = storage.resolved(part.file.path)
    if storage.resolved(path) > own:
        return False
    return own in map(storage.resolved, follow_atif(path, root=part.root or ".", load=load).absorbed)


def _document(data: bytes, repairs: Losses) -> Any:
    try:
        return parse_json(data.removeprefix(BOM), jsonio.MAX_DEPTH, repairs)
    except Rejected:
        return None


def _file_id(data: bytes, document: Any) -> str:
    return document_trace_id(document) if type(document) is dict else make_id(data)
