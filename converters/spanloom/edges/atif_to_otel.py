"""ATIF to OTel: an `invoke_agent` span per trajectory, over a `chat` span per agent step and its tool spans."""

from dataclasses import dataclass
from datetime import datetime
from typing import Final

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.edges.atif_to_responses import id_seed, step_times
from spanloom.edges.step_to_messages import content_parts, input_message, output_parts, result_value
from spanloom.formats import slots
from spanloom.formats.atif import AtifMetrics, AtifObservationResult, AtifStep, AtifTrajectory
from spanloom.formats.base import members_of, with_losses
from spanloom.formats.content import arguments_text, parse_time, time_of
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
from spanloom.formats.outcome import finish_reasons, has_failed
from spanloom.formats.tools import otel_tools
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

_SETTINGS: Final = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_output_tokens": "gen_ai.request.max_tokens",
}
_USAGE: Final = (
    ("prompt_tokens", "gen_ai.usage.input_tokens"),
    ("completion_tokens", "gen_ai.usage.output_tokens"),
    ("cached_tokens", "gen_ai.usage.cache_read.input_tokens"),
    ("cost_usd", "gen_ai.usage.total_cost"),
)
_COUNTS: Final = {
    slots.REASONING_TOKENS: "gen_ai.usage.reasoning.output_tokens",
    slots.CACHE_WRITE_TOKENS: "gen_ai.usage.cache_creation.input_tokens",
    slots.TOTAL_TOKENS: "gen_ai.usage.total_tokens",
}
# The new span has its own place in a tree, its own times and its own parts, so these would only contradict it.
_NOT_CARRIED: Final = frozenset({slots.ANCESTRY, slots.INVOCATION, slots.NON_TEXT_PARTS})
_INVOCATION_KEYS: Final = frozenset({"status", slots.START_TIMESTAMP, slots.END_TIMESTAMP})


def atif_to_otel(trajectory: AtifTrajectory) -> OtelTrace:
    """Convert a trajectory and those embedded in it. Spans that repeat a history share its message objects."""
    losses, seed = trajectory.all_losses(), id_seed(trajectory)
    own_id = (trajectory.extra or {}).get(slots.TRACE_ID)
    trace_id = own_id if own_id and isinstance(own_id, str) else seed
    if trajectory.trajectory_id:
        losses.add(Loss.METADATA_DROPPED)
    spans = _Agent(trajectory, trace_id, make_id(trace_id, seed, length=16), losses).write(None, {})
    return with_losses(new_trace(spans=spans), losses)


@dataclass(slots=True)
class _Details:
    """The fields of a span that are gathered bit by bit, before the span itself, which is frozen, is made."""

    attributes: Json
    start: datetime | None = None
    end: datetime | None = None
    status: SpanStatus = "unset"
    error_type: str | None = None


