"""One trace out of a raw dump. The job's own reader reads it, but only where the trace's id appears."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

from spanloom_beam import storage
from spanloom_beam.batches import Batch
from spanloom_beam.config import Config
from spanloom_beam.inspect.runs import Rejection, read_rejection
from spanloom_beam.read.inputs import Split, plan_reads
from spanloom_beam.read.reading import Content
from spanloom_beam.read.scan import scan
from spanloom_beam.shuffle.spool import fetch
from spanloom_beam.shuffle.traces import RawTrace, group_shares
from spanloom_beam.storage.manifest import REJECTED

_STRETCH = 4 << 20
_NEVER_ESCAPED = re.compile(r"[\w.:-]+", re.ASCII)
_HEX = re.compile(r"[0-9a-f]{16}|[0-9a-f]{32}")
_RECORD = re.compile(rb"\n[{\[]")


def lines_of(batch: Batch, folder: str) -> list[bytes]:
    """A batch's lines for one folder, which must not be compressed."""
    return [line for block in batch.blocks if block.folder == folder for line in fetch(block.data).splitlines()]


def _spellings(trace_id: str) -> set[bytes]:
    """OTLP may spell a hex id in base64. Of that, only letters and digits are the same from every encoder."""
    if not _HEX.fullmatch(trace_id):
        return {trace_id.encode()}
    return {trace_id.encode(), max(re.split(rb"[+/=]", b64encode(bytes.fromhex(trace_id))), key=len)}


def _may_hold(split: Split, trace_id: str, config: Config) -> bool:
    """False only if the split is sound and the id is in none of its records."""
    if split.file.version is None:  # A pipe can be read only once.
        return True
    spellings, any_case = _spellings(trace_id), bool(_HEX.fullmatch(trace_id))
    ahead, tail = split.size, b""
    try:
        with storage.open_file(split.file.path) as stream:
            content = Content(stream, split, config.limits)
            while chunk := content.read():
                following = _RECORD.search(chunk, max(ahead, 0)) if split.stop else None
                text = tail + (chunk[: following.start()] if following else chunk)
                if any(spelling in text for spelling in spellings) or (any_case and trace_id.encode() in text.lower()):
                    return True
                if following:
                    break
                ahead, tail = ahead - len(chunk), text[-2 * max(map(len, spellings)) :]
            return content.fault is not None
    except OSError:
        return True  # Reading it will say why.


def find_trace(trace_id: str, files: Iterable[Split], config: Config) -> tuple[RawTrace | None, list[Rejection]]:
    """The trace, and the records of it and the files that could not be read."""
    rejections: list[Rejection] = []

    def parcels(splits: list[Split]) -> Iterator[bytes]:
        for found in scan(splits, config, None):
            if isinstance(found, Batch):
                faults = map(read_rejection, lines_of(found, REJECTED))
                rejections.extend(fault for fault in faults if fault.trace_id == trace_id or fault.is_of_file)
            elif found[0] == trace_id:
                yield found[1]

    def read(splits: list[Split]) -> RawTrace | None:
        return next(group_shares(parcels(splits), most_bytes=config.limits.trace_mb * 1e6), None)

    splits = [split for task in plan_reads(files, split_bytes=_STRETCH) for split in task]
    if config.source != "spans" or not _NEVER_ESCAPED.fullmatch(trace_id):
        return read(splits), rejections
    likely = {split: _may_hold(split, trace_id, config) for split in splits}
    trace = read([split for split in splits if likely[split]])
    if trace is None and _HEX.fullmatch(trace_id):  # Spans with no trace id get a hash for one, which no file spells.
        trace = read([split for split in splits if not likely[split]])
    return trace, rejections
