"""Each output format's writer: from a trace's rows to lines in a ledger."""

from collections.abc import Callable
from typing import NamedTuple

from spanloom.rows import lines
from spanloom.rows.summary import Row
from spanloom_beam.batches import Ledger
from spanloom_beam.config import Format


class Converted(NamedTuple):
    rows: list[Row]
    """Every conversation of the trace, the main one first."""
    kept: list[Row]
    """Those that pass the filters."""


Writer = Callable[[Converted, Ledger], None]


def _per_row(folder: str, line_of: Callable[[Row], lines.Line]) -> Writer:
    def write(trace: Converted, ledger: Ledger) -> None:
        for row in trace.kept:
            ledger.add_row(folder, *line_of(row))

    return write


def _per_trace(folder: str, line_of: Callable[[list[Row]], lines.Line]) -> Writer:
    return lambda trace, ledger: ledger.add_row(folder, *line_of(trace.rows))


WRITERS: dict[Format, Writer] = {
    "chat": _per_row("chat", lines.chat_line),
    "responses": _per_row("responses", lines.responses_line),
    "atif": _per_trace("atif", lines.atif_line),
    "otel": _per_trace("otel", lines.otel_line),
}
