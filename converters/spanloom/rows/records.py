"""One trace's records in any `--from` format: their parsed spans or documents, and the trace id that these name."""

from collections.abc import Sequence
from functools import partial

from spanloom.errors import Reason, Rejected
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.rows.documents import document_trace_id, documents_in
from spanloom.rows.options import Source
from spanloom.spans.layouts import trace_id_of
from spanloom.spans.records import ParsedRecords, parse_records


def parse_source(records: Sequence[bytes], source: Source, depth: int) -> ParsedRecords:
    if source == "spans":
        return parse_records(records, depth, is_private=True)
    return parse_records(records, depth, partial(documents_in, source=source))


def shared_trace_id(values: list[Json], source: Source) -> str:
    """The trace id that the spans or documents name, or a hash of them. Raises `Rejected` if they name several."""
    named = {
        trace_id for value in values if (trace_id := (trace_id_of if source == "spans" else document_trace_id)(value))
    }
    if len(named) > 1:
        raise Rejected(Reason.INVALID_DOCUMENT, f"The records belong to {len(named)} traces. Group them by trace id.")
    return named.pop() if named else content_id(sorted(map(content_id, values)))
