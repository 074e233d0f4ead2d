"""Which conversations are fit to train on, and how OpenAI's fine-tuning and TRL want them written."""

import re
from enum import StrEnum

import orjson

from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.content import plain_text, tool_call
from spanloom.formats.outcome import has_failed, was_retried
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses, Severity
from spanloom.rows.summary import Row

_OPENAI_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Exclusion(StrEnum):
    """The closed set of `reason` values in `excluded/`, in the order in which they are looked for."""

    SIDE_CALL = "side_call"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
    CONTENT_LOSS = "content_loss"
    UNPAIRED_CALL = "unpaired_call"
    NO_FINAL_ANSWER = "no_final_answer"
    NO_PROMPT = "no_prompt"
    INVALID_ARGUMENTS = "invalid_arguments"
    INVALID_TOOL_NAME = "invalid_tool_name"
    HAS_IMAGE = "has_image"
    NUMBER_TOO_LARGE = "number_too_large"


class Unfit(ValueError):
    """A row that a training set leaves out. `detail` never quotes message content."""

    def __init__(self, reason: Exclusion, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


def check_fit(row: Row, chat: Json, losses: Losses) -> None:
    """Raises `Unfit` unless any training set can take the row, given as `chat_row` makes it."""
    messages, status = chat["messages"], chat["status"]
    if row.is_side_call or (row.trajectory.extra or {}).get(slots.KIND) == "side":
        raise Unfit(Exclusion.SIDE_CALL, "It is a judge's, a tool's or another call beside the agent's conversation.")
    if status == "failed":
        raise Unfit(Exclusion.FAILED, "The last model call failed.")
    lost = ", ".join(
        sorted(loss for loss in losses if loss.severity is Severity.CONTENT or loss is Loss.ANSWER_STOPPED)
    )
    if status == "incomplete":
        raise Unfit(Exclusion.INCOMPLETE, f"The transcript is not whole{lost and ': '}{lost}.")
    if lost:
        raise Unfit(Exclusion.CONTENT_LOSS, f"Content was lost: {lost}.")
    _check_pairing(messages)
    if not messages or messages[-1]["role"] != "assistant" or not (messages[-1]["content"] or "").strip():
        raise Unfit(Exclusion.NO_FINAL_ANSWER, "The last message is not an assistant's, or is empty.")
    if not any(message["role"] in ("system", "user") for message in messages):
        raise Unfit(Exclusion.NO_PROMPT, "There is no system or user message.")


def _check_pairing(messages: list[Json]) -> None:
    """Each call has exactly one result, among the messages that directly follow it."""
    waiting: set[str] = set()
    for number, message in enumerate(messages):
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Unfit(Exclusion.UNPAIRED_CALL, f"messages[{number}] answers no open call.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        elif calls := message.get("tool_calls"):
            waiting = {call["id"] for call in calls}
            if len(waiting) < len(calls):
                raise Unfit(Exclusion.UNPAIRED_CALL, f"Two calls of messages[{number}] share an id.")
    if waiting:
        raise Unfit(Exclusion.UNPAIRED_CALL, f"{len(waiting)} tool call(s) have no result.")


def _arguments(call: Json) -> Json:
    faults = Losses()
    parsed = tool_call("", "", call["function"]["arguments"], faults).arguments
    if faults:
        raise Unfit(Exclusion.INVALID_ARGUMENTS, "The arguments of a tool call are not a JSON object.")
    return parsed


def _with_arguments(call: Json, arguments: str | Json) -> Json:
    return call | {"function": {"name": call["function"]["name"], "arguments": arguments}}


def openai_sft_row(chat: Json) -> Json:
    """Only the keys that the fine-tuning format allows. Raises `Unfit`."""
    messages, functions = [], list(chat["tools"])
    for message in chat["messages"]:
        if calls := message.get("tool_calls"):
            functions += calls
            made = [
                call if _arguments(call) or call["function"]["arguments"] else _with_arguments(call, "{}")
                for call in calls
            ]
            message = {name: value for name, value in message.items() if value is not None} | {"tool_calls": made}
        messages.append(message)
    if not all(_OPENAI_NAME.fullmatch(each["function"]["name"]) for each in functions):
        raise Unfit(Exclusion.INVALID_TOOL_NAME, "OpenAI takes tool names of up to 64 letters, digits, _ and -.")
    return {"messages": messages, "tools": chat["tools"]} if chat["tools"] else {"messages": messages}


def trl_row(row: Row, chat: Json, losses: Losses, *, reasoning: bool, images: bool) -> tuple[Json, Losses]:
    """The chat row as chat templates need it: object arguments, named results and no null. Raises `Unfit`."""
    messages: list[Json] = []
    names: dict[str, str] = {}
    for message in chat["messages"]:
        message = message | {"content": _template_content(message["content"], images=images)}
        if calls := message.get("tool_calls"):
            names = {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = [_with_arguments(call, _arguments(call)) for call in calls]
        elif message["role"] == "tool":
            message["name"] = names[message["tool_call_id"]]
        messages.append(message)
    if reasoning:
        losses = Losses(losses)
        _add_reasoning(messages, row.trajectory, losses)
    tools = [tool | {"function": _in_full(tool["function"])} for tool in chat["tools"]]
    _check_loadable([tools, [message.get("tool_calls") for message in messages]])
    return chat | {"losses": losses.entries(), "messages": messages, "tools": tools}, losses


def _check_loadable(values: list[object]) -> None:
    """`datasets` refuses a whole file for one integer beyond 64 bits, which is also where orjson stops."""
    try:
        orjson.dumps(values)
    except orjson.JSONEncodeError:
        raise Unfit(Exclusion.NUMBER_TOO_LARGE, "Arguments or tools hold an integer beyond 64 bits.") from None


def _in_full(function: Json) -> Json:
    """Many templates read these members without asking whether they are there."""
    parameters = function.get("parameters") or {"type": "object"}
    return function | {
        "description": function.get("description", ""),
        "parameters": parameters if "properties" in parameters else parameters | {"properties": {}},
    }


def _template_content(content: str | list[Json] | None, *, images: bool) -> str | list[Json]:
    if not isinstance(content, list):
        return content or ""
    if all(part["type"] == "text" for part in content):
        return "\n".join(part["text"] for part in content)
    if not images:
        raise Unfit(Exclusion.HAS_IMAGE, "A text model's template would refuse or drop the image. See trl.images.")
    return [
        part if part["type"] == "text" else {"type": "image", "image": part["image_url"]["url"]} for part in content
    ]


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
    if len(steps) != len(turns):  # Carried items made messages of their own. Left out is better than misplaced.
        return
    for step, turn in zip(steps, turns, strict=True):
        if step.reasoning_content:
            turn["reasoning_content"] = step.reasoning_content
            losses.add(Loss.REASONING_DROPPED, -1)
    if not losses.get(Loss.REASONING_DROPPED, 1):
        del losses[Loss.REASONING_DROPPED]
