"""What tool spans add to a conversation: times, status, and results that no later history shows."""

from bisect import bisect_left
from collections.abc import Hashable
from functools import cached_property
from typing import Final

from pydantic import ValidationError

from spanloom.formats import slots
from spanloom.formats.atif import AtifObservationResult, new_result
from spanloom.formats.content import arguments_text
from spanloom.formats.otel import NEVER, OtelSpan, time_order
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.messages_to_steps import ToolUse, observe
from spanloom.reconstruct.pieces import arguments_key
from spanloom.reconstruct.span_details import carried, carries, merge_carried
from spanloom.reconstruct.step_content import result_content
from spanloom.reconstruct.tool_runs import start_of, tool_name
from spanloom.spans.facts import Facts, facts_of
from spanloom.spans.history import writable

_REACH: Final = 16


def _call_key(use: ToolUse) -> bytes | str:
    return arguments_key(arguments_text(use.call))


class ToolSpans:
    """The tool spans of one scope. Each is given to at most one call."""

    def __init__(self, spans: list[OtelSpan]) -> None:
        self.unclaimed = {span.span_id: span for span in sorted(spans, key=time_order)}
        self._by_id: dict[str | None, list[OtelSpan]] = {}
        for span in self.unclaimed.values():
            self._by_id.setdefault(facts_of(span).tool_call_id, []).append(span)

    def only_one(self, use: ToolUse) -> OtelSpan | None:
        """Claim the span with this call's id, if there is just one."""
        spans = self.by_id(use)
        return self.unclaimed.pop(spans[0].span_id, None) if len(spans) == 1 else None

    def by_id(self, use: ToolUse) -> list[OtelSpan]:
        return self._by_id.get(use.recorded_id, []) if use.recorded_id else []

    def by_id_and_arguments(self, use: ToolUse) -> list[OtelSpan]:
        return self._by_content.get(("id", use.recorded_id or "", _call_key(use)), [])

    def by_arguments(self, use: ToolUse) -> list[OtelSpan]:
        return self._by_content.get(("name", use.call.function_name, _call_key(use)), [])

    @cached_property
    def _by_content(self) -> dict[Hashable, list[OtelSpan]]:
        index: dict[Hashable, list[OtelSpan]] = {}
        for span in self.unclaimed.values():
            key = None if (arguments := facts_of(span).tool_arguments) is None else arguments_key(arguments)
            index.setdefault(("name", tool_name(span), key), []).append(span)
            index.setdefault(("id", facts_of(span).tool_call_id, key), []).append(span)
        return index

    def claim(self, spans: list[OtelSpan], before: Call | None, after: Call | None) -> OtelSpan | None:
        """Claim the best of the spans that started between two model calls."""
        if before and before.facts.ordinal is not None:
            fit = [span for span in spans if facts_of(span).ordinal in (None, before.facts.ordinal)]
        else:
            at = bisect_left(spans, before.start, key=start_of) if before and before.start is not NEVER else 0
            limit = after.start if after else NEVER
            fit = [span for span in spans[at : at + _REACH] if span.start_time is None or span.start_time <= limit]
        fit = [span for span in fit if span.span_id in self.unclaimed]
        if not fit:
            return None
        best = fit[-1]
        if before:
            near = (before.parent_id, before.span.span_id)
            best = max(fit, key=lambda span: (span.parent_span_id in near, start_of(span) >= before.end))
        first = bisect_left(spans, start_of(best), key=start_of)
        del spans[next(at for at in range(first, len(spans)) if spans[at] is best)]
        return self.unclaimed.pop(best.span_id)


def apply_tool_span(span: OtelSpan, use: ToolUse, losses: Losses, *, cut: bool = False) -> None:
    """Add a tool span's times and status to a call. Its result is used only if the history's is missing or `cut`."""
    facts, result = facts_of(span), use.result
    if carries(facts, slots.TOOL_CALL_EXTRA):
        use.call.extra = merge_carried(use.call.extra or {}, facts, slots.TOOL_CALL_EXTRA, losses) or None
    if result is None or cut:
        if (value := facts.tool_result) is not None:
            losses.extend(span.output_losses or {})
            result = result or observe(use.step, new_result(source_call_id=use.call.tool_call_id))
            result.content = result_content(writable(value, losses), losses)
        elif result is None:
            if span.status != "error" and not carries(facts, slots.RESULT_EXTRA):
                if span.end_time:  # There is no result to hold its times, so the call holds them.
                    use.call.extra = _outcome(span) | (use.call.extra or {})
                return
            losses.add(Loss.CONTENT_MISSING, not carries(facts, slots.RESULT_EXTRA))
            result = observe(use.step, new_result(source_call_id=use.call.tool_call_id))
        use.result = result
    extra = _outcome(span)
    if carries(facts, slots.RESULT_EXTRA):
        extra = merge_carried(extra, facts, slots.RESULT_EXTRA, losses)
    result.extra = (extra | result.extra if result.extra else extra) or None
    if carries(facts, slots.ADDITIONAL_RESULTS):
        _add_further_results(facts, use, result, losses)


def _outcome(span: OtelSpan) -> Json:
    extra: Json = {}
    if span.status != "unset":
        extra[slots.STATUS] = span.status
    if span.error_type:
        extra[slots.ERROR_TYPE] = span.error_type
    if start := span.start_time:
        extra[slots.START_TIMESTAMP] = start.timestamp()
    if end := span.end_time:
        extra[slots.END_TIMESTAMP] = end.timestamp()
    return extra


def _add_further_results(facts: Facts, use: ToolUse, first: AtifObservationResult, losses: Losses) -> None:
    try:
        stored = carried(facts, slots.ADDITIONAL_RESULTS, list, losses) or []
        further = [AtifObservationResult.model_validate(raw) for raw in stored]
    except ValidationError:
        losses.add(Loss.VALUE_INVALID)
        return
    results = use.step.observation.results if use.step.observation else []
    results[:] = [each for each in results if each is first or each.source_call_id != first.source_call_id]
    for result in further:
        result.source_call_id, result.subagent_trajectory_ref = first.source_call_id, None
        results.append(result)
