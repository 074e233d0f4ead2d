import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanloom import Reason
from spanloom.spans.framing.cursor import LOOKAHEAD
from spanloom.spans.framing.values import Framer

RECORDS = [{"id": n, "text": 'a "quoted" } ] \\ \u2028 é', "nested": [{"id": [n]}]} for n in range(4)]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


def frames(data, *, chunk=1 << 20, limit=10**6, offset=0, stop=None):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    stream.seek(offset)
    framer = Framer(lambda: stream.read(chunk), limit=limit, base=offset, starts_midway=bool(offset), stop=stop)
    return [frame for frame in framer if not frame.is_shell]


def outcome(data, **options):
    return [frame.fault.reason if frame.fault else json.loads(frame.data) for frame in frames(data, **options)]


LAYOUTS = {
    "jsonl": "\n".join(LINES) + "\n",
    "no final newline": "\n".join(LINES),
    "crlf, bom and blank lines": "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    "lone carriage returns": "\r".join(LINES),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "unindented array": json.dumps(RECORDS, indent=0),
    "array, one element a line": "[\n" + ",\n".join(LINES) + "\n]\n",
    "appended pretty objects": "".join(json.dumps(record, indent=2) + "\n" for record in RECORDS),
    "appended without a separator": "".join(LINES),
    "appended arrays": json.dumps(RECORDS[:2]) + "\n[]\n" + json.dumps(RECORDS[2:], indent=1),
    "concatenated files with marks": "".join(f"\ufeff{line}\n" for line in LINES),
    "page": json.dumps({"object": "list", "data": RECORDS, "has_more": False, "meta": {"of": [1]}}),
    "indented page": json.dumps({"data": RECORDS, "has_more": False}, indent=2),
    "pages as lines": "".join(json.dumps({"spans": part, "id": 7}) + "\n" for part in (RECORDS[:3], RECORDS[3:])),
    "envelopes in an array": json.dumps([{"id": "a", "spans": RECORDS[:1]}, {"id": "b", "spans": RECORDS[1:]}]),
    "lines, then pretty": "\n".join([*LINES[:2], *(json.dumps(record, indent=4) for record in RECORDS[2:])]),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_every_layout_gives_the_same_records(name, chunk):
    assert outcome(LAYOUTS[name], chunk=chunk) == RECORDS


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_frame_says_where_its_bytes_are(name):
    data = LAYOUTS[name].encode()
    for frame in frames(data):
        assert data[frame.offset : frame.offset + frame.length] == frame.data
        assert frame.line == data[: frame.offset].count(b"\n") + 1


@pytest.mark.parametrize(
    "bad", ["not json", '{"a": "cut', '{"a":', '{"a": [', '{"a" 1}', "[INFO] started", "}", "\0\0"]
)
def test_a_bad_line_costs_only_itself(bad):
    assert outcome("\n".join([LINES[0], bad, LINES[1], bad, bad, LINES[2], ""])) == [
        *(RECORDS[0], Reason.INVALID_JSON, RECORDS[1]),
        *(Reason.INVALID_JSON, Reason.INVALID_JSON, RECORDS[2]),
    ]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("broken", ['"id": 1 2', '"id": "1'])
@pytest.mark.parametrize("at", [0, 1, 3])
def test_a_bad_element_of_an_array_costs_only_itself(indent, broken, at):
    text = json.dumps(RECORDS, indent=indent).replace(f'"id": {at}', broken)
    assert outcome(text) == [*RECORDS[:at], Reason.INVALID_JSON, *RECORDS[at + 1 :]]


@pytest.mark.parametrize(
    "name", ["jsonl", "array", "indented array", "page", "indented page", "appended pretty objects"]
)
def test_a_file_cut_anywhere_gives_what_precedes_and_says_so(name):
    data = LAYOUTS[name].encode().rstrip()
    ends = [frame.offset + len(frame.data.rstrip()) for frame in frames(data)]
    for size in range(1, len(data)):
        whole = RECORDS[: sum(end <= size for end in ends)]
        between_records = name in ("jsonl", "appended pretty objects") and len(data[:size].rstrip()) in ends
        found = outcome(data[:size])
        assert found[: len(whole)] == whole
        assert len(found) - len(whole) == (not between_records), data[:size]
        assert between_records or found[-1] == Reason.FILE_CUT, data[:size]


def test_a_fault_at_the_very_end_is_not_taken_for_a_cut():
    assert outcome('{\n "a": 1,\n}') == [Reason.INVALID_JSON]


def test_what_only_needs_repair_is_a_record():
    odd = b'{"a": NaN, "b": "\\ud83d", "c": 1e999, "d": "\xff"}'
    for data in (odd + b"\n" + odd, b"[" + odd + b", " + odd + b"]"):
        assert [frame.data for frame in frames(data)] == [odd, odd]


def test_limits_are_refused_by_name_and_reading_goes_on():
    big, deep = json.dumps({"a": "x" * 5000}), '{"a":' + "[" * 2_000_000  # More than any stack holds.
    found = frames("\n".join([big, LINES[0]]), limit=1000) + frames("\n".join([deep, LINES[0]]))
    assert [frame.fault and frame.fault.detail.split()[5] for frame in found] == [
        "limits.record_mb",
        None,
        "than",
        None,
    ]
    assert [found[0].length, found[2].fault.reason] == [len(big) + 1, Reason.NESTING_TOO_DEEP]


def test_a_long_array_is_read_in_bounded_memory():
    element = json.dumps({"text": "x" * 10_000}).encode() + b","
    chunks = iter([b"[", *[element * 10] * 300, b"{}]"])
    framer = Framer(lambda: next(chunks, b""), limit=10**6)
    assert max(len(framer._cursor.buffer) for _ in framer) < 4 * LOOKAHEAD


@pytest.mark.parametrize("name", ["jsonl", "crlf, bom and blank lines", "lines, then pretty", "pages as lines"])
def test_byte_ranges_hold_each_record_once(name):
    data = LAYOUTS[name].encode()
    for middle in range(1, len(data)):
        assert outcome(data, stop=middle) + outcome(data, offset=middle, stop=len(data)) == RECORDS


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'{}[]",:\\\n \r1e-', '"a"', "NaN", "null", "\ufeff", LINES[0]]), max_size=30))
def test_any_text_is_read_to_its_end_in_order(pieces):
    data = "".join(pieces).encode()
    found = frames(data + b"\n\n" + LINES[1].encode() + b"\n" + LINES[2].encode() + b"\n", chunk=5)
    assert [frame.offset for frame in found] == sorted(frame.offset for frame in found)
    assert LINES[2].encode() in [frame.data for frame in found]
