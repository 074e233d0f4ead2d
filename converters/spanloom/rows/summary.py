"""One row per conversation of a trace: its ids, status, usage and losses, whatever the format."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import orjson

from spanloom.edges.atif_to_responses import step_times
from spanloom.formats import slots
from spanloom.formats.atif import AtifStep, AtifTrajectory
from spanloom.formats.content import final_metrics
from spanloom.formats.outcome import has_failed, incomplete_reason, was_retried
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import BREAKS_TRANSCRIPT, Loss, Losses

ROW_FACTS = "spanloom.row"
"""`AtifTrajectory.extra`: what a row knew that its steps may not show, so that converting it again keeps it."""

_CALL_ID, _SOURCE_CALL_ID = attrgetter("tool_call_id"), attrgetter("source_call_id")


@dataclass(slots=True, eq=False)
class Row:
    """A conversation and the fields that every format's row has for it."""

    trajectory: AtifTrajectory
    fields: Json
    """`trace_id`, `id`, `parent_id`, `kind`, `session_id`, `agent`, `model`, times, `status` and `usage`."""
    is_side_call: bool = False
    """Set for training sets, on a main row that is only a judge's or a tool's conversation."""


def iso(seconds: float | None) -> str | None:
    """A time in one fixed width, so that rows sort by it as text."""
    if seconds is None or not 0 < seconds < 2e11:
        return None
    text = orjson.dumps(datetime.fromtimestamp(seconds, UTC))[1:-7].decode()  # Far quicker than `isoformat`.
    return f"{text}Z" if len(text) > 19 else f"{text}.000000Z"


def rows_of(trajectory: AtifTrajectory, trace_id: str) -> list[Row]:
    """The main row, then one for each embedded trajectory. What the steps show to be amiss is added to its losses."""
    rows = [_row(trajectory, trace_id, make_id(trace_id), None)]
    for parent in rows:
        for child in parent.trajectory.subagent_trajectories or ():
            parent_id = parent.fields["id"]
            rows.append(_row(child, trace_id, make_id(parent_id, child.trajectory_id), parent_id))
    return rows


def _take_facts(trajectory: AtifTrajectory) -> Json:
    extra = trajectory.extra
    if not extra or not isinstance(facts := extra.get(ROW_FACTS), dict):
        return {}
    trajectory.__dict__["extra"] = {key: value for key, value in extra.items() if key != ROW_FACTS}
    trajectory.losses.cover(Losses.from_entries(facts.get("losses") or []))
    return facts


def _unanswered(step: AtifStep) -> int:
    calls, observation = step.tool_calls, step.observation
    if not calls or not observation:
        return len(calls or ())
    return len(set(map(_CALL_ID, calls)).difference(map(_SOURCE_CALL_ID, observation.results)))


def _row(trajectory: AtifTrajectory, trace_id: str, row_id: str, parent_id: str | None) -> Row:
    known, steps = _take_facts(trajectory), trajectory.steps
    shown = Losses()
    model, failed, reasoning = None, False, None
    timed: list[AtifStep] = []
    for step in steps:
        fields = step.__dict__
        extra = fields["extra"]
        if fields["timestamp"] or (extra and slots.INVOCATION in extra):
            timed.append(step)
        if observation := fields["observation"]:
            for result in observation.results:
                if result.source_call_id is None and result.extra and slots.ORPHAN_CALL_ID in result.extra:
                    shown.add(Loss.RESULT_ORPHANED)
        if fields["source"] != "agent":
            continue
        model = fields["model_name"] or model
        metrics = fields["metrics"]
        if metrics and metrics.extra and type(tokens := metrics.extra.get(slots.REASONING_TOKENS)) is int:
            reasoning = tokens + (reasoning or 0)
        if fields["llm_call_count"] != 0:
            failed = bool(extra) and has_failed(extra)
        if failed and was_retried(steps, step):
            continue
        is_last = step is steps[-1]
        if extra and (incomplete_reason(extra) or (failed and not is_last and (step.message or step.tool_calls))):
            shown.add(Loss.ANSWER_STOPPED)
        if fields["tool_calls"] and not is_last and (unanswered := _unanswered(step)):
            shown.add(Loss.CALL_UNANSWERED, unanswered)
    losses = trajectory.losses
    if shown:
        losses.cover(shown)
    if failed or known.get("status") == "failed":
        status = "failed"
    else:
        status = "ok" if BREAKS_TRANSCRIPT.isdisjoint(losses) and known.get("status") != "incomplete" else "incomplete"
    kind = "side" if (trajectory.extra or {}).get(slots.KIND) == "side" else "subagent"
    agent = trajectory.agent
    last_start, last_end = step_times(timed[-1]) if timed else (None, None)
    row = {
        "trace_id": trace_id,
        "id": row_id,
        "parent_id": parent_id,
        "kind": kind if parent_id else "main",
        "session_id": trajectory.session_id,
        "agent": None if agent.name == "unknown" else agent.name,
        "model": model or agent.model_name,
        "started_at": iso(step_times(timed[0])[0]) if timed else None,
        "ended_at": iso(last_end or last_start),
        "status": status,
        "usage": _usage(trajectory, reasoning),
    }
    if known:
        _restore(row, known)
    return Row(trajectory, row)


def _usage(trajectory: AtifTrajectory, reasoning: int | None) -> dict[str, Any]:
    totals = final_metrics(trajectory.steps)
    if totals.total_prompt_tokens is None and totals.total_cost_usd is None and not trajectory.subagent_trajectories:
        totals = trajectory.final_metrics or totals  # A document that has only totals.
    return {
        "prompt_tokens": totals.total_prompt_tokens,
        "completion_tokens": totals.total_completion_tokens,
        "cached_tokens": totals.total_cached_tokens,
        "reasoning_tokens": reasoning,
        "cost_usd": totals.total_cost_usd,
    }


def _restore(row: Json, known: Json) -> None:
    for name in ("id", "session_id", "model", "started_at", "ended_at"):
        if name in known and isinstance(known[name], str | None) and (known[name] or name != "id"):
            row[name] = known[name]
    if isinstance(usage := known.get("usage"), dict):
        row["usage"] = {
            name: usage[name] if type(usage.get(name)) in (int, float) else own for name, own in row["usage"].items()
        }
    if isinstance(known.get("attributes"), dict):
        row["attributes"] = known["attributes"]
