"""`eval`: one row per recorded turn, shaped as evaluatorq's data points: `inputs`, and the `expected_output`."""

from collections.abc import Iterator

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.formats.atif import AtifStep, AtifTrajectory
from spanloom.formats.outcome import has_failed, was_retried
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.outputs.base import Output, Trace, Written
from spanloom.outputs.chat import IMAGE_URL, TOOLS, chat_row, messages_schema, openai_messages
from spanloom.outputs.shapes import TEXT, nullable, record, row_schema
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Exclusion, ExclusionReason
from spanloom.rows.replays import replayed_steps

_ABOUT = ("trace_id", "status", "scores")
"""A data point keeps only `inputs` and `expected_output`, so these fields are repeated in `inputs`."""


def _messages_of(step: AtifStep, trajectory: AtifTrajectory) -> list[Json]:
    """A step holds its own tool results, so it converts by itself. Its losses are counted on the whole conversation."""
    return openai_messages(trajectory.model_copy(update={"steps": [step]}), Losses())


def _turns(conversation: Conversation) -> Iterator[tuple[int, list[Json], Json]]:
    """For each recorded reply: its number among all the replies, the messages before it, and the reply."""
    trajectory = conversation.trajectory
    steps, number = trajectory.steps, 0
    history: list[Json] = []
    for step, is_replayed in zip(steps, replayed_steps(conversation), strict=True):
        failed = bool(step.extra and has_failed(step.extra))
        if failed and was_retried(steps, step):
            continue
        is_recorded = not (is_replayed or failed or step.llm_call_count == 0)
        for message in _messages_of(step, trajectory):
            if message["role"] == "assistant":
                number += 1
                if is_recorded and (message["content"] or "tool_calls" in message):
                    yield number, history, message
            history.append(message)


def _lines(conversation: Conversation) -> Iterator[bytes]:
    chat = chat_row(conversation)[0]
    fields = {name: value for name, value in chat.items() if name not in ("messages", "tools")}
    about = {name: chat[name] for name in _ABOUT}
    for number, history, reply in _turns(conversation):
        expected = reply if "tool_calls" in reply else reply["content"]
        inputs = {"messages": history, "tools": chat["tools"], "recorded_output": expected} | about
        own = {"id": make_id(chat["id"], "turn", number), "row_id": chat["id"], "turn": number}
        yield jsonio.dumps(fields | own | {"inputs": inputs, "expected_output": expected})


def _write(trace: Trace) -> Written:
    written, size, most = Written(), 0, trace.options.limits.trace_mb

    def exclude(conversation: Conversation, reason: ExclusionReason, detail: str) -> None:
        written.exclusions.append(Exclusion("eval", reason, detail, conversation.row.trace_id, conversation.row.id))

    for conversation in trace.kept:
        if conversation.row.side_call and "side" not in trace.options.filter.kinds:
            exclude(conversation, ExclusionReason.SIDE_CALL, "It is a judge's, a tool's or another side call.")
            continue
        before = len(written.lines)
        for line in _lines(conversation):
            written.add(line, chat_row(conversation)[1])
            if (size := size + len(line)) > most * 1e6:
                detail = f"As eval rows, where each turn repeats the history, it is over limits.trace_mb ({most:g})."
                raise Rejected(Reason.TRACE_TOO_LARGE, detail)
        if conversation.row.status == "failed":
            exclude(conversation, ExclusionReason.FAILED, "The last model call failed, so that turn has no row.")
        elif len(written.lines) == before:
            exclude(conversation, ExclusionReason.NO_FINAL_ANSWER, "No reply of the model is recorded.")
    return written


def _schemas() -> dict[str, Json]:
    assistant = {"content": nullable("string")}
    messages = messages_schema(media=IMAGE_URL, arguments=TEXT, assistant=assistant, optional={}, tool={})
    reply = {"anyOf": [TEXT, messages["items"]["anyOf"][2]]}
    about = {name: row_schema()["properties"][name] for name in _ABOUT}
    inputs = record({"messages": messages, "tools": TOOLS, "recorded_output": reply, **about})
    return {"eval": row_schema(row_id=TEXT, turn={"type": "integer"}, inputs=inputs, expected_output=reply)}


OUTPUT = Output(_write, _schemas)
