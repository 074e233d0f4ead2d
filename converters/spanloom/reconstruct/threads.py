"""The calls of one scope, as threads: each a run of calls that continue one another."""

from collections.abc import Container
from typing import Final

from spanloom.formats.otel import NEVER, OtelMessage, OtelSpan
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.align import align
from spanloom.reconstruct.blanks import place_blanks
from spanloom.reconstruct.calls import Call, Thread, differ, same_prompt
from spanloom.reconstruct.copies import drop_sibling_copies
from spanloom.reconstruct.doubts import (
    doubt_forks,
    doubt_last_reply,
    doubt_order,
    doubt_pasted_replies,
    doubt_repeated_turn,
    doubt_split,
)
from spanloom.reconstruct.drafts import group_same_inputs, is_asked_again, mark_drafts
from spanloom.reconstruct.link import DISTINCTIVE, Linker, in_link_order, successors
from spanloom.reconstruct.mend import choose_answers, mend_inputs, part_answers
from spanloom.reconstruct.pieces import ASSISTANT, COMPACTION, SAID_BY_MODEL, Splitter, keys
from spanloom.reconstruct.rewordings import match_retries, match_rewordings
from spanloom.reconstruct.tool_runs import ToolRuns

_OPEN_THREADS: Final = 8
"""How many recent threads under one parent span a call may be joined to."""


def threads_of(calls: list[Call], tools: list[OtelSpan], copies: list[Call], losses: Losses) -> list[Thread]:
    """Aligned threads, in order of their first calls. Calls that turn out to be copies are added to `copies`."""
    numbered = calls[0].facts.ordinal is not None and all(call.facts.ordinal is not None for call in calls)
    calls = sorted(calls, key=(lambda call: (call.facts.ordinal, *call.order())) if numbered else Call.order)
    if _is_one_run(calls, numbered=numbered):
        return [calls]
    blanks = [call for call in calls if call.is_blank]
    calls = [call for call in calls if not call.is_blank]
    for call in calls:
        call.split()
        call.new_input, call.retried = call.history, False
    calls, sibling_copies = drop_sibling_copies(calls)
    copies += sibling_copies
    choose_answers(calls)
    part_answers(calls)
    if any(call.input_gap for call in calls):
        mend_inputs(_ranked(calls, numbered=numbered))
    match_rewordings(calls)
    calls = _ranked(calls, numbered=numbered)
    match_retries(calls)
    linker, runs = Linker(calls), ToolRuns(tools)
    linker.link_all()
    group_same_inputs(linker, runs)
    threads = _branches(calls)
    for thread in threads:
        align(thread, runs)
        doubt_last_reply(thread)
    doubt_order(calls)
    doubt_pasted_replies(calls)
    threads = _join(threads)
    mark_drafts(threads)
    doubt_split(threads)
    doubt_forks(threads)
    doubt_repeated_turn(threads)
    place_blanks(threads, blanks, losses)
    for call in calls:
        call.same_input = None  # It holds the call itself, which would keep the trace in memory until a collection.
    return threads


def _ranked(calls: list[Call], *, numbered: bool) -> list[Call]:
    """Sort and number the calls. At equal times, the one whose history has fewer pieces comes first."""
    if not numbered:
        calls = sorted(calls, key=lambda call: (call.start, call.end, len(call.pieces), not call.failed))
    for rank, call in enumerate(calls):
        call.rank = rank
    return calls


def _same_turn(reply: list[OtelMessage], replay: list[OtelMessage], splitter: Splitter) -> bool:
    if len(reply) == len(replay) == 1 and reply[0] is replay[0]:
        return True
    said, replayed = splitter.split(reply), splitter.split(replay)
    return keys(said) == keys(replayed) and [piece.call_id for piece in said] == [piece.call_id for piece in replayed]


def _is_one_run(calls: list[Call], *, numbered: bool) -> bool:
    """Whether each history is the previous call's input and reply plus new input. This common case needs no search.

    `numbered` calls were written from an ATIF trajectory, so their order is known and fewer checks apply.
    """
    before = calls[0]
    if before.is_blank and not numbered:
        return False
    for call in calls[1:]:
        history, asked = call.history, len(before.history)
        stop = asked + len(before.reply)
        if call.input_gap or before.input_gap or history[:asked] != before.history:
            return False
        if not _same_turn(before.reply, history[asked:stop], call.splitter):
            if not (numbered and before.failed):
                return False
            stop = asked
        call.new_input = history[stop:]
        if not numbered:
            if before.reply_gap or before.failed or not before.reply:
                return False
            for message in call.new_input:
                if message.role == ASSISTANT:
                    return False
        before = call
    return True


