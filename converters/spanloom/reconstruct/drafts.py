"""Successful calls that record the same input.

Usually they are drafts of one turn: the application refused the first reply and asked again. But some tracers record
only the user's message for every call of a tool loop, and then the calls are turns of one conversation.
"""

import re
from collections.abc import Hashable
from typing import Final

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, Thread, differ, media_in, prompt_texts
from spanloom.reconstruct.link import Linker
from spanloom.reconstruct.pieces import SAID_BY_MODEL, TOOL_RESULT, arguments_key, keys, last_turn
from spanloom.reconstruct.tool_runs import ToolRuns

_SHORT: Final = 20
"""A user message of at most this many characters, such as "yes", is one that people do repeat."""
_REPEAT: Final = 4
"""A draft's reply is looked for among this many of the last pieces of its own history."""
_CLOCK: Final = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
"""A time of day, which a system prompt may have anew for each draft."""


def _input_key(call: Call, start: int = 0) -> Hashable:
    results = [piece.message.parts[-1] for piece in call.pieces[start:] if piece.kind == TOOL_RESULT]
    contents = [arguments_key(getattr(part, "response", None)) for part in results]
    return call.facts.previous_response_id, start, *keys(call.pieces[start:]), *contents, *media_in(call)


def group_same_inputs(linker: Linker, runs: ToolRuns) -> None:
    """Link the calls that turn out to be steps of a tool loop, and set `same_input` on the rest."""
    siblings: dict[Call | None, list[Call]] = {}
    for call in linker.calls:
        if not (call.gave_no_answer or call.input_gap):
            siblings.setdefault(linker.answered.get(call), []).append(call)
    for calls in siblings.values():
        groups: dict[Hashable, list[Call]] = {}
        # By system prompt: the latest call, its input, and whether that input can be a whole conversation.
        latest: dict[str, tuple[Call, Hashable, bool]] = {}
        looping: set[Call] = set()
        for call in calls if len(calls) > 1 else ():
            prompt, key = "\n".join(prompt_texts(call.prompt)), _input_key(call)
            earlier, earlier_key, is_whole = latest.get(prompt, (None, key, True))
            is_whole = is_whole and key == earlier_key and earlier not in linker.continued
            is_whole = is_whole or any(piece.kind in SAID_BY_MODEL for piece in call.pieces)
            latest[prompt] = call, key, is_whole
            if earlier and key == earlier_key and earlier not in linker.continued and call.follows(earlier):
                may_loop = earlier in looping or (is_whole and earlier.calls_tools)
                if runs.any_between(earlier, call) or (may_loop and _was_sent_more(earlier, call)):
                    _continue(earlier, call)
                    looping.add(call)
                    continue
            # What comes before the turn that they all continue may be edited, as when a memory is updated.
            start = max(last_turn(call.pieces), 0) if linker.answered.get(call) else 0
            groups.setdefault((_CLOCK.sub("", prompt), _input_key(call, start) if start else key), []).append(call)
        for drafts in groups.values():
            for call in drafts if len(drafts) > 1 else ():
                call.same_input = drafts


def _was_sent_more(earlier: Call, later: Call) -> bool:
    """Whether the token counts show that the second input was longer, though the recorded ones are the same."""
    one, other = earlier.facts, later.facts
    return 0 < (one.tokens.prompt or 0) < (other.tokens.prompt or 0) and not differ(one.model, other.model)


def _continue(earlier: Call, later: Call) -> None:
    """Link `later`, or the failed attempts that led to it, to `earlier`."""
    own_attempts = set()
    attempt = earlier.before
    while attempt and attempt.failed:
        own_attempts.add(attempt)
        attempt = attempt.before
    head = later
    while head.before and head.before.failed and head.before not in own_attempts:
        head = head.before
    head.before, head.at, head.reply_found, head.repeats_input = earlier, len(head.pieces), False, True
    if not earlier.calls_tools:  # Something came between the two, and no reply says what.
        earlier.losses[Loss.CONTENT_MISSING] = 1


def is_asked_again(earlier: Thread, later: Thread) -> bool:
    """Whether a thread opens with another draft of an earlier one's only turn, and not with the user's next message.

    `yes → Sure?` and then `yes → Done.` are two turns: a short message, with no system prompt, follows a question.
    """
    draft, call = earlier[-1], next((each for each in later if not each.gave_no_answer), later[0])
    if not call.same_input or draft.same_input is not call.same_input:
        return False
    is_short = not call.prompt and len(call.pieces) == 1 and len(call.pieces[0].text) <= _SHORT
    return not (is_short and draft.reply_pieces[-1].text.endswith(("?", "\uff1f")))


def mark_drafts(threads: list[Thread]) -> None:
    """Set aside each thread that is only a draft: another call with its input was continued, or came later."""
    continued = {call for thread in threads for call in thread[:-1]}
    standing: dict[int, Call] = {}  # By the `id` of a group.
    for thread in threads:
        last = thread[-1]
        if last.same_input and all(call.retried for call in thread[:-1]):
            if id(last.same_input) not in standing:
                standing[id(last.same_input)] = max(last.same_input, key=lambda call: (call in continued, call.rank))
            last.is_aside = standing[id(last.same_input)] is not last
            # After `Q A Q → A`, the input `Q A Q` may also be a window that has moved on by one turn.
            if last.is_aside and last.reply_pieces[-1].key in keys(last.pieces[-_REPEAT:]):
                standing[id(last.same_input)].losses[Loss.READING_UNCERTAIN] = 1
