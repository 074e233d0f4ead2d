"""Threads that another conversation could have left just the same. Their rows are marked as uncertain."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Final

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, Thread, same_prompt
from spanloom.reconstruct.link import DISTINCTIVE
from spanloom.reconstruct.pieces import ASSISTANT, Piece, is_silent, keys, squeezed
from spanloom.reconstruct.rewordings import tidied

_REACH: Final = 4
"""How many threads that end in one reply are compared with each history, which keeps the work linear."""


def doubt_order(calls: list[Call]) -> None:
    """With no times and a trimmed or cut history, a reply that was given twice looks like one recorded twice."""
    is_partial = any(map(_is_partial, calls))
    if not is_partial or all(one.start != other.start for one, other in pairwise(calls)):
        return
    repliers: dict[Hashable, Call] = {}
    for call in calls:
        for piece in () if call.gave_no_answer else call.reply_pieces:
            other = repliers.setdefault((piece.key, piece.call_id), call)
            if other is not call and other.start == call.start and not is_silent(piece):
                call.losses[Loss.READING_UNCERTAIN] = other.losses[Loss.READING_UNCERTAIN] = 1


def doubt_last_reply(thread: Thread) -> None:
    """A tracer that keeps only the last chunk of a stream leaves a final reply with fewer characters than tokens."""
    last = thread[-1]
    if any(call.lost_text for call in thread) and not last.calls_tools:
        tokens = (last.facts.tokens.completion or 0) - (last.facts.tokens.reasoning or 0)
        if sum(len(piece.text) for piece in last.reply_pieces) < tokens:
            last.losses[Loss.READING_UNCERTAIN] = 1


def doubt_split(threads: list[Thread]) -> None:
    """One thread's last reply in another's history, where no link explains it, shows one conversation cut in two."""
    endings: dict[Hashable, list[Thread]] = {}
    for thread in threads if len(threads) > 1 else ():
        if last := next((call for call in reversed(thread) if not call.gave_no_answer), None):
            piece = last.reply_pieces[-1]
            endings.setdefault((piece.key, piece.call_id), []).append(thread)
    for thread in threads if endings else ():
        for call in thread:
            for at, piece in enumerate(call.pieces):
                for other in endings.get((piece.key, piece.call_id), [])[:_REACH]:
                    # A reply such as "OK." may be earlier in the history too. That counts if the other began midway.
                    is_unexplained = at >= call.at or other[0].trimmed or _opens_with_reply(other[0])
                    if other is not thread and is_unexplained and _may_continue(call, other[-1]):
                        call.losses[Loss.READING_UNCERTAIN] = other[-1].losses[Loss.READING_UNCERTAIN] = 1


def doubt_pasted_replies(calls: list[Call]) -> None:
    """A reply that comes back inside a longer text: a scratchpad, or a history flattened into one message.

    Nothing marks the turns in such a text, so a row would repeat them or leave out what stands between them.
    """
    for earlier, call in pairwise([each for each in calls if not each.gave_no_answer]):
        is_replayed = call.reply_found and call.before is earlier
        if not is_replayed and call.follows(earlier) and _has_pasted_reply(call, earlier):
            earlier.losses[Loss.READING_UNCERTAIN] = 1
            if call.before or len(call.pieces) > 1:  # A lone message is in the same row, or has each turn once.
                call.losses[Loss.READING_UNCERTAIN] = 1


def _has_pasted_reply(call: Call, earlier: Call) -> bool:
    reply, sent = earlier.reply_pieces[-1], earlier.pieces[-_REACH:]
    said = tidied(reply.text)
    if reply.kind != ASSISTANT or not (" " in said or len(said) >= DISTINCTIVE):
        return False
    said = squeezed(said)
    is_related = call.before is not None or keys(call.pieces[:1]) == keys(earlier.pieces[:1])
    for piece in call.pieces[-_REACH:]:
        _, found, rest = squeezed(piece.text).rpartition(said)
        if not found or piece.key == reply.key or piece.key in keys(sent):
            continue
        if any(_has_grown(each, piece, said) for each in sent) or (is_related and "Observation" in rest):
            return True
        if is_related and piece.kind == ASSISTANT and same_prompt(call, earlier):
            # An edit is harmless, unless it hid the link or it is all that the call has to answer.
            return call.before is not earlier or (bool(rest) and piece is call.pieces[-1])
    return False


def _has_grown(old: Piece, new: Piece, reply: str) -> bool:
    """Whether a text opens as an earlier one does, keeps nearly all its words, and has gained the reply."""
    if old.kind != new.kind or not old.text or not new.text.startswith(old.text[:10]):
        return False
    words = set(old.text.split())
    has_gained = squeezed(new.text).count(reply) > squeezed(old.text).count(reply)
    return has_gained and 10 * len(words - set(new.text.split())) <= len(words)


def doubt_repeated_turn(threads: list[Thread]) -> None:
    """A window over a turn that repeats an earlier one looks like a fork from that earlier turn, or a draft of it.

    The call then comes after the whole of a thread with windows, and the last reply in its history is that thread's.
    """
    homes = {call: thread for thread in threads for call in thread} if len(threads) > 1 else {}
    windowed = {thread[0] for thread in threads if homes and any(map(_is_partial, thread))}
    for thread in threads if windowed else ():
        first = thread[0]
        related = ([first.before] if first.before else []) + (first.same_input or [])[:_REACH]
        stems = [homes[call] for call in related if call in homes]
        said = next((piece for piece in reversed(first.pieces) if piece.kind == ASSISTANT), None)
        for stem in stems if said else ():
            last = stem[-1]
            is_repeated = said and last.reply_pieces and last.reply_pieces[-1].key == said.key
            if stem is not thread and stem[0] in windowed and is_repeated and first.follows(last):
                first.losses[Loss.READING_UNCERTAIN] = last.losses[Loss.READING_UNCERTAIN] = 1


def doubt_forks(threads: list[Thread]) -> None:
    """Where histories are trimmed or cut, what looks like a fork is more likely a link to the wrong call."""
    forks = [thread for thread in threads if thread[0].before and not thread[-1].is_aside]
    homes = {call: number for number, thread in enumerate(threads) for call in thread} if forks else {}
    partial = {number for call, number in homes.items() if _is_partial(call)}
    for fork in forks:
        if (stem := fork[0].before) and (homes[fork[0]] in partial or homes[stem] in partial):
            fork[0].losses[Loss.READING_UNCERTAIN] = stem.losses[Loss.READING_UNCERTAIN] = 1


def _is_partial(call: Call) -> bool:
    is_window = (call.trimmed or _opens_with_reply(call)) and not call.facts.previous_response_id
    return bool(is_window) or Loss.INPUT_CUT in (call.span.input_losses or ())


def _opens_with_reply(call: Call) -> bool:
    return bool(call.pieces) and call.pieces[0].kind != "user"


def _may_continue(call: Call, earlier: Call) -> bool:
    are_drafts = call.is_aside or earlier.is_aside
    return call.follows(earlier) and not are_drafts and same_prompt(call, earlier)


def doubt_choice(main: Thread, threads: list[Thread]) -> None:
    """Other threads that may be one conversation would together be longer than the main one."""
    unsure = [each for each in threads if any(Loss.READING_UNCERTAIN in call.losses for call in each)]
    if len(unsure) > 1 and sum(map(len, unsure)) >= len(main):
        main[0].losses[Loss.READING_UNCERTAIN] = 1


def doubt_lost_opening(main: Thread, others: list[Thread]) -> None:
    """Per-turn input that could not be joined to the turns before it, which are then missing from the main row."""
    first = main[0]
    if first.before or any(message.role == ASSISTANT for message in first.history):
        return
    if any(thread is not main and _may_be_earlier_turn(thread[-1], first) for thread in others):
        first.losses[Loss.READING_UNCERTAIN] = 1


def _may_be_earlier_turn(last: Call, first: Call) -> bool:
    """Whether it has the same conversation id and prompt, or the same parent and a prompt that lacks a reminder."""
    if last.is_aside or not first.follows(last) or last.facts.agent != first.facts.agent:
        return False
    if first.facts.conversation and first.facts.conversation == last.facts.conversation and same_prompt(first, last):
        return True
    has_reminder = 0 < len(last.prompt) < len(first.prompt) and first.prompt[: len(last.prompt)] == last.prompt
    return has_reminder and first.parent_id == last.parent_id and first.history != last.history
