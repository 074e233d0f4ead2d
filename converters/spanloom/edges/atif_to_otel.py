"""ATIF to OTel: an `invoke_agent` span per trajectory, over a `chat` span per agent step and its tool spans."""

from datetime import datetime
from typing import Any

from spanloom import jsonio
from spanloom.edges import slots
from spanloom.edges.atif_to_responses import id_seed, step_times
from spanloom.edges.content import arguments_text, time_of
from spanloom.edges.outcome import finish_reasons, has_failed
from spanloom.edges.step_to_messages import content_parts, input_message, output_parts, result_value
from spanloom.edges.tools import otel_tools
from spanloom.formats.atif import AtifMetrics, AtifObservationResult, AtifStep, AtifToolCall, AtifTrajectory
from spanloom.formats.base import with_losses
from spanloom.formats.otel import (
    OtelMessage,
    OtelPart,
    OtelSpan,
    OtelTrace,
    SpanStatus,
    new_otel_message,
    new_response_part,
    new_span,
    new_trace,
)
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

_SETTINGS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_output_tokens": "gen_ai.request.max_tokens",
}
_COUNTS = {
    slots.REASONING_TOKENS: "gen_ai.usage.reasoning.output_tokens",
    slots.CACHE_WRITE_TOKENS: "gen_ai.usage.cache_creation.input_tokens",
    slots.TOTAL_TOKENS: "gen_ai.usage.total_tokens",
}
# The new span has its own place in a tree, its own times and its own parts, so these would only contradict it.
_NOT_CARRIED = (slots.ANCESTRY, slots.INVOCATION, slots.NON_TEXT_PARTS)
_INVOCATION_KEYS = frozenset({"status", slots.START_TIMESTAMP, slots.END_TIMESTAMP})


def atif_to_otel(trajectory: AtifTrajectory) -> OtelTrace:
    """Convert a trajectory and those embedded in it. Spans that repeat a history share its message objects."""
    losses, seed = trajectory.all_losses(), id_seed(trajectory)
    own_id = (trajectory.extra or {}).get(slots.TRACE_ID)
    trace_id = own_id if own_id and isinstance(own_id, str) else seed
    if trajectory.trajectory_id:
        losses.add(Loss.METADATA_DROPPED)
    spans = _Agent(trajectory, trace_id, make_id(trace_id, seed, length=16), losses).write(None, {})
    return with_losses(new_trace(spans=spans), losses)


