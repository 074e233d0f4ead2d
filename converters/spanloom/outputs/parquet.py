"""`parquet`: flat tables, whose columns never depend on the data or the options."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from spanloom import jsonio
from spanloom.edges.atif_to_responses import step_times
from spanloom.formats import slots
from spanloom.formats.atif import AtifObservationResult, AtifStep
from spanloom.formats.base import members_of
from spanloom.formats.content import arguments_text, plain_text
from spanloom.formats.outcome import finish_reasons, has_failed
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.outputs.base import Column, Output, Trace, Written
from spanloom.outputs.shapes import TIME, nullable, record
from spanloom.rows.conversations import iso
from spanloom.rows.models import Row
from spanloom.rows.replays import replayed_steps
from spanloom.signals import TAG_NAMES
from spanloom.spans.scores import ScoreValue
from spanloom.spans.values import as_name, as_time

_TIMES: dict[str, Column] = {"started_at": "time", "ended_at": "time", "duration_ms": "number"}
_USAGE: dict[str, Column] = {
    **dict.fromkeys(("prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens"), "integer"),
    "cost_usd": "number",
}
_TOTALS = ("prompt_tokens", "completion_tokens", "cost_usd")
_PLACE: dict[str, Column] = {
    **dict.fromkeys(("trace_id", "row_id", "parent_row_id", "kind", "agent"), "string"),
    "step_id": "integer",
    "replayed": "boolean",
}

TABLES: dict[str, dict[str, Column]] = {
    "traces": {
        **dict.fromkeys(("trace_id", "row_id", "session_id", "agent", "model", "status"), "string"),
        **_TIMES,
        **_USAGE,
        **{f"total_{name}": _USAGE[name] for name in _TOTALS},
        **dict.fromkeys(("conversation_count", "step_count", "tool_call_count"), "integer"),
        "has_content_loss": "boolean",
        **dict.fromkeys(("losses", "attributes"), "string"),
        **dict.fromkeys((f"tag_{name}" for name in TAG_NAMES), "boolean"),
    },
    "steps": {
        **_PLACE,
        **dict.fromkeys(("source", "model", "message", "reasoning", "observation", "finish_reason"), "string"),
        "failed": "boolean",
        "tool_call_count": "integer",
        **_TIMES,
        **_USAGE,
    },
    "tool_calls": {
        **_PLACE,
        "position": "integer",
        **dict.fromkeys(("call_id", "name", "arguments", "result", "status", "error_type"), "string"),
        "subagent_row_id": "string",
        **_TIMES,
    },
    "scores": {
        **dict.fromkeys(("trace_id", "row_id", "name"), "string"),
        "value": "number",
        "label": "string",
    },
}


def _write(trace: Trace) -> Written:
    """Each table's rows as JSON lines. The job turns them into Parquet, so only its writer needs Arrow."""
    conversations, rows = trace.conversations, [each.row for each in trace.conversations]
    losses = conversations[0].trajectory.all_losses()
    row_ids = {(each.row.parent_id, each.trajectory.trajectory_id): each.row.id for each in conversations}
    steps: list[Json] = []
    calls: list[Json] = []
    for row, conversation in zip(rows, conversations, strict=True):
        place: Json = {"trace_id": row.trace_id, "kind": row.kind, "agent": row.agent}
        place |= {"row_id": row.id, "parent_row_id": row.parent_id}
        for step, is_replayed in zip(conversation.trajectory.steps, replayed_steps(conversation), strict=True):
            results: dict[str | None, list[AtifObservationResult]] = {}
            for result in step.observation.results if step.observation else ():
                results.setdefault(result.source_call_id, []).append(result)
            place["step_id"], place["replayed"] = step.step_id, is_replayed
            steps.append(place | _step(step, results.get(None, []), losses))
            for call, subagent in _calls(step, results, losses):
                call["replayed"] = is_replayed and call["started_at"] is None  # Its tool may have run in this trace.
                calls.append(place | call | {"subagent_row_id": row_ids.get((row.id, subagent))})
    main, usages = rows[0], [_usage(asdict(row.usage), losses) for row in rows]
    starts, ends = [row.started_at for row in rows], [row.ended_at for row in rows]
    summary = {
        **{name: getattr(main, name) for name in ("trace_id", "session_id", "agent", "model", "status")},
        "row_id": main.id,
        **_times(min(_seconds(starts), default=None), max(_seconds(ends), default=None)),
        **usages[0],
        **{f"total_{name}": _total([usage[name] for usage in usages], name, losses) for name in _TOTALS},
        "conversation_count": len(rows),
        "step_count": len(steps),
        "tool_call_count": len(calls),
        "has_content_loss": losses.has_content_loss(),
        "losses": jsonio.as_text(losses.entries()),
        "attributes": None if main.attributes is None else jsonio.as_text(main.attributes),
        **{f"tag_{name}": fired for name, fired in (main.tags or {}).items()},
    }
    tables = {"parquet/traces": [summary], "parquet/steps": steps, "parquet/tool_calls": calls}
    tables["parquet/scores"] = [_score(main, name, value) for name, value in (main.scores or {}).items()]
    lines = {name: list(map(jsonio.dumps, table)) for name, table in tables.items() if table}
    return Written(losses=[losses], other_lines=lines)


