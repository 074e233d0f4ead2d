"""Fingerprints of a conversation's replies, which stay the same when a history spells a reply differently.

They ignore white space, Unicode normal form, reasoning, call ids, and how arguments and content parts are written.
They are taken before redaction, which makes different texts alike.
"""

import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from zlib import crc32

from msgspec.structs import replace

from spanloom import jsonio
from spanloom.edges.atif_to_responses import step_times
from spanloom.formats.atif import AtifContent, AtifStep
from spanloom.joining.posts import Mark, Post, Role, Stage
from spanloom.joining.turns import Replies
from spanloom.losses import Loss, Losses
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Row

BY_ID = "id:"
"""How the key of a response id begins. Other keys are hashes of a reply."""
_THINKING = re.compile(r"\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_SHORT_REPLY = 24
"""Many questions get the same reply of under this many bytes, so such a reply's key holds the question too."""
_QUESTION_ENDS = 256
_RECENT = 8
_EARLIER_ANSWERS = 4


def is_sound(row: Row, losses: Losses) -> bool:
    """Whether the messages are all that the model saw. An answer that was stopped short is still what it saw."""
    return not losses.has_content_loss() and (row.status != "incomplete" or Loss.ANSWER_STOPPED in losses)


def plain(content: AtifContent | None) -> bytes:
    if isinstance(content, list):
        content = "".join(part.source.path if part.source else part.text or "" for part in content)
    text = content or ""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
    return text.encode(errors="replace").translate(None, b" \t\r\n")


def plain_reply(step: AtifStep) -> bytes:
    """Text beside tool calls is left out, as histories often drop it."""
    if step.tool_calls:
        return jsonio.canonical([(call.function_name, call.arguments) for call in step.tool_calls])
    said = step.message
    if isinstance(said, str) and (thinking := _THINKING.match(said)):
        said = said[thinking.end() :]
    return plain(said)


def opening_of(steps: list[AtifStep]) -> bytes:
    """The user's first messages and the first answer to them."""
    said = []
    for step in steps:
        if step.source == "user":
            said.append(plain(step.message))
        elif said and step.source == "agent" and step.message and not step.tool_calls:
            said.append(plain_reply(step))
            break
    return b"\0".join(said)


def seconds(time: str | None) -> float:
    """A row's time. One that is unknown counts as the earliest."""
    return datetime.fromisoformat(time).timestamp() if time else 0.0


def _roles(steps: list[AtifStep], replies: Replies) -> dict[int, Role]:
    answers = [position for position in replies.history if not steps[position].tool_calls][-_EARLIER_ANSWERS:]
    roles = dict.fromkeys(answers, Role.EARLIER)
    roles |= dict.fromkeys(replies.history[-1:] + (answers[-1:] if replies.is_guess else []), Role.CONTINUED)
    return roles | dict.fromkeys(replies.recorded, Role.RECORDED)


def marks_of(
    conversation: Conversation, number: int, replies: Replies, owner: str, families: list[str]
) -> Iterator[Mark]:
    """One for each recorded reply, and for the last few of the history. `number` is its place in the trace."""
    row, steps, losses = conversation.row, conversation.trajectory.steps, conversation.trajectory.losses
    roles, all_replies = _roles(steps, replies), {*replies.history, *replies.recorded}
    response_ids = dict(zip(reversed(replies.recorded), reversed(row.response_ids or ()), strict=False))
    began, sound = seconds(row.started_at), is_sound(row, losses)
    exact, prompt, question, calls = sha256(), b"", b"", b""
    recent: list[int] = []
    depth = 0
    for position, step in enumerate(steps):
        if step.source == "system":
            prompt = sha256(prompt + plain(step.message)).digest()[:12]
        elif step.source == "user":
            question, calls = plain(step.message), b""
            exact.update(b"\1" + question)
        elif position in all_replies:
            reply = plain_reply(step)
            exact.update(b"\2" + reply)
            if step.tool_calls:  # With the calls before it, so that a repeated call has a key of its own.
                calls = sha256(calls + reply).digest()
            if (role := roles.get(position)) is not None:
                said = calls + question if step.tool_calls else reply + question if len(reply) < _SHORT_REPLY else reply
                start, end = step_times(step) if role is Role.RECORDED else (began, began)
                yield Mark(
                    role=role,
                    address=(row.trace_id, number, position),
                    start=float(start or began),
                    end=float(end or start or seconds(row.ended_at)),
                    owner=owner,
                    is_main=row.kind == "main",
                    is_sound=sound,
                    is_chained=Loss.HISTORY_ON_SERVER in losses,
                    response_id=response_ids.get(position),
                    reply=sha256(said).hexdigest()[:24],
                    exact=exact.digest()[:12],
                    prompt=prompt,
                    question=_ends(question),
                    recent=recent[-_RECENT:],
                    depth=depth,
                    families=[] if role is Role.RECORDED else families,
                )
            if not step.tool_calls:
                recent += (crc32(question), crc32(reply)) if question else (crc32(reply),)
                depth += 1
            for result in step.observation.results if step.observation else ():
                exact.update(b"\3" + plain(result.content))


def _ends(text: bytes) -> bytes:
    return text if len(text) <= 2 * _QUESTION_ENDS else text[:_QUESTION_ENDS] + text[-_QUESTION_ENDS:]


def mark_posts(marks: list[Mark], previous_response_id: str | None, families: list[str]) -> Iterator[Post]:
    """Each mark goes to the others of its reply, and to those that name its response id."""
    for mark in marks:
        yield Post(Stage.LINK, mark.reply, mark)
        if mark.response_id:
            yield Post(Stage.LINK, BY_ID + mark.response_id, mark)
    if previous_response_id and marks:
        trace_id, number, _ = marks[-1].address
        asking = replace(marks[-1], role=Role.CONTINUED, address=(trace_id, number, -1), families=families)
        yield Post(Stage.LINK, BY_ID + previous_response_id, asking)
