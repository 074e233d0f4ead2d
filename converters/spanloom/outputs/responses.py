"""`responses`: a conversation as a list of OpenResponses items, beside each call's `Response`."""

from spanloom import jsonio
from spanloom.edges.atif_to_responses import atif_to_responses
from spanloom.formats.base import members_of
from spanloom.jsonio import Json
from spanloom.outputs.base import Output, Reader, Trace, Written, read_row
from spanloom.outputs.shapes import TEXT, list_of, open_record, row_schema
from spanloom.rows.documents import trajectory_of_rows


def _write(trace: Trace) -> Written:
    written = Written()
    for conversation in trace.kept:
        made = atif_to_responses(conversation.trajectory)
        members = {"items": made.items, "responses": made.responses or [], "tools": made.tools or []}
        written.add(jsonio.dumps(conversation.row.as_json(made.losses) | members, members_of), made.losses)
    return written


def _schemas() -> dict[str, Json]:
    items = list_of(open_record(type=TEXT))
    responses = list_of(open_record(id=TEXT, model=TEXT, output=items))
    return {"responses": row_schema(items=items, responses=responses, tools=items)}


_READER = Reader(read_row, lambda row: trajectory_of_rows([row], "responses"), rank=2)
OUTPUT = Output(_write, _schemas, _READER, is_dataset=True)
