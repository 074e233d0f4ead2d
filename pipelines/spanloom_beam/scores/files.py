"""Reading a file of scores, in JSONL or CSV, one line at a time."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.scores import Score, ScoreValue, as_score
from spanloom.spans.values import as_name, as_time, first_of
from spanloom_beam.storage import compression

MAX_LINE = 1 << 20
_HEADER_WITHIN = 30
_TIMES = ("time", "timestamp", "created_at")
_COLUMNS = ("trace_id", "session_id", "name", "value", *_TIMES)
_YEAR_2000 = 946_684_800
_NOT_UTF8 = re.compile("[\udc80-\udcff\0]")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)")
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][+-]?\d+)?")
_LOOKS_NUMERIC = re.compile(r"[+-]?\d[\d.,'\s]*")


class ScoreLine(NamedTuple):
    key: str
    is_session: bool
    """Whether `key` is a session's id, and not a trace's."""
    score: Score


class BadLine(NamedTuple):
    fault: Rejected
    number: int
    text: str


def read_scores(stream: IO[bytes], *, first_order: int = 0) -> Iterator[ScoreLine | BadLine]:
    """Each score's `order` is `first_order` plus its line's number. Raises `Rejected` if the rest cannot be read."""
    try:
        lines = _lines(compression.inflating(stream) or stream)
        head = list(islice(lines, _HEADER_WITHIN))
        records = _csv_records if not _is_jsonl(head) else _jsonl_records
        for number, text, fields in records(head, lines):
            try:
                if isinstance(fields, Rejected):
                    raise fields
                yield _score_line(fields, first_order + number)
            except Rejected as fault:
                yield BadLine(fault, number, text)
    except EOFError:
        raise Rejected(Reason.FILE_CUT, "The archive of scores ends early.") from None
    except compression.DAMAGE:
        raise Rejected(Reason.FILE_UNREADABLE, "The archive of scores is damaged.") from None


def _lines(stream: Any) -> Iterator[str]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape", newline="")
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            detail = f"Line {number} has over {MAX_LINE:,} characters, so no score was read from there on."
            raise Rejected(Reason.FILE_UNREADABLE, detail)
        yield line


def _is_jsonl(head: list[str]) -> bool:
    start = "".join(head).lstrip()
    if start.startswith("["):
        raise Rejected(Reason.FILE_UNREADABLE, "The scores are a JSON array. Write one object on each line, or CSV.")
    if "\0" in "".join(head[:1]) and not start.startswith('{"'):
        raise Rejected(Reason.FILE_UNREADABLE, "The file is a workbook, or UTF-16. Save the scores as CSV in UTF-8.")
    return not start or start.startswith("{") or (_header(head) is None and "\n{" in start)


_Record = tuple[int, str, Json | Rejected]


def _invalid(detail: str) -> Rejected:
    return Rejected(Reason.INVALID_SCORE, detail)


def _jsonl_records(head: list[str], rest: Iterable[str]) -> Iterator[_Record]:
    for number, line in enumerate(chain(head, rest), 1):
        if not (text := line.lstrip("\ufeff").strip()):
            continue
        try:
            value = jsonio.loads(text.encode(), Losses())
        except UnicodeError:
            yield number, text, Rejected(Reason.INVALID_UTF8, "The line is not UTF-8.")
        except ValueError, RecursionError:
            yield number, text, _invalid("The line is not JSON. Each score is one object on one line.")
        else:
            yield number, text, value if type(value) is dict else _invalid("The line is not a JSON object.")


def _column(title: str) -> str:
    """`Trace ID` and `traceId` are `trace_id`."""
    squeezed = re.sub(r"[\s_\ufeff-]", "", title).lower()
    return next((name for name in _COLUMNS if name.replace("_", "") == squeezed), "")


def _header(head: list[str]) -> tuple[int, str, list[str]] | None:
    """The position, delimiter and columns of the first line that names the columns. A title may stand above it."""
    for position, line in enumerate(head):
        for delimiter in ",;\t|":
            columns = [_column(title.strip().strip('"')) for title in line.split(delimiter)]
            if {"name", "value"} <= set(columns) and not {"trace_id", "session_id"}.isdisjoint(columns):
                cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
                return position, delimiter, list(map(_column, cells))
    return None


def _csv_records(head: list[str], rest: Iterable[str]) -> Iterator[_Record]:
    if (header := _header(head)) is None:
        detail = "The scores are neither JSONL nor CSV with the columns trace_id or session_id, name and value."
        raise Rejected(Reason.FILE_UNREADABLE, detail)
    position, delimiter, columns = header
    if twice := [name for name in _COLUMNS if columns.count(name) > 1]:
        raise Rejected(Reason.FILE_UNREADABLE, f"Line {position + 1} names the column {twice[0]} twice.")
    reader = csv.reader(chain(head[position + 1 :], rest), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        number = position + reader.line_num + 2
        try:
            cells = next(reader, None)
        except csv.Error as error:
            last = position + reader.line_num + 1
            # The lines that an open quote swallowed may be any number of scores, so it counts as damage to the file.
            reason = Reason.INVALID_SCORE if last == number else Reason.FILE_UNREADABLE
            yield number, "", Rejected(reason, f"Lines {number} to {last} are not valid CSV: {error}.")
            continue
        if cells is None:
            return
        fields = {name: cell.strip() for name, cell in zip(columns, cells, strict=False) if name and cell.strip()}
        is_header = _column(fields.get("value", "")) == "value" and _column(fields.get("name", "")) == "name"
        if is_header or not "".join(cells).strip():  # Files that were joined repeat their header.
            continue
        text = delimiter.join(cells)
        if "".join(cells[len(columns) :]).strip():
            yield (
                number,
                text,
                _invalid(f"The line has more cells than the header. Quote any that holds {delimiter!r}."),
            )
        elif _NOT_UTF8.search("".join(fields.values())):
            detail = "The line is not UTF-8, or holds a NUL. Save the file as CSV in UTF-8."
            yield number, text, Rejected(Reason.INVALID_UTF8, detail)
        else:
            yield number, text, fields


def _score_line(fields: Json, order: int) -> ScoreLine:
    trace_id, session_id, name = (_text(fields.get(column)) for column in ("trace_id", "session_id", "name"))
    if not (key := trace_id or session_id):
        raise _invalid("The score has neither a trace_id nor a session_id.")
    if _ROUNDED_ID.fullmatch(key):
        raise _invalid("A spreadsheet has rounded the id to a number. Format that column as text, and fill it again.")
    if not name:
        raise _invalid("The score has no name.")
    return ScoreLine(key, not trace_id, Score(name, _value(fields.get("value")), _time(fields), order))


def _text(value: Any) -> str:
    return (as_name(value) or "").strip()


def _value(recorded: Any) -> ScoreValue:
    """Also reads numbers as spreadsheets show them: `0,85` and `85%`."""
    value = as_score(recorded)
    if value is None:
        raise _invalid("The value is missing, or is not a finite number, a boolean or a label.")
    if type(value) is not str:
        return value
    if _CELL_ERROR.fullmatch(value):
        raise _invalid("The value is a spreadsheet's error message.")
    digits = value.removesuffix("%").strip().replace("\u2212", "-")
    number = as_score(digits.replace(",", ".") if _DECIMAL_COMMA.fullmatch(digits) else digits)
    if type(number) is int or type(number) is float:
        return round(number / 100, 12) if value.endswith("%") else number
    if _LOOKS_NUMERIC.fullmatch(digits):
        raise _invalid("The value's separators can be read in more than one way. Write it like 1234.5.")
    return value


def _time(fields: Json) -> float:
    if (recorded := first_of(fields, *_TIMES)) in (None, ""):
        return math.inf
    moment = as_time(recorded, Losses())
    if moment is None or moment.timestamp() < _YEAR_2000:
        raise _invalid("The time is neither ISO 8601, such as 2026-12-01T09:30:00Z, nor a time since the epoch.")
    return moment.timestamp()