class _Agent:
    """Writes the spans of one trajectory."""

    def __init__(self, trajectory: AtifTrajectory, trace_id: str, span_id: str, losses: Losses) -> None:
        self.trajectory, self.trace_id, self.span_id, self.losses = trajectory, trace_id, span_id, losses
        self.tools = otel_tools(trajectory.agent.tool_definitions, losses)
        self.instructions: list[OtelPart] | None = None
        self.history: list[OtelMessage] = []
        self.spans: list[OtelSpan] = []
        self.calls = 0
        self.embedded = {child.trajectory_id: child for child in trajectory.subagent_trajectories or ()}
        self.placed: dict[str | None, tuple[str, int]] = {}  # A subagent's tool span, and which result names it.

    def write(self, parent_id: str | None, attributes: Json) -> list[OtelSpan]:
        steps, losses = self.trajectory.steps, self.losses
        for step in steps:
            if step.source == "agent":
                self._add_chat(step)
            elif step is steps[0] and step.source == "system" and step.message and not _is_marked(step):
                self.instructions = content_parts(step.message, losses)
                losses.add(Loss.METADATA_DROPPED, bool(step.extra))
            else:
                self.history.append(input_message(step, losses))
            if step.observation or step.tool_calls:
                self._add_results(step)
            untimed = step.timestamp and step.source != "agent"
            if untimed or step.reasoning_effort is not None or step.is_copied_context or (step.llm_call_count or 0) > 1:
                losses.add(Loss.METADATA_DROPPED)
        if steps[-1].source != "agent":
            self._chat_span("chat", {})
        for child_id, child in self.embedded.items():
            under, offset = self.placed.get(child_id, (self.span_id, None))
            link: Json = {slots.SUBAGENT_TRAJECTORY_ID: child_id}
            if offset is not None:
                link[slots.SUBAGENT_RESULT_OFFSET] = offset
            span_id = make_id(self.span_id, "agent", child_id, length=16)
            self.spans += _Agent(child, self.trace_id, span_id, losses).write(under, link)
        return [self._agent_span(parent_id, attributes), *self.spans]

    def _agent_span(self, parent_id: str | None, link: Json) -> OtelSpan:
        trajectory, agent = self.trajectory, self.trajectory.agent
        totals = trajectory.final_metrics
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent.name,
            "gen_ai.agent.version": agent.version,
            "gen_ai.request.model": agent.model_name,
            "gen_ai.conversation.id": trajectory.session_id,
            slots.TRAJECTORY_EXTRA: jsonio.as_text(trajectory.extra) if trajectory.extra else None,
            slots.FINAL_METRICS: jsonio.as_text(_given(totals.__dict__)) if totals else None,
        }
        if agent.extra or trajectory.notes or trajectory.continued_trajectory_ref:
            self.losses.add(Loss.METADATA_DROPPED)
        return new_span(
            trace_id=self.trace_id,
            span_id=self.span_id,
            parent_span_id=parent_id,
            name=f"invoke_agent {agent.name}",
            operation="invoke_agent",
            start_time=min((span.start_time for span in self.spans if span.start_time), default=None),
            end_time=max((time for span in self.spans if (time := span.end_time or span.start_time)), default=None),
            attributes=_given(attributes) | link,
        )

    def _span(self, name: str, operation: str, attributes: Json, **fields: Any) -> None:
        attributes["gen_ai.operation.name"] = operation
        if error_type := fields.get("error_type"):
            attributes["error.type"] = error_type
        span = new_span(
            trace_id=self.trace_id,
            span_id=make_id(self.span_id, len(self.spans), length=16),
            parent_span_id=self.span_id,
            name=name,
            operation=operation,
            attributes=attributes,
            **fields,
        )
        self.spans.append(span)

    def _chat_span(self, name: str, attributes: Json, **fields: Any) -> None:
        attributes[slots.CALL_ORDINAL] = self.calls
        self.calls += 1
        if self.tools:
            attributes.setdefault("gen_ai.tool.definitions", self.tools)
        history = self.history.copy()
        self._span(name, "chat", attributes, input_messages=history, system_instructions=self.instructions, **fields)

    def _add_chat(self, step: AtifStep) -> None:
        extra, losses, model = step.extra or {}, self.losses, step.model_name
        attributes: Json = {"gen_ai.request.model": model, "gen_ai.response.model": model} if model else {}
        if step.metrics:
            _add_usage(attributes, step.metrics, losses)
        outcome = _add_extra(attributes, extra, losses) if extra else {}
        if step.timestamp or slots.INVOCATION in extra:
            start, end = step_times(step)
            outcome.update(start_time=time_of(start, losses), end_time=time_of(end, losses))
        reasons = attributes.get("gen_ai.response.finish_reasons")
        parts = output_parts(step, extra, losses)
        answer = new_otel_message(role="assistant", parts=parts, finish_reason=reasons[0] if reasons else None)
        output = [answer] if parts or outcome.get("status") != "error" else []
        self._chat_span(f"chat {model}" if model else "chat", attributes, output_messages=output, **outcome)
        self.history += output

    def _add_results(self, step: AtifStep) -> None:
        linked: dict[str, list[AtifObservationResult]] = {}
        for result in step.observation.results if step.observation else ():
            if result.source_call_id is None:
                self.losses.add(Loss.RESULT_DROPPED if result.content else Loss.METADATA_DROPPED)
            else:
                linked.setdefault(result.source_call_id, []).append(result)
            for ref in result.subagent_trajectory_ref or ():
                if ref.trajectory_id not in self.embedded:
                    self.losses.add(Loss.SUBAGENT_DROPPED)
        values = {call_id: result_value(results[0].content, self.losses) for call_id, results in linked.items()}
        for call_id, value in values.items():
            self.history.append(new_otel_message(role="tool", parts=[new_response_part(id=call_id, response=value)]))
        for call in step.tool_calls or ():
            self._add_tool(call, linked.pop(call.tool_call_id, []), values.get(call.tool_call_id))

    def _add_tool(self, call: AtifToolCall, results: list[AtifObservationResult], value: Any) -> None:
        attributes: Json = {
            "gen_ai.tool.name": call.function_name,
            "gen_ai.tool.call.id": call.tool_call_id,
            "gen_ai.tool.call.arguments": arguments_text(call),
        }
        outcome: Json = {}
        if call.extra:
            attributes[slots.TOOL_CALL_EXTRA] = jsonio.as_text(call.extra)
        if results:
            attributes["gen_ai.tool.call.result"] = value
            if extra := results[0].extra:
                attributes[slots.RESULT_EXTRA] = jsonio.as_text(extra)
                outcome = _tool_outcome(extra, self.losses)
            if len(results) > 1:
                further = [result.model_dump(mode="json", exclude_none=True) for result in results[1:]]
                attributes[slots.ADDITIONAL_RESULTS] = jsonio.as_text(further)
        self._span(f"execute_tool {call.function_name}", "execute_tool", attributes, **outcome)
        for offset, result in enumerate(results):
            for ref in result.subagent_trajectory_ref or ():
                self.placed.setdefault(ref.trajectory_id, (self.spans[-1].span_id, offset))


