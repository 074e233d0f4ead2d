"""Each output format's writer: from a trace's rows to lines in a ledger.

What only some runs need is imported where it is used, so that the others do not wait for it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.rows import lines
from spanloom.rows.summary import Row
from spanloom_beam.batches import Ledger
from spanloom_beam.config import Format
from spanloom_beam.storage.manifest import EXCLUDED, INDEXES

_VERDICTS = {True: "fired", False: "clear", None: "inconclusive"}


@dataclass
class Converted:
    rows: list[Row]
    """Every conversation of the trace, the main one first."""
    kept: list[Row]
    """Those that pass the filters."""

    @cached_property
    def chats(self) -> list[tuple[Json, Losses]]:
        """The chat row of each kept row, which the training sets are made from."""
        return list(map(lines.chat_row, self.kept))


Writer = Callable[[Converted, Ledger], None]


def write_trace(trace: Converted, ledger: Ledger) -> None:
    """Write a trace in every format of the run."""
    config = ledger.config
    if config.redact:
        from spanloom.redaction import redact_row

        for row in trace.rows:
            redact_row(row, config.redactor())
    if config.tags:
        for tag, verdict in trace.rows[0].fields["tags"].items():
            for each, name in _VERDICTS.items():
                ledger.tally["tags", tag, name] += verdict is each
    for format_name in config.to:
        WRITERS[format_name](trace, ledger)


def _per_row(folder: str, line_of: Callable[[Row], lines.Line]) -> Writer:
    def write(trace: Converted, ledger: Ledger) -> None:
        for row in trace.kept:
            ledger.add_row(folder, *line_of(row))

    return write


def _otel(trace: Converted, ledger: Ledger) -> None:
    size, most = lines.otel_size(trace.rows[0].trajectory) / 1e6, ledger.config.limits.trace_mb
    if size > most:
        detail = f"As OTel, where each call repeats the history, it is {size:.0f} MB: over limits.trace_mb ({most:g})."
        raise Rejected(Reason.TRACE_TOO_LARGE, detail)
    ledger.add_row("otel", *lines.otel_line(trace.rows))


def _training_set(folder: str) -> Writer:
    def write(trace: Converted, ledger: Ledger) -> None:
        from spanloom.rows import training

        options = ledger.config.trl
        for row, (chat, losses) in zip(trace.kept, trace.chats, strict=True):
            ids = {"trace_id": chat["trace_id"], "id": chat["id"]}
            try:
                training.check_fit(row, chat, losses)
                if folder == "trl":
                    chat, losses = training.trl_row(
                        row, chat, losses, reasoning=options.reasoning, images=options.images
                    )
                else:
                    chat = training.openai_sft_row(chat)
            except training.Unfit as unfit:
                ledger.tally["excluded", folder, unfit.reason.value] += 1
                note = {"format": folder, "reason": unfit.reason.value, "detail": unfit.detail}
                ledger.add_line(EXCLUDED, jsonio.dumps(note | ids))
                continue
            ledger.add_row(folder, line := jsonio.dumps(chat), losses)
            if folder in INDEXES:
                ledger.add_line(INDEXES[folder], jsonio.dumps(ids | {"sha256": sha256(line).hexdigest()}))

    return write


def _tables(trace: Converted, ledger: Ledger) -> None:
    from spanloom.rows.tables import table_rows

    tables, losses = table_rows(trace.rows)
    ledger.count_row("parquet", losses)
    for name, rows in tables.items():
        for row in rows:
            ledger.add_line(f"parquet/{name}", jsonio.dumps(row))


def _atif_file(trace: Converted, ledger: Ledger) -> None:
    """The line is the file's name, a space, and its content."""
    from spanloom_beam.write.loose_files import file_name

    document, losses = lines.atif_line(trace.rows)
    ledger.add_row("atif-files", b"%s %s" % (file_name(trace.rows[0].fields["trace_id"], document), document), losses)


WRITERS: dict[Format, Writer] = {
    "chat": _per_row("chat", lines.chat_line),
    "responses": _per_row("responses", lines.responses_line),
    "atif": lambda trace, ledger: ledger.add_row("atif", *lines.atif_line(trace.rows)),
    "otel": _otel,
    "openai-sft": _training_set("openai-sft"),
    "trl": _training_set("trl"),
    "parquet": _tables,
    "atif-files": _atif_file,
}
