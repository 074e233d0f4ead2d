"""The training gate: which conversations are fit to train on, in any format."""

from spanloom.formats.content import tool_call
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses, Severity
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import ExclusionReason, Row
from spanloom.rows.terminal import FINISH


class Unfit(ValueError):
    """A row that a training set leaves out. `detail` never quotes message content."""

    def __init__(self, reason: ExclusionReason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


def _finishes(message: Json) -> bool:
    """Whether it is the call with which Harbor's Terminus agent ends a run."""
    calls = message.get("tool_calls")
    return bool(calls and calls[-1]["function"]["name"] == FINISH)


def without_last_observation(conversation: Conversation, messages: list[Json], losses: Losses) -> list[Json]:
    """The messages, less what the environment showed after a finished run's last turn. No model ever read that.

    An ATIF harness such as Terminus records an observation, with no call id, after every step including the last.
    """
    if Loss.RESULT_AS_MESSAGE not in losses and Loss.RESULT_PAIRED not in losses:
        return messages
    step = conversation.trajectory.steps[-1]
    last = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    if step.source != "agent" or not step.observation or last < 0:
        return messages
    has_ended = _finishes(messages[last]) if step.tool_calls else step.message and "tool_calls" not in messages[last]
    return messages[: last + 1] if has_ended else messages


def check_row(row: Row, losses: Losses) -> None:
    """The part of `check_fit` that needs no messages."""
    status = row.status
    if row.side_call:
        raise Unfit(
            ExclusionReason.SIDE_CALL, "It is a judge's, a tool's or another call beside the agent's conversation."
        )
    if status == "failed":
        raise Unfit(ExclusionReason.FAILED, "The last model call failed.")
    lost = ", ".join(
        sorted(loss for loss in losses if loss.severity is Severity.CONTENT or loss is Loss.ANSWER_STOPPED)
    )
    if status == "incomplete":
        raise Unfit(ExclusionReason.INCOMPLETE, f"The transcript is not whole{lost and ': '}{lost}.")
    if lost:
        raise Unfit(ExclusionReason.CONTENT_LOSS, f"Content was lost: {lost}.")


def check_fit(conversation: Conversation, messages: list[Json], losses: Losses) -> None:
    """Raises `Unfit` unless any training set can take the conversation, given its chat messages and losses."""
    check_row(conversation.row, losses)
    finishes = bool(messages) and _finishes(messages[-1]) and Loss.RESULT_PAIRED in losses
    _check_pairing(messages[:-1] if finishes else messages)
    if not messages or messages[-1]["role"] != "assistant" or not (finishes or (messages[-1]["content"] or "").strip()):
        raise Unfit(ExclusionReason.NO_FINAL_ANSWER, "The last message is not an assistant's, or is empty.")
    if not any(message["role"] in ("system", "user") for message in messages):
        raise Unfit(ExclusionReason.NO_PROMPT, "There is no system or user message.")


def _check_pairing(messages: list[Json]) -> None:
    """Each call has exactly one result, among the messages that directly follow it."""
    waiting: set[str] = set()
    for number, message in enumerate(messages):
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Unfit(ExclusionReason.UNPAIRED_CALL, f"messages[{number}] answers no open call.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        elif calls := message.get("tool_calls"):
            waiting = {call["id"] for call in calls}
            if len(waiting) < len(calls):
                raise Unfit(ExclusionReason.UNPAIRED_CALL, f"Two calls of messages[{number}] share an id.")
    if waiting:
        raise Unfit(ExclusionReason.UNPAIRED_CALL, f"Tool calls with no result: {len(waiting)}.")


def parsed_arguments(call: Json) -> Json:
    """Raises `Unfit` unless they are a JSON object."""
    faults = Losses()
    parsed = tool_call("", "", call["function"]["arguments"], faults).arguments
    if faults:
        raise Unfit(ExclusionReason.INVALID_ARGUMENTS, "The arguments of a tool call are not a JSON object.")
    return parsed


def with_arguments(call: Json, arguments: str | Json) -> Json:
    return call | {"function": {"name": call["function"]["name"], "arguments": arguments}}