class _Agent:
    """Writes the spans of one trajectory."""

    def __init__(self, trajectory: AtifTrajectory, trace_id: str, span_id: str, losses: Losses) -> None:
        self.trajectory, self.trace_id, self.span_id, self.losses = trajectory, trace_id, span_id, losses
        self.tools = otel_tools(trajectory.agent.tool_definitions, losses)
        self.instructions: list[OtelPart] | None = None
        self.history: list[OtelMessage] = []
        self.spans: list[OtelSpan] = []
        self.calls, self.last_id = 0, int(span_id, 16)
        self.embedded = {child.trajectory_id: child for child in trajectory.subagent_trajectories or ()}
        self.placed: dict[str | None, tuple[str, int]] = {}  # A subagent's tool span, and which result names it.

    @bounded
    def write(self, parent_id: str | None, attributes: Json) -> list[OtelSpan]:
        steps, losses = self.trajectory.steps, self.losses
        for step in steps:
            if by_agent := step.source == "agent":
                self._add_chat(step)
            elif step is steps[0] and step.source == "system" and step.message and not _is_marked(step):
                self.instructions = content_parts(step.message, losses)
                losses.add(Loss.METADATA_DROPPED, bool(step.extra))
            else:
                self.history.append(input_message(step, losses))
            if step.observation or step.tool_calls:
                self._add_results(step)
            untimed = not by_agent and step.timestamp
            if untimed or step.reasoning_effort is not None or step.is_copied_context or (step.llm_call_count or 0) > 1:
                losses.add(Loss.METADATA_DROPPED)
        if steps[-1].source != "agent":
            self._add_model_span("chat", self._model_span({}), None)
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
            slots.FINAL_METRICS: jsonio.as_text(_given(members_of(totals))) if totals else None,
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

    def _next_id(self) -> str:
        self.last_id += 1  # Counting on from a hash keeps untimed siblings, which sort by id, in their order.
        return f"{self.last_id % 2**64:016x}"

    def _add_model_span(self, name: str, span: _Details, output: list[OtelMessage] | None) -> None:
        """Add a chat span that holds the conversation so far."""
        self.spans.append(
            new_span(
                trace_id=self.trace_id,
                span_id=self._next_id(),
                parent_span_id=self.span_id,
                name=name,
                operation="chat",
                start_time=span.start,
                end_time=span.end,
                status=span.status,
                error_type=span.error_type,
                input_messages=self.history.copy(),
                output_messages=output,
                system_instructions=self.instructions,
                attributes=span.attributes,
            )
        )

    def _model_span(self, attributes: Json) -> _Details:
        attributes[slots.CALL_ORDINAL] = self.calls
        self.calls += 1
        if self.tools:
            attributes["gen_ai.tool.definitions"] = self.tools
        attributes["gen_ai.operation.name"] = "chat"
        return _Details(attributes)

    def _add_chat(self, step: AtifStep) -> None:
        extra, losses, model = step.extra or {}, self.losses, step.model_name
        attributes: Json = {"gen_ai.request.model": model, "gen_ai.response.model": model} if model else {}
        span = self._model_span(attributes)
        if metrics := step.metrics:
            _add_usage(attributes, metrics, losses)
        if extra:
            _add_extra(span, extra, losses)
        if slots.INVOCATION in extra:
            span.start, span.end = (time_of(time, losses) for time in step_times(step))
        elif timestamp := step.timestamp:
            span.start = parse_time(timestamp)
        reasons = attributes.get("gen_ai.response.finish_reasons")
        parts = output_parts(step, extra, losses)
        answer = new_otel_message(role="assistant", parts=parts, finish_reason=reasons[0] if reasons else None)
        output = [answer] if parts or span.status != "error" else []
        self._add_model_span(f"chat {model}" if model else "chat", span, output)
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
        values = {}
        for call_id, results in linked.items():
            values[call_id] = value = result_value(results[0].content, self.losses)
            self.history.append(new_otel_message(role="tool", parts=[new_response_part(id=call_id, response=value)]))
        for call in step.tool_calls or ():
            call_id, name = call.tool_call_id, call.function_name
            attributes: Json = {
                "gen_ai.tool.name": name,
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.call.arguments": arguments_text(call),
                slots.CALL_ORDINAL: self.calls - 1,
                "gen_ai.operation.name": "execute_tool",
            }
            span, span_id = _Details(attributes), self._next_id()
            if call.extra:
                attributes[slots.TOOL_CALL_EXTRA] = jsonio.as_text(call.extra)
            if call_id in linked:
                attributes["gen_ai.tool.call.result"] = values[call_id]
                self._describe_results(span, span_id, linked.pop(call_id))
            self.spans.append(
                new_span(
                    trace_id=self.trace_id,
                    span_id=span_id,
                    parent_span_id=self.span_id,
                    name=f"execute_tool {name}",
                    operation="execute_tool",
                    start_time=span.start,
                    end_time=span.end,
                    status=span.status,
                    error_type=span.error_type,
                    attributes=attributes,
                )
            )

    def _describe_results(self, span: _Details, span_id: str, results: list[AtifObservationResult]) -> None:
        if extra := results[0].extra:
            span.attributes[slots.RESULT_EXTRA] = jsonio.as_text(extra)
            span.start = time_of(extra.get(slots.START_TIMESTAMP), self.losses)
            span.end = time_of(extra.get(slots.END_TIMESTAMP), self.losses)
            if extra.get(slots.ERROR_TYPE) or extra.get(slots.STATUS) == "error":
                _mark_failed(span, extra)
            elif extra.get(slots.STATUS) == "ok":
                span.status = "ok"
        if len(results) > 1:
            further = [result.model_dump(mode="json", exclude_none=True) for result in results[1:]]
            span.attributes[slots.ADDITIONAL_RESULTS] = jsonio.as_text(further)
        for offset, result in enumerate(results) if self.embedded else ():
            for ref in result.subagent_trajectory_ref or ():
                self.placed.setdefault(ref.trajectory_id, (span_id, offset))