def _preference(
    option: Call, before: Call, outcome: Call, answers: int, continued: Container[Call | None]
) -> tuple[int, ...]:
    """The longest branch wins, then the earliest. Among a turn's drafts, a continued one wins, then the last."""
    rank = outcome.same_input[0].rank if outcome.same_input else option.rank
    return answers, same_prompt(option, before), -rank, outcome in continued, outcome.rank


def _branches(calls: list[Call]) -> list[Thread]:
    """Turn links into threads. If several calls continue one call, the longest branch stays in its thread."""
    after = successors(calls)
    answers: dict[Call, int] = {}  # How many answers the longest branch from each call has.
    outcomes: dict[Call, Call] = {}  # The call itself, or for a failed attempt the retry that succeeded.
    for call in reversed(in_link_order(after)):
        answers[call] = (not call.gave_no_answer) + max((answers[later] for later in after.get(call, ())), default=0)
        outcomes[call] = outcomes[after[call][-1]] if call.gave_no_answer and call in after else call
    threads, heads = [], list(after.get(None, ()))
    for call in heads:
        thread = [call]
        while options := after.get(call):
            successor = options[0]
            if len(options) > 1:
                successor = max(
                    options, key=lambda each: _preference(each, thread[-1], outcomes[each], answers[each], after)
                )
            for option in options:
                if option is successor:
                    continue
                if answers[option] or option.rank > successor.rank or not same_prompt(option, successor):
                    heads.append(option)
                    continue
                attempts = [option]
                for attempt in attempts:
                    attempts += after.get(attempt, ())
                thread += attempts
            thread.append(call := successor)
        threads.append(thread)
    return sorted(threads, key=lambda thread: thread[0].rank)


def _has_history(call: Call) -> bool:
    return any(piece.kind in SAID_BY_MODEL for piece in call.pieces)


def _resends_turns(thread: Thread) -> bool:
    """Whether the last history has an answer and then a user message, which shows that whole histories are sent."""
    kinds = [piece.kind for piece in thread[-1].pieces]
    return ASSISTANT in kinds and "user" in kinds[kinds.index(ASSISTANT) :]


def _may_join(first: Call, last: Call, prompted: Call) -> bool:
    return (
        first.start is not NEVER
        and first.start >= last.end
        and (not first.prompt or same_prompt(first, prompted))
        and not differ(first.facts.conversation, last.facts.conversation)
        and not differ(first.facts.agent, last.facts.agent)
    )


def _is_quoted(last: Call, others: list[Thread]) -> bool:
    """Whether another thread quotes this call's answer in an assistant message, as an agent quotes its planner."""
    answer = last.reply_pieces[-1].text if last.reply_pieces else ""
    later = (other[0] for other in others if other[0].rank > last.rank)
    return len(answer) >= DISTINCTIVE and any(
        piece.kind == ASSISTANT and answer in piece.text for call in later for piece in call.pieces[-_OPEN_THREADS:]
    )


def _join(threads: list[Thread]) -> list[Thread]:
    """Join threads that share no history: per-turn input under one parent span, and restarts after a compaction."""
    joined: list[Thread] = []
    recent: dict[str | None, list[Thread]] = {}
    per_turn: dict[int, Call] = {}  # For each thread of per-turn input, by `id`: the call with its latest prompt.
    redrafted: set[int] = set()  # The threads that open with a second draft.
    extended: set[int] = set()  # The threads that another has been joined to.
    for thread in threads:
        first, host = thread[0], None
        nearby = recent.setdefault(first.parent_id, [])
        if first.before is None and any(piece.kind == COMPACTION for piece in first.pieces):
            hosts = [other for other in nearby or joined[-_OPEN_THREADS:] if first.follows(other[-1])]
            host = max(hosts, key=lambda other: (same_prompt(first, other[-1]), other[-1].rank), default=None)
        elif first.before is None and not _has_history(first) and not _resends_turns(thread):
            hosts = [each for each in nearby if id(each) in per_turn and _may_join(first, each[-1], per_turn[id(each)])]
            hosts = [each for each in hosts if not _is_quoted(each[-1], nearby)]
            drafts = [each for each in hosts if id(each) not in extended and is_asked_again(each, thread)]
            host = None if drafts else max(hosts, key=lambda other: other[-1].rank, default=None)
            redrafted.update([id(thread)] if drafts else ())
            if host:
                first.losses.add(Loss.TURN_JOINED)
                # With per-turn input, equal times hide the order, and a second draft may be a second turn.
                first.losses.add(Loss.READING_UNCERTAIN, first.start == host[-1].start or id(host) in redrafted)
                extended.add(id(host))
        if host is None:
            joined.append(host := thread)
            nearby[:] = [*nearby[1 - _OPEN_THREADS :], thread]
            per_turn[id(host)] = first
        else:
            host += thread
        if _has_history(first) or any(call.resends_history for call in thread):
            per_turn.pop(id(host), None)
        elif first.prompt and id(host) in per_turn:
            per_turn[id(host)] = first
    return joined