def _score(row: Row, name: str, value: ScoreValue) -> Json:
    """A boolean fills both columns, so that it can be averaged and also grouped by."""
    label = value if isinstance(value, str) else jsonio.as_text(value) if isinstance(value, bool) else None
    number = None if isinstance(value, str) else float(value)
    return {"trace_id": row.trace_id, "row_id": row.id, "name": name, "value": number, "label": label}


def _number(value: Any, column: str, losses: Losses) -> float | None:
    """One value that does not fit its column would fail a whole file."""
    if value is None or (type(value) in (int, float) and abs(value) < 2**62):
        return value if value is None or _USAGE[column] == "number" else int(value)
    losses.add(Loss.VALUE_INVALID)
    return None


def _usage(counts: Json, losses: Losses) -> Json:
    return {name: _number(counts.get(name), name, losses) for name in _USAGE}


def _total(amounts: list[float | None], column: str, losses: Losses) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return _number(round(sum(known), 12), column, losses) if known else None


def _seconds(times: list[str | None]) -> Iterator[float]:
    for text in times:
        if time := as_time(text, Losses()):
            yield time.timestamp()


def _times(start: Any, end: Any) -> Json:
    first, last = (iso(time) if type(time) in (int, float) else None for time in (start, end))
    return {"started_at": first, "ended_at": last, "duration_ms": first and last and round((end - start) * 1000, 3)}


def _text(results: list[AtifObservationResult], losses: Losses) -> str | None:
    texts = [plain_text(result.content, losses) for result in results if result.content is not None]
    return "\n".join(texts) if texts else None


def _step(step: AtifStep, unlinked: list[AtifObservationResult], losses: Losses) -> Json:
    extra, metrics = step.extra or {}, step.metrics
    for slot in (slots.NON_TEXT_PARTS, slots.OUTPUT_ITEMS, slots.RESULT_ITEMS):
        if isinstance(carried := extra.get(slot), list):
            losses.add(Loss.PART_DROPPED, len(carried))
    return {
        "source": step.source,
        "model": step.model_name,
        "message": plain_text(step.message, losses),
        "reasoning": step.reasoning_content,
        "observation": _text(unlinked, losses),
        "finish_reason": next(iter(finish_reasons(extra)), None),
        "failed": has_failed(extra),
        "tool_call_count": len(step.tool_calls or ()),
        **_times(*step_times(step)),
        **(_usage((metrics.extra or {}) | members_of(metrics), losses) if metrics else {}),
    }


def _status(extra: Json) -> str | None:
    """Most tracers set a span's status only when it fails, so a tool span that ended without one went well."""
    if status := as_name(extra.get(slots.STATUS)):
        return status
    return "error" if extra.get(slots.ERROR_TYPE) else "ok" if slots.END_TIMESTAMP in extra else None


def _calls(
    step: AtifStep, results: dict[str | None, list[AtifObservationResult]], losses: Losses
) -> Iterator[tuple[Json, str | None]]:
    """Each call's columns, and the trajectory id of the first subagent that it started."""
    for position, call in enumerate(step.tool_calls or (), 1):
        answers = results.get(call.tool_call_id, [])
        extra = (answers[0].extra if answers else call.extra) or {}
        columns = {
            "position": position,
            "call_id": call.tool_call_id,
            "name": call.function_name,
            "arguments": arguments_text(call),
            "result": _text(answers, losses),
            "status": _status(extra),
            "error_type": as_name(extra.get(slots.ERROR_TYPE)),
            **_times(extra.get(slots.START_TIMESTAMP), extra.get(slots.END_TIMESTAMP)),
        }
        references = (reference for answer in answers for reference in answer.subagent_trajectory_ref or ())
        yield columns, next((reference.trajectory_id for reference in references), None)


def _schemas() -> dict[str, Json]:
    return {
        f"parquet-{table}": record({name: TIME if kind == "time" else nullable(kind) for name, kind in columns.items()})
        for table, columns in TABLES.items()
    }


OUTPUT = Output(_write, _schemas, tables=TABLES)