def _is_marked(step: AtifStep) -> bool:
    """Whether a system step is more than instructions can say."""
    marks = (slots.ORIGINAL_ROLE, slots.CONTEXT_MANAGEMENT, slots.COMPACTION, slots.NON_TEXT_PARTS)
    return any(mark in (step.extra or ()) for mark in marks)


def _given(members: Json) -> Json:
    return {name: value for name, value in members.items() if value is not None}


def _add_usage(attributes: Json, metrics: AtifMetrics, losses: Losses) -> None:
    members = members_of(metrics)
    for field, name in _USAGE:
        if members[field] is not None:
            attributes[name] = members[field]
    dropped = bool(metrics.logprobs or metrics.prompt_token_ids or metrics.completion_token_ids)
    for key, count in metrics.extra.items() if metrics.extra else ():
        if key in _COUNTS and type(count) is int:
            attributes[_COUNTS[key]] = count
        else:
            dropped = True
    if dropped:
        losses.add(Loss.METRICS_DROPPED)


def _add_extra(span: _Details, extra: Json, losses: Losses) -> None:
    """Write a step's `extra` as the span's attributes and status."""
    attributes = span.attributes
    if isinstance(response_id := extra.get(slots.RESPONSE_ID), str):
        attributes["gen_ai.response.id"] = response_id
    if isinstance(model := extra.get(slots.REQUESTED_MODEL), str):
        attributes["gen_ai.request.model"] = model
    if reasons := finish_reasons(extra):
        attributes["gen_ai.response.finish_reasons"] = reasons
    if isinstance(settings := extra.get(slots.SETTINGS), dict):
        attributes.update({name: settings[key] for key, name in _SETTINGS.items() if settings.get(key) is not None})
    if (tools := extra.get(slots.RESPONSES_TOOLS)) and isinstance(tools, list):
        attributes["gen_ai.tool.definitions"] = otel_tools([tool for tool in tools if isinstance(tool, dict)], losses)
    carried = extra
    if not _NOT_CARRIED.isdisjoint(extra):
        carried = {name: value for name, value in extra.items() if name not in _NOT_CARRIED}
        invocation = extra.get(slots.INVOCATION) or {}
        if slots.ANCESTRY in extra or not (isinstance(invocation, dict) and invocation.keys() <= _INVOCATION_KEYS):
            losses.add(Loss.METADATA_DROPPED)
        if isinstance(invocation, dict) and invocation.get("status") == "ok":
            span.status = "ok"
    if carried:
        attributes[slots.STEP_EXTRA] = jsonio.as_text(carried)
    if has_failed(extra):
        _mark_failed(span, extra)


def _mark_failed(span: _Details, extra: Json) -> None:
    span.status = "error"
    if error_type := extra.get(slots.ERROR_TYPE):
        span.error_type = span.attributes["error.type"] = str(error_type)
