"""A trace's conversations, each with its row: the ids, status and usage that are the same in every format."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final

import orjson

from spanloom import jsonio
from spanloom.edges.atif_to_responses import step_times
from spanloom.formats import slots
from spanloom.formats.atif import AtifStep, AtifTrajectory
from spanloom.formats.content import final_metrics
from spanloom.formats.outcome import has_failed, incomplete_reason, was_retried
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import BREAKS_TRANSCRIPT, Loss, Losses
from spanloom.rows.models import ROW_KEY, Row, RowKind, Status, Usage
from spanloom.rows.origin import Origin
from spanloom.spans.scores import as_score
from spanloom.spans.values import as_count, as_name, as_number, as_object, as_time, first_of

_RESPONSES_USAGE: Final = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


@dataclass(slots=True, eq=False)
class Conversation:
    """One conversation of a trace: its row, and the steps that each format writes in its own way."""

    row: Row
    trajectory: AtifTrajectory
    chat: tuple[Json, Losses] | None = None
    """The chat row and its losses, once made. Several formats start from it."""
    taught: list[bool] | None = None
    """For each of its `reply_positions`: whether a training set teaches it. None teaches all."""
    origin: Origin | None = None
    """On the main conversation, when it comes from spans and is to be written as spans."""


def iso(seconds: float | None) -> str | None:
    """A time in one fixed width, so that rows sort by it as text."""
    if seconds is None or not 0 < seconds < 2e11:
        return None
    text = orjson.dumps(datetime.fromtimestamp(seconds, UTC))[1:-7].decode()  # Far quicker than `isoformat`.
    return f"{text}Z" if len(text) > 19 else f"{text}.000000Z"


def conversations_of(trajectory: AtifTrajectory, trace_id: str) -> list[Conversation]:
    """The main conversation, then each embedded one. Faults that the steps show are added to its losses."""
    found = [_conversation(trajectory, trace_id, make_id(trace_id), None)]
    for parent in found:
        for child in parent.trajectory.subagent_trajectories or ():
            found.append(_conversation(child, trace_id, make_id(parent.row.id, child.trajectory_id), parent.row.id))
    return found


def reply_positions(steps: list[AtifStep]) -> list[int]:
    """Where the model said or called something, apart from attempts that were retried."""
    return [
        position
        for position, step in enumerate(steps)
        if step.source == "agent"
        and (step.message or step.tool_calls)
        and not (step.extra and has_failed(step.extra) and was_retried(steps, step))
    ]


def _take_earlier_row(trajectory: AtifTrajectory) -> Json:
    """Remove and return the row that an earlier run left in the trajectory. Anyone may have edited it since."""
    extra = trajectory.extra
    if not extra or not isinstance(earlier := extra.get(ROW_KEY), dict):
        return {}
    trajectory.extra = {key: value for key, value in extra.items() if key != ROW_KEY}
    trajectory.losses.cover(Losses.from_entries(earlier.get("losses") or []))
    return earlier


def _unanswered(step: AtifStep) -> int:
    calls, observation = step.tool_calls, step.observation
    if not calls or not observation:
        return len(calls or ())
    waiting = {call.tool_call_id for call in calls}
    for result in observation.results:
        if (call_id := result.source_call_id) is not None:
            waiting.discard(call_id)
    return len(waiting)


def _conversation(trajectory: AtifTrajectory, trace_id: str, row_id: str, parent_id: str | None) -> Conversation:
    earlier, steps = _take_earlier_row(trajectory), trajectory.steps
    shown = Losses()
    model, failed, reasoning = None, False, None
    timed: list[AtifStep] = []
    recorded: list[Json] = []
    for step in steps:
        extra = step.extra
        if step.timestamp or (extra and slots.INVOCATION in extra):
            timed.append(step)
        if observation := step.observation:
            for result in observation.results:
                if result.source_call_id is None and result.extra and slots.ORPHAN_CALL_ID in result.extra:
                    shown.add(Loss.RESULT_ORPHANED)
        if step.source != "agent":
            continue
        calls, count = step.tool_calls, step.llm_call_count
        has_spoken = bool(calls or step.message)
        model = step.model_name or model
        metrics = step.metrics
        if metrics and metrics.extra and type(tokens := metrics.extra.get(slots.REASONING_TOKENS)) is int:
            reasoning = tokens + (reasoning or 0)
        if count != 0:
            failed = has_failed(extra) if extra else False
        if failed and was_retried(steps, step):
            continue
        if (recorded or count) and has_spoken:
            recorded.append(extra or {})
        is_last = step is steps[-1]
        if extra and (incomplete_reason(extra) or (failed and not is_last and has_spoken)):
            shown.add(Loss.ANSWER_STOPPED)
        if calls and not is_last and (unanswered := _unanswered(step)):
            shown.add(Loss.CALL_UNANSWERED, unanswered)
    losses = trajectory.losses
    if shown:
        losses.cover(shown)
    status: Status
    if failed or earlier.get("status") == "failed":
        status = "failed"
    else:
        status = (
            "ok" if BREAKS_TRANSCRIPT.isdisjoint(losses) and earlier.get("status") != "incomplete" else "incomplete"
        )
    kind: RowKind = "side" if (trajectory.extra or {}).get(slots.KIND) == "side" else "subagent"
    agent = trajectory.agent
    last_start, last_end = step_times(timed[-1]) if timed else (None, None)
    row = Row(
        trace_id=trace_id,
        id=row_id,
        parent_id=parent_id,
        kind=kind if parent_id else "main",
        session_id=trajectory.session_id,
        agent=None if agent.name == "unknown" else agent.name,
        model=model or agent.model_name,
        started_at=iso(step_times(timed[0])[0]) if timed else None,
        ended_at=iso(last_end or last_start),
        status=status,
        usage=_usage(trajectory, reasoning),
        scores={},
        side_call=kind == "side" or earlier.get("side_call") is True,
        losses=[],
    )
    if recorded:
        row.response_ids = [_text(extra.get(slots.RESPONSE_ID)) for extra in recorded]
        if Loss.HISTORY_ON_SERVER in losses and isinstance(settings := recorded[0].get(slots.SETTINGS), dict):
            row.previous_response_id = _text(settings.get(slots.PREVIOUS_RESPONSE_ID))
    if earlier:
        _restore(row, earlier, losses)
    return Conversation(row, trajectory)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _usage(trajectory: AtifTrajectory, reasoning: int | None) -> Usage:
    totals = final_metrics(trajectory.steps)
    if totals.total_prompt_tokens is None and totals.total_cost_usd is None and not trajectory.subagent_trajectories:
        totals = trajectory.final_metrics or totals  # A document that has only totals.
    return Usage(
        prompt_tokens=totals.total_prompt_tokens,
        completion_tokens=totals.total_completion_tokens,
        cached_tokens=totals.total_cached_tokens,
        reasoning_tokens=reasoning,
        cost_usd=totals.total_cost_usd,
    )


def _restore(row: Row, earlier: Json, losses: Losses) -> None:
    """Prefer an earlier row's values, which its steps may no longer show. Another tool may have written it."""
    row.id = as_name(earlier.get("id")) or row.id
    for name in ("session_id", "model", "previous_response_id"):
        if name in earlier and (earlier[name] is None or as_name(earlier[name])):
            setattr(row, name, as_name(earlier[name]))
    for name in ("started_at", "ended_at"):
        time = as_time(earlier.get(name), losses)
        if time or (name in earlier and earlier[name] is None):
            setattr(row, name, iso(time.timestamp()) if time else None)
    usage = as_object(earlier.get("usage"))
    for name in Usage.__struct_fields__:
        given = first_of(usage, name, _RESPONSES_USAGE.get(name, name))
        if (amount := (as_number if name == "cost_usd" else as_count)(given, losses)) is not None:
            setattr(row.usage, name, amount)
    if isinstance(scores := earlier.get("scores"), dict):
        row.scores = {name: score for name, value in scores.items() if (score := as_score(value)) is not None}
    if isinstance(response_ids := earlier.get("response_ids"), list) and response_ids:
        row.response_ids = list(map(_text, response_ids))
    if isinstance(trace_ids := earlier.get("trace_ids"), list):
        row.trace_ids = [each for each in trace_ids if isinstance(each, str)] or None
    if isinstance(earlier.get("attributes"), dict):
        copied = earlier["attributes"].items()
        row.attributes = {name: None if value is None else jsonio.as_text(value) for name, value in copied}
