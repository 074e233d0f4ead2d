"""`trl`: the conversations that are fit to train on, as TRL and Hugging Face chat templates take them."""

from functools import partial

import orjson

from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.content import plain_text
from spanloom.formats.outcome import has_failed, was_retried
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.outputs.base import Output, Reader, Trace, Written, read_row
from spanloom.outputs.chat import TOOLS, messages_schema
from spanloom.outputs.shapes import ANY_OBJECT, TEXT, list_of, row_schema, typed
from spanloom.outputs.training import write_training_set
from spanloom.rows.conversations import Conversation
from spanloom.rows.documents import trajectory_of_rows
from spanloom.rows.models import ExclusionReason
from spanloom.rows.options import Trl
from spanloom.rows.training import Unfit, parsed_arguments, with_arguments


def _write(trace: Trace) -> Written:
    return write_training_set("trl", trace, partial(_row, trace.options.trl))


def _row(options: Trl, conversation: Conversation, chat: Json, losses: Losses) -> tuple[Json, Losses]:
    """The chat row as chat templates need it: object arguments, named results and no null. Raises `Unfit`."""
    messages: list[Json] = []
    names: dict[str, str] = {}
    images: list[str] | None = [] if options.images else None
    for message in chat["messages"]:
        message = message | {"content": _template_content(message["content"], images)}
        if calls := message.get("tool_calls"):
            names = {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = [with_arguments(call, parsed_arguments(call)) for call in calls]
        elif message["role"] == "tool":
            message["name"] = names[message["tool_call_id"]]
        messages.append(message)
    if options.reasoning:
        losses = Losses(losses)
        _add_reasoning(messages, conversation.trajectory, losses)
    tools = [tool | {"function": _in_full(tool["function"])} for tool in chat["tools"]]
    _check_loadable([tools, [message.get("tool_calls") for message in messages]])
    for message in messages if images else ():  # TRL would put every image again before a user's plain text.
        if message["role"] == "user" and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
    row = chat | {"losses": losses.entries(), "messages": messages, "tools": tools}
    return row if images is None else row | {"images": images}, losses


def _check_loadable(values: list[object]) -> None:
    """`datasets` refuses a whole file for one integer beyond 64 bits, which is also where orjson stops."""
    try:
        orjson.dumps(values)
    except orjson.JSONEncodeError:
        raise Unfit(ExclusionReason.NUMBER_TOO_LARGE, "Arguments or tools hold an integer beyond 64 bits.") from None


def _in_full(function: Json) -> Json:
    """Many templates read these members without asking whether they are there."""
    parameters = function.get("parameters") or {"type": "object"}
    return function | {
        "description": function.get("description", ""),
        "parameters": parameters if "properties" in parameters else parameters | {"properties": {}},
    }


def _template_content(content: str | list[Json] | None, images: list[str] | None) -> str | list[Json]:
    """Each image is added to `images`, the column where TRL looks for it, and leaves a placeholder."""
    if not isinstance(content, list):
        return content or ""
    if all(part["type"] == "text" for part in content):
        return "\n".join(part["text"] for part in content)
    if images is None:
        raise Unfit(
            ExclusionReason.HAS_IMAGE, "A text model's template would refuse or drop the image. See trl.images."
        )
    images += [part["image_url"]["url"] for part in content if part["type"] != "text"]
    return [part if part["type"] == "text" else {"type": "image"} for part in content]


def _add_reasoning(messages: list[Json], trajectory: AtifTrajectory, losses: Losses) -> None:
    """Each agent step that says or calls something, and was not retried, became one assistant message."""
    steps = [
        step
        for step in trajectory.steps
        if step.source == "agent"
        and (step.tool_calls or plain_text(step.message, Losses()))
        and not (step.extra and has_failed(step.extra) and was_retried(trajectory.steps, step))
    ]
    turns = [each for each in messages if each["role"] == "assistant" and (each["content"] or "tool_calls" in each)]
    if len(steps) != len(turns):  # Some step became several messages, so reasoning could land on the wrong one.
        return
    for step, turn in zip(steps, turns, strict=True):
        if step.reasoning_content:
            turn["reasoning_content"] = step.reasoning_content
            losses.add(Loss.REASONING_DROPPED, -1)
    if not losses.get(Loss.REASONING_DROPPED, 1):
        del losses[Loss.REASONING_DROPPED]


def _schemas() -> dict[str, Json]:
    messages = messages_schema(
        media=typed("image"),
        arguments=ANY_OBJECT,
        assistant={"content": TEXT},
        optional={"reasoning_content": TEXT},
        tool={"name": TEXT},
    )
    schema = row_schema(messages=messages, tools=TOOLS)
    return {"trl": schema | {"properties": schema["properties"] | {"images": list_of(TEXT)}}}


def _trajectory(row: Json) -> AtifTrajectory:
    images = iter(row.pop("images", ()))  # Rows that 0.1.0 wrote hold each image in its part.
    for part in (part for each in row["messages"] if type(each["content"]) is list for part in each["content"]):
        if part["type"] == "image":
            part.update(type="image_url", image_url=part.pop("image", None) or next(images))
    return trajectory_of_rows([row], "chat")


OUTPUT = Output(_write, _schemas, Reader(read_row, _trajectory, rank=5), is_dataset=True)
