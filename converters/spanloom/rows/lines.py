"""A row as a line of JSON in each of the four formats, with the losses that the line then has."""

from spanloom import jsonio
from spanloom.edges.atif_to_otel import atif_to_otel
from spanloom.edges.atif_to_responses import atif_to_responses
from spanloom.edges.otel_to_otlp import otel_to_otlp
from spanloom.edges.responses_to_chat import atif_to_chat
from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.base import members_of
from spanloom.formats.chat import ChatPart, FilePart, ImagePart, Message, TextPart
from spanloom.formats.content import marker
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.rows.summary import ROW_FACTS, Row

Line = tuple[bytes, Losses]


def _openai_part(part: ChatPart, role: str, losses: Losses) -> Json:
    """Only a user message may hold media, and a file only by id or inline."""
    if isinstance(part, TextPart) or (role == "user" and not (isinstance(part, FilePart) and part.file.file_url)):
        return part.model_dump(exclude_none=True)
    if isinstance(part, FilePart):
        source = part.file
        return {
            "type": "text",
            "text": marker("file", source.filename or source.file_url or source.file_id or "", losses),
        }
    return {"type": "text", "text": marker("image", part.image_url.url if isinstance(part, ImagePart) else "", losses)}


def openai_message(message: Message, losses: Losses) -> Json:
    """A message with only the keys that chat-completions has for its role."""
    fields = message.__dict__
    role, content = fields["role"], fields["content"]
    if type(content) is list:
        content = [_openai_part(part, role, losses) for part in content]
    if role == "tool":
        return {"role": role, "content": content, "tool_call_id": fields["tool_call_id"]}
    if calls := fields["tool_calls"]:
        made = [{"id": call.id, "type": "function", "function": call.function.__dict__} for call in calls]
        return {"role": role, "content": content, "tool_calls": made}
    return {"role": role, "content": content}


def chat_row(row: Row) -> tuple[Json, Losses]:
    chat = atif_to_chat(row.trajectory)
    losses = chat.losses
    messages = [openai_message(message, losses) for message in chat.messages]
    return row.fields | {"losses": losses.entries(), "messages": messages, "tools": chat.tools or []}, losses


def chat_line(row: Row) -> Line:
    fields, losses = chat_row(row)
    return jsonio.dumps(fields), losses


def responses_line(row: Row) -> Line:
    conversation = atif_to_responses(row.trajectory)
    losses = conversation.losses
    fields = row.fields | {
        "losses": losses.entries(),
        "items": conversation.items,
        "responses": conversation.responses or [],
        "tools": conversation.tools or [],
    }
    return jsonio.dumps(fields, members_of), losses


def document_of(rows: list[Row]) -> AtifTrajectory:
    """The trajectory of all of a trace's rows, with the trace id and each row's fields and losses in `extra`."""
    copies: dict[int, AtifTrajectory] = {}
    for row in reversed(rows):
        trajectory = row.trajectory
        extra = (trajectory.extra or {}) | {ROW_FACTS: row.fields | {"losses": trajectory.losses.entries()}}
        if row is rows[0]:
            extra[slots.TRACE_ID] = row.fields["trace_id"]
        children = [copies[id(child)] for child in trajectory.subagent_trajectories or ()]
        copies[id(trajectory)] = trajectory.model_copy(
            update={"extra": extra, "subagent_trajectories": children or None}
        )
    return copies[id(rows[0].trajectory)]


def atif_line(rows: list[Row]) -> Line:
    return document_of(rows).to_json().encode(), rows[0].trajectory.all_losses()


def otel_size(trajectory: AtifTrajectory) -> int:
    """Roughly the bytes of its OTel line, in which each model call's span repeats the whole history."""
    total = 0
    for each in trajectory.walk():
        history = 0
        for step in each.steps:
            history += len(jsonio.dumps([step.message, step.tool_calls, step.observation], members_of))
            total += history * (step.source == "agent")
    return total


def otel_line(rows: list[Row]) -> Line:
    trace = atif_to_otel(document_of(rows))
    losses = rows[0].trajectory.all_losses()
    losses.cover(trace.losses)
    losses.pop(Loss.METADATA_DROPPED, None)
    return jsonio.dumps(otel_to_otlp(trace)), losses
