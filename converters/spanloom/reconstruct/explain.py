"""What reconstruction took each span of a trace for."""

from collections.abc import Hashable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from spanloom.errors import Rejected
from spanloom.formats import slots
from spanloom.formats.atif import AtifStep, AtifTrajectory
from spanloom.formats.otel import OtelSpan
from spanloom.formats.outcome import has_failed, was_retried
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.conversations import reconstruct
from spanloom.reconstruct.scopes import read_tree
from spanloom.reconstruct.tool_runs import tool_name
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import Kind


class Role(StrEnum):
    TURN = "turn"
    RETRIED = "retried"
    COPY = "copy"
    TOOL = "tool"
    JUDGE = "judge"
    AGENT = "agent"
    IGNORED = "ignored"


class Finding(NamedTuple):
    span: OtelSpan
    depth: int
    role: Role
    detail: str
    """Text to print after the role: `turn` and `2 of main`."""
    losses: list[Loss]
    """Those of its conversation's losses that arose on this span."""


def turns(trajectory: AtifTrajectory) -> Iterator[tuple[AtifStep, int | None]]:
    """Each step, with the number of the model's turn that it is. An attempt that was retried has none."""
    number = 0
    for step in trajectory.steps:
        counts = step.source == "agent" and not (has_failed(step.extra or {}) and was_retried(trajectory.steps, step))
        number += counts
        yield step, number if counts else None


class _Places:
    """Where in the conversations each span ended up, found by the span ids and times on their steps."""

    def __init__(self, conversations: Mapping[str, AtifTrajectory]) -> None:
        self.calls: dict[str, tuple[str, int | None]] = {}
        self._tools: dict[Hashable, str] = {}
        for name, trajectory in conversations.items():
            for step, number in turns(trajectory):
                if span_id := (step.extra or {}).get(slots.ANCESTRY, {}).get("function_id"):
                    self.calls[span_id] = name, number
                self._add_tools(step, f"turn {number} of {name}" if number else f"a retried attempt of {name}")

    def _add_tools(self, step: AtifStep, place: str) -> None:
        results = {result.source_call_id: result for result in (step.observation.results if step.observation else ())}
        for call in step.tool_calls or ():
            result = results.get(call.tool_call_id)
            extra = (result.extra if result else None) or {}
            times = (extra.get(slots.START_TIMESTAMP), extra.get(slots.END_TIMESTAMP)) if result else ()
            for key in [call.tool_call_id, call.function_name] + ([""] if any(times) else []):
                # Two turns with the same tool and times cannot be told apart.
                same = self._tools.setdefault((key, *times), place) == place
                self._tools[key, *times] = place if same else "one of several turns"

    def caller(self, span: OtelSpan) -> str | None:
        times = [time and time.timestamp() for time in (span.start_time, span.end_time)]
        call_id, name = facts_of(span).tool_call_id, tool_name(span)
        keys = ((call_id, *times), (name, *times), ("", *times), (call_id,), (name,))
        return next((self._tools[key] for key in keys if key in self._tools), None)


def explain(spans: list[OtelSpan], conversations: Mapping[str, AtifTrajectory]) -> list[Finding]:
    """Every span, each parent before its children.

    Args:
        conversations: What these spans were converted to, under the names to call them by. Empty for a rejected trace.
    """
    try:
        found = reconstruct(spans).tree
    except Rejected:
        found = read_tree(spans, Losses())
    places = _Places(conversations)
    copies = {call.span.span_id for call in found.copies}
    calls = {call.span.span_id: call for scope in found.scopes for call in scope.calls}
    findings = []
    for span, depth in found.spans:
        kind, losses = facts_of(span).kind, []
        if span.span_id in places.calls:
            name, number = places.calls[span.span_id]
            role, detail = (Role.TURN, f"{number} of {name}") if number else (Role.RETRIED, f"attempt of {name}")
            losses = _arisen(calls.get(span.span_id), conversations[name].losses)
        elif kind is Kind.TOOL:
            caller = places.caller(span)
            role, detail = Role.TOOL, f"called in {caller}" if caller else "matched to no call"
        elif kind is Kind.JUDGE:
            role, detail = Role.JUDGE, "whose calls are kept apart"
        elif kind is Kind.AGENT:
            role, detail = Role.AGENT, facts_of(span).agent or ""
        elif span.span_id in copies:
            role, detail = _passed_over(kind)
        elif call := calls.get(span.span_id):
            what = "has no messages" if call.is_blank else "has input and no answer" if not call.reply else "is empty"
            role, detail = Role.IGNORED, f"as a model call that {what}"
        else:
            role, detail = Role.IGNORED, "as it holds no conversation"
        findings.append(Finding(span, depth, role, detail, losses))
    return findings


def _passed_over(kind: Kind) -> tuple[Role, str]:
    if kind in (Kind.CALL, Kind.GATEWAY):
        return Role.COPY, "of what another span records"
    return Role.IGNORED, "as a wrapper, whose input and output are no model call"


def _arisen(call: Call | None, counted: Losses) -> list[Loss]:
    if call is None:
        return []
    seen = {*call.losses, *(call.input_losses or ()), call.input_gap, None if call.failed else call.reply_gap}
    return sorted(loss for loss in counted if loss in seen)