def _is_marked(step: AtifStep) -> bool:
    """Whether a system step is more than instructions can say."""
    marks = (slots.ORIGINAL_ROLE, slots.CONTEXT_MANAGEMENT, slots.COMPACTION, slots.NON_TEXT_PARTS)
    return any(mark in (step.extra or ()) for mark in marks)


def _given(members: Json) -> Json:
    return {name: value for name, value in members.items() if value is not None}


def _add_usage(attributes: Json, metrics: AtifMetrics, losses: Losses) -> None:
    usage = {
        "gen_ai.usage.input_tokens": metrics.prompt_tokens,
        "gen_ai.usage.output_tokens": metrics.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": metrics.cached_tokens,
        "gen_ai.usage.total_cost": metrics.cost_usd,
    }
    attributes.update(_given(usage))
    dropped = bool(metrics.logprobs or metrics.prompt_token_ids or metrics.completion_token_ids)
    for name, count in (metrics.extra or {}).items():
        if name in _COUNTS and type(count) is int:
            attributes[_COUNTS[name]] = count
        else:
            dropped = True
    losses.add(Loss.METRICS_DROPPED, dropped)


def _add_extra(attributes: Json, extra: Json, losses: Losses) -> Json:
    """Write a step's `extra` as attributes, and return the span fields that say how its call ended."""
    for slot, name in ((slots.RESPONSE_ID, "gen_ai.response.id"), (slots.REQUESTED_MODEL, "gen_ai.request.model")):
        if isinstance(extra.get(slot), str):
            attributes[name] = extra[slot]
    if reasons := finish_reasons(extra):
        attributes["gen_ai.response.finish_reasons"] = reasons
    if isinstance(settings := extra.get(slots.SETTINGS), dict):
        attributes.update({name: settings[key] for key, name in _SETTINGS.items() if settings.get(key) is not None})
    if (tools := extra.get(slots.RESPONSES_TOOLS)) and isinstance(tools, list):
        attributes["gen_ai.tool.definitions"] = otel_tools([tool for tool in tools if isinstance(tool, dict)], losses)
    if carried := {name: value for name, value in extra.items() if name not in _NOT_CARRIED}:
        attributes[slots.STEP_EXTRA] = jsonio.as_text(carried)
    invocation = extra.get(slots.INVOCATION) or {}
    if slots.ANCESTRY in extra or not (isinstance(invocation, dict) and invocation.keys() <= _INVOCATION_KEYS):
        losses.add(Loss.METADATA_DROPPED)
    if has_failed(extra):
        return {"status": "error", "error_type": _error_type(extra)}
    return {"status": "ok"} if isinstance(invocation, dict) and invocation.get("status") == "ok" else {}


def _error_type(extra: Json) -> str | None:
    return str(error_type) if (error_type := extra.get(slots.ERROR_TYPE)) else None


def _tool_outcome(extra: Json, losses: Losses) -> dict[str, datetime | SpanStatus | str | None]:
    status, error_type = extra.get(slots.STATUS), _error_type(extra)
    return {
        "start_time": time_of(extra.get(slots.START_TIMESTAMP), losses),
        "end_time": time_of(extra.get(slots.END_TIMESTAMP), losses),
        "status": "error" if error_type else status if status in ("ok", "error") else "unset",
        "error_type": error_type,
    }
