"""Which files hold ATIF documents or conversations, and how an ATIF file takes in the files that it names."""

import re
from collections.abc import Callable

from spanloom import jsonio
from spanloom.atif_reader import MAX_SIZE, follow_atif, parse_atif, probe_atif
from spanloom.errors import Reason, Rejected
from spanloom.ids import make_id
from spanloom.losses import Loss, Losses
from spanloom.rows.documents import document_trace_id
from spanloom.rows.models import ROW_KEY
from spanloom.rows.options import Source
from spanloom.spans.framing import Streams
from spanloom_beam import storage
from spanloom_beam.read.file_reader import BOM, FileReader
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import Storage

_NEXT_DOCUMENT = re.compile(rb"\}\r?\n\{")
_BARE_LIST = re.compile(rb'\s*\[\s*\{\s*"(role|content|type)"')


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
            facts = extra[ROW_KEY] if isinstance(extra.get(ROW_KEY), dict) else {}
            each.losses.cover(Losses.from_entries(facts.get("losses") or []))
            each.extra = extra | {ROW_KEY: facts | {"losses": each.losses.entries()}}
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
    return document_trace_id(document) if type(document) is dict else make_id(data)
