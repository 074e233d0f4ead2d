"""A path through the tree of turns as one conversation, with one row."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from spanloom.formats import slots
from spanloom.formats.atif import AtifAgent, AtifStep, new_observation, new_trajectory
from spanloom.formats.base import with_losses
from spanloom.formats.content import final_metrics
from spanloom.joining.parts import Part
from spanloom.joining.tree import Turn
from spanloom.jsonio import Json, canonical
from spanloom.losses import Loss, Losses
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Row, Usage


def conversation_of(
    path: list[Turn], last: Part, new: list[Turn], *, for_training: bool, is_joined: bool
) -> Conversation:
    """The row takes its ids from `last`, and its usage from the `new` turns: those that no other row holds."""
    steps = _steps(path)
    parts = list(dict.fromkeys(turn.best.part for turn in path))
    losses = Losses()
    for part in parts:
        losses.extend(part.losses)
    row = replace(last.row)
    if is_joined:
        row.trace_ids = row.trace_ids or [row.trace_id]
    if parts != [last] or len(path[-1].parts) > 1:
        _merge(row, path, parts, new)
    if for_training:  # A reply that was stopped short is context here, and no fault of the row.
        losses.pop(Loss.ANSWER_STOPPED, None)
        row.status = "ok"
    trace_id, trajectory_id = last.ids
    trajectory = new_trajectory(
        session_id=row.session_id,
        trajectory_id=trajectory_id,
        agent=_agent(parts, losses),
        steps=steps,
        extra={slots.TRACE_ID: trace_id} if trace_id else None,
    )
    return Conversation(row, with_losses(trajectory, losses))


def _steps(path: list[Turn]) -> list[AtifStep]:
    steps: list[AtifStep] = []
    for turn in path:
        before = turn.best.before
        if before and before is not steps[-1]:
            steps[-1] = _with_results(steps[-1], before)
        steps += turn.best.steps
    for number, step in enumerate(steps, 1):
        step.step_id = number
    return steps


def _with_results(recorded: AtifStep, replayed: AtifStep) -> AtifStep:
    """The reply as it was recorded, with the results that the next call was sent. Call ids may differ between them."""
    ours, theirs = recorded.tool_calls or [], replayed.tool_calls or []
    if not replayed.observation or len(ours) != len(theirs):
        return recorded
    ids: dict[str | None, str] = {a.tool_call_id: b.tool_call_id for a, b in zip(theirs, ours, strict=True)}
    results = [
        result.model_copy(update={"source_call_id": ids.get(result.source_call_id)})
        for result in replayed.observation.results
    ]
    return recorded.model_copy(update={"observation": new_observation(results=results)})


def _agent(parts: list[Part], losses: Losses) -> AtifAgent:
    """With every tool that any of the parts was offered. A tool that is defined again keeps its first definition."""
    agents = list({id(part.agent): part.agent for part in parts}.values())
    if len(agents) == 1:
        return agents[0]
    tools: dict[bytes, Json] = {}
    for tool in (tool for agent in agents for tool in agent.tool_definitions or ()):
        function = tool.get("function")
        name = function.get("name") if isinstance(function, dict) else tool.get("name")
        if tools.setdefault(canonical(name or tool), tool) != tool:
            losses.cover({Loss.TOOL_REDEFINED: 1})
    return agents[-1].model_copy(update={"tool_definitions": list(tools.values()) or None})


def _merge(row: Row, path: list[Turn], parts: list[Part], new: list[Turn]) -> None:
    """Make the last trace's row that of the whole path."""
    rows = [part.row for part in dict.fromkeys(part for turn in path for part in turn.parts)]
    row.trace_ids = list(dict.fromkeys(name for each in rows for name in each.trace_ids or [each.trace_id]))
    row.session_id = row.session_id or next((each.session_id for each in rows if each.session_id), None)
    row.agent = row.agent or next((each.agent for each in reversed(rows) if each.agent), None)
    row.started_at = parts[0].row.started_at or row.started_at
    row.previous_response_id = parts[0].row.previous_response_id
    is_whole = all(part.is_sound and part.row.status != "incomplete" for part in parts)
    row.status = "failed" if parts[-1].row.status == "failed" else "ok" if is_whole else "incomplete"
    row.scores, row.attributes = _latest(each.scores for each in rows), _latest(each.attributes for each in rows)
    if row.tags is not None:
        row.tags = {name: _fired([(each.tags or {}).get(name) for each in rows]) for name in row.tags}
    row.usage, row.response_ids = _usage(new), _response_ids(new)


def _latest(mappings: Iterable[dict[str, Any] | None]) -> dict[str, Any] | None:
    given = [each for each in mappings if each is not None]
    unknown = {name: None for each in given for name in each}
    known = {name: value for each in given for name, value in each.items() if value is not None}
    return unknown | known if given else None


def _fired(verdicts: list[bool | None]) -> bool | None:
    return True if True in verdicts else None if None in verdicts else False


def _usage(turns: list[Turn]) -> Usage:
    """A part's row has the fuller figures, so its steps are added up only where some of them belong to another row."""
    replies = Counter(turn.best.part for turn in turns if turn.best.own)
    whole = [part for part, count in replies.items() if count == len(part.replies.recorded)]
    counted = set(whole)
    usages = [part.row.usage for part in whole]
    if steps := [step for turn in turns if turn.best.part not in counted for step in turn.best.steps]:
        usages.append(_usage_of(steps))
    columns = ([getattr(usage, name) for usage in usages] for name in Usage.__struct_fields__)
    known = ([value for value in column if value is not None] for column in columns)
    return Usage(*(round(sum(values), 12) if values else None for values in known))


def _usage_of(steps: list[AtifStep]) -> Usage:
    totals = final_metrics(steps)
    counts = [(step.metrics.extra or {}).get(slots.REASONING_TOKENS) for step in steps if step.metrics]
    reasoning = [count for count in counts if type(count) is int]
    return Usage(
        totals.total_prompt_tokens,
        totals.total_completion_tokens,
        totals.total_cached_tokens,
        sum(reasoning) if reasoning else None,
        totals.total_cost_usd,
    )


def _response_ids(turns: list[Turn]) -> list[str | None] | None:
    """Those of the last replies that passed the filters, so that a run that reads the row teaches no others."""
    found: list[str | None] = []
    for turn in turns:
        best, part = turn.best, turn.best.part
        if not turn.passes:
            found = []
        elif best.own:
            # Replies that came in its history have no id. If they are not its own, the list starts after them.
            if all(best.own):
                found += [None] * (len(best.own) - 1)
            else:
                found = []
            ids, recorded = part.row.response_ids or [], part.replies.recorded
            from_end = len(recorded) - bisect_left(recorded, best.position)
            found.append(ids[-from_end] if from_end <= len(ids) else None)
    return found or None
