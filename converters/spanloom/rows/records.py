"""A trace's raw records to parsed spans or documents. A record that cannot be read costs only itself."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.json import encode

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.rows.documents import document_trace_id, documents_in
from spanloom.rows.options import Source
from spanloom.spans.layouts import trace_id_of, unwrap
from spanloom.spans.reader import REPAIRS

_LARGE_TRACE_BYTES = 32_000_000


@dataclass(slots=True)
class ParsedRecords:
    values: list[Json] = field(default_factory=list)
    """The spans or documents. What had to be repaired in one is noted in it, under `REPAIRS`."""
    faults: list[tuple[int, Rejected]] = field(default_factory=list)
    """The position of each record that could not be read, and why."""
    duplicates: int = 0


def legible_id(data: bytes, name: str) -> str | None:
    """An id that can still be made out in a record that cannot be parsed."""
    match = re.search(rb'"%s"\s*:\s*"([\w.:-]{1,128})"' % name.encode(), data)
    return match[1].decode() if match else None


def parse_json(data: bytes, depth: int, repairs: Losses) -> Any:
    """Raises `Rejected`, naming the cause."""
    try:
        if jsonio.nests_deeper(data, depth):
            raise RecursionError
        return jsonio.loads(data, repairs)
    except RecursionError:
        raise Rejected(Reason.NESTING_TOO_DEEP, f"The record is nested deeper than limits.depth ({depth}).") from None
    except UnicodeDecodeError as error:
        raise Rejected(Reason.INVALID_UTF8, f"Byte {error.start} of the record is not valid UTF-8.") from None
    except ValueError as error:
        raise Rejected(Reason.INVALID_JSON, str(error).partition(";")[0]) from None


def _values_in(value: Any, source: Source) -> Iterable[Json | Rejected]:
    if source != "spans":
        return documents_in(value, source)
    is_plain_span = type(value) is dict and "span_id" in value and "attributes" in value and "spans" not in value
    return (value,) if is_plain_span else unwrap(value)


def _parse(data: bytes, source: Source, depth: int) -> Iterable[Json | Rejected]:
    repairs = Losses()
    try:
        value = parse_json(data, depth, repairs)
    except Rejected as fault:
        return (fault,)
    if not repairs:
        return _values_in(value, source)
    # A record may hold many spans. Repair each by itself, so that the loss is counted on the right row.
    return [each if isinstance(each, Rejected) else _repaired(each) for each in _values_in(json.loads(data), source)]


def _repaired(value: Json) -> Json:
    repairs = Losses()
    repaired: Json = jsonio.repair(value, repairs)
    return repaired | {REPAIRS: repairs} if repairs else repaired


def parse_records(records: Sequence[bytes], source: Source, depth: int) -> ParsedRecords:
    parsed = ParsedRecords()
    by_length: dict[int, list[bytes]] = {}  # Cheaper than hashing every byte, as few records have the same length.
    is_large, known = sum(map(len, records)) > _LARGE_TRACE_BYTES, dict[bytes, Json]()
    for position, data in enumerate(records):
        alike = by_length.setdefault(len(data), [])
        if alike and data in alike[-8:]:
            parsed.duplicates += 1
            continue
        before = len(parsed.values)
        for value in _parse(data, source, depth):
            if isinstance(value, Rejected):
                parsed.faults.append((position, value))
            else:
                parsed.values.append(_sharing(value, known) if is_large else value)
        if len(parsed.values) > before:
            alike.append(data)
    return parsed


def _sharing(record: Json, known: dict[bytes, Json]) -> Json:
    """Replace each object in the record's lists by an identical one that is already `known`.

    Each model call repeats the history, and parsed messages take up to ten times the memory of their JSON.
    """
    for value in record.values():
        if type(value) is dict:
            _sharing(value, known)
        elif type(value) is list:
            value[:] = [known.setdefault(encode(item), item) if type(item) is dict else item for item in value]
    return record


def shared_trace_id(values: list[Json], source: Source) -> str:
    """The trace id that the spans or documents name, or a hash of them. Raises `Rejected` if they name several."""
    named = {
        trace_id for value in values if (trace_id := (trace_id_of if source == "spans" else document_trace_id)(value))
    }
    if len(named) > 1:
        raise Rejected(Reason.INVALID_DOCUMENT, f"The records belong to {len(named)} traces. Group them by trace id.")
    return named.pop() if named else content_id(sorted(map(content_id, values)))


def parse_record(data: bytes) -> Json | None:
    """One span or document that is already out of its envelope. None if it cannot be parsed."""
    repairs = Losses()
    try:
        value: Json = parse_json(data, jsonio.MAX_DEPTH, repairs)
    except Rejected:
        return None
    return value | {REPAIRS: repairs} if repairs else value
