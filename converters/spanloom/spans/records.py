"""A trace's records, as bytes, to parsed spans. A record that cannot be read costs only itself.

A record is one JSON value, or a span or log record that was cut out of an OTLP request and has a prefix.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, Final

from msgspec.json import encode

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans import otlp
from spanloom.spans.layouts import unwrap
from spanloom.spans.reader import REPAIRS
from spanloom.spans.repeats import RepeatParser

_JSON: Final = b"\0j"
_PROTOBUF: Final = b"\0p"
_REPETITIVE_BYTES: Final = 256_000
"""A smaller trace repeats too little of its histories to repay the search for them."""
_LARGE_TRACE_BYTES = 32_000_000  # Not `Final`, which the compiler would inline: a test lowers it.

Contents = Callable[[Any], Iterable[Json | Rejected]]
"""Gives what a parsed record holds."""


class ParsedRecords:
    def __init__(self) -> None:
        self.values: list[Json] = []
        """The spans or documents. What had to be repaired in one is noted in it, under `REPAIRS`.

        Never change them in place: they may share their tools with the spans of other traces.
        """
        self.faults: list[tuple[int, Rejected]] = []
        """The position of each record that could not be read, and why."""
        self.duplicates = 0


def prefix_for(resource: Json, *, is_protobuf: bool = False) -> bytes:
    """What goes before an OTLP record: its encoding, and its resource's attributes. JSON text never holds a NUL."""
    return b"%s%s\0" % (_PROTOBUF if is_protobuf else _JSON, jsonio.dumps(resource))


def _has_prefix(record: bytes) -> bool:
    return record.startswith(_JSON) or record.startswith(_PROTOBUF)  # noqa: PIE810 - Compiled, a tuple is slower.


def is_protobuf(prefix: bytes) -> bool:
    return prefix.startswith(_PROTOBUF)


def text_of(record: bytes) -> bytes:
    """A record as it stands in its file; nothing, if it is protobuf."""
    if not _has_prefix(record):
        return record
    return b"" if is_protobuf(record) else record[1:].partition(b"\0")[2]


def parse_json(data: bytes, depth: int, repairs: Losses) -> Any:
    """Raises `Rejected`, naming the cause."""
    try:
        value = jsonio.loads(data, repairs)
        if jsonio.nests_deeper(value, depth, data):
            raise RecursionError
        return value
    except RecursionError:
        raise Rejected(Reason.NESTING_TOO_DEEP, f"The record is nested deeper than limits.depth ({depth}).") from None
    except UnicodeDecodeError as error:
        raise Rejected(Reason.INVALID_UTF8, f"Byte {error.start} of the record is not valid UTF-8.") from None
    except ValueError as error:
        raise Rejected(Reason.INVALID_JSON, str(error).partition(";")[0]) from None


def spans_in(value: Any) -> Iterable[Json | Rejected]:
    is_plain_span = (
        type(value) is dict
        and "span_id" in value
        and type(value.get("attributes")) is dict
        and "spans" not in value
        and "start_time_unix_nano" not in value
    )
    return (value,) if is_plain_span else unwrap(value)


def _parse(data: bytes, contents: Contents, depth: int) -> Iterable[Json | Rejected]:
    repairs = Losses()
    value = parse_json(data, depth, repairs)
    if not repairs:
        return contents(value)
    # A record may hold many spans. Repair each by itself, so that the loss is counted on the right row.
    return [each if isinstance(each, Rejected) else _repaired(each) for each in contents(json.loads(data))]


def _repaired(value: Json) -> Json:
    repairs = Losses()
    repaired: Json = jsonio.repair(value, repairs)
    return repaired | {REPAIRS: repairs} if repairs else repaired


@cache
def _protobuf_reader() -> Callable[[bytes], Json]:
    from spanloom.spans.otlp_protobuf import read_span  # Only a run that meets protobuf pays for importing it.

    return read_span


def _parse_prefixed(record: bytes, depth: int, resources: dict[bytes, Json]) -> Json:
    end = record.find(b"\0", 1)
    text, data, repairs = record[2:end], record[end + 1 :], Losses()
    if text not in resources:
        resources[text] = parse_json(text, jsonio.MAX_DEPTH, Losses())
    span = _protobuf_reader()(data) if is_protobuf(record) else parse_json(data, depth, repairs)
    if type(span) is not dict or type(resources[text]) is not dict:
        raise Rejected(Reason.NOT_A_SPAN, "The record is a JSON value that is not an object.")
    span = otlp.plain_span(span, resources[text])
    return span | {REPAIRS: repairs} if repairs else span


def parse_records(
    records: Sequence[bytes], depth: int, contents: Contents = spans_in, *, is_private: bool = False
) -> ParsedRecords:
    """`is_private` says that no value will be changed or handed out, so that traces may share what they repeat."""
    parsed = ParsedRecords()
    resources: dict[bytes, Json] = {}
    by_length: dict[int, list[bytes]] = {}  # Cheaper than hashing every byte, as few records have the same length.
    size = sum(map(len, records))
    is_large, known = size > _LARGE_TRACE_BYTES, dict[bytes, Json]()
    repeats = RepeatParser(depth, histories=size > _REPETITIVE_BYTES, is_private=is_private)
    for _, position in sorted([(len(data), position) for position, data in enumerate(records)]):
        data = records[position]
        alike = by_length.setdefault(len(data), [])
        if alike and data in alike[-8:]:
            parsed.duplicates += 1
            continue
        before = len(parsed.values)
        try:
            if _has_prefix(data):
                parsed.values.append(_parse_prefixed(data, depth, resources))
            else:
                span = repeats.parse(data) if contents is spans_in else None
                for value in _parse(data, contents, depth) if span is None else contents(span):
                    if isinstance(value, dict):
                        parsed.values.append(value)
                    else:
                        parsed.faults.append((position, value))
        except Rejected as fault:
            parsed.faults.append((position, fault))
        if len(parsed.values) > before:
            alike.append(data)
        if is_large:
            for value in parsed.values[before:]:
                _share(value, known)
    if parsed.faults:
        parsed.faults.sort(key=itemgetter(0))
    return parsed


def _share(record: Json, known: dict[bytes, Json]) -> None:
    """Replace each object in the record's lists by an identical one that is already `known`.

    Each model call repeats the history, and parsed messages take up to ten times the memory of their JSON.
    """
    holders = [record]
    for holder in holders:
        for value in holder.values():
            if type(value) is dict:
                holders.append(value)
            elif type(value) is list:
                value[:] = [known.setdefault(encode(item), item) if type(item) is dict else item for item in value]
