"""What the models' methods do: each route from one format to another, as a chain of edges.

The edges import the models, so the models import this module late, inside their methods. A route logs one warning for
each kind of loss that it adds.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from spanloom import jsonio
from spanloom.edges.atif_to_otel import atif_to_otel
from spanloom.edges.atif_to_responses import atif_to_responses, count_call_losses
from spanloom.edges.chat_to_responses import chat_to_responses
from spanloom.edges.otel_to_atif import otel_to_atif
from spanloom.edges.otel_to_otlp import otel_to_otlp
from spanloom.edges.responses_to_atif import responses_to_atif
from spanloom.edges.responses_to_chat import atif_to_chat, responses_to_chat
from spanloom.errors import Reason, Rejected, rejects_deep_values
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.base import Document, NestedTools
from spanloom.formats.chat import ChatConversation
from spanloom.formats.otel import OtelTrace
from spanloom.formats.pairing import with_paired_results
from spanloom.formats.responses import ResponsesConversation
from spanloom.jsonio import Json
from spanloom.losses import QUIET, Loss, warn
from spanloom.spans.framing.values import Framer
from spanloom.spans.layouts import unwrap
from spanloom.spans.reader import read_trace
from spanloom.spans.records import parse_records


def _logged[D: Document](source: Document, result: D) -> D:
    if (losses := result.losses) and losses.keys() != QUIET:
        warn(losses, already=source.losses)
    return result


@rejects_deep_values
def trace_from_spans(spans: Iterable[Json]) -> OtelTrace:
    trace = read_trace(spans)
    if trace.losses:
        warn(trace.losses)
    return trace


@rejects_deep_values
def trace_from_otlp(request: Any) -> OtelTrace:
    spans = []
    for span in unwrap(request):
        if isinstance(span, Rejected):
            raise span
        spans.append(span)
    return trace_from_spans(spans)


@rejects_deep_values
def trace_from_json(records: Iterable[bytes | str] | bytes | str) -> OtelTrace:
    spans: list[Json] = []
    texts = [records] if isinstance(records, bytes | str) else records
    raw = [text.encode(errors="surrogatepass") if isinstance(text, str) else text for text in texts]
    parsed = parse_records(raw, jsonio.MAX_DEPTH)
    for position, fault in parsed.faults:  # It may be a whole file, of several values or with a byte order mark.
        if fault.reason is not Reason.INVALID_JSON:
            raise fault
        spans += _spans_in_text(raw[position])
    return trace_from_spans(parsed.values + spans)


def _spans_in_text(text: bytes) -> list[Json]:
    frames = list(Framer(partial(next, iter([text]), b""), limit=len(text), streams="values"))
    parsed = parse_records([frame.data for frame in frames], jsonio.MAX_DEPTH)
    for fault in [frame.fault for frame in frames if frame.fault] + [fault for _, fault in parsed.faults]:
        raise fault
    return parsed.values


@rejects_deep_values
def trace_to_otlp(trace: OtelTrace) -> Json:
    return otel_to_otlp(trace)


@rejects_deep_values
def trace_to_atif(trace: OtelTrace, agent_name: str, agent_version: str) -> AtifTrajectory:
    trajectory = _trajectory_of(trace)
    if agent_name != "unknown":
        trajectory.agent.name = agent_name
    if agent_version != "unknown":
        trajectory.agent.version = agent_version
    for each in trajectory.walk():
        if tools := each.agent.tool_definitions:
            each.agent.__dict__["tool_definitions"] = _unshared(tools)  # Far quicker than through pydantic.
    return trajectory


@rejects_deep_values
def trace_to_chat(trace: OtelTrace) -> ChatConversation:
    chat = trajectory_to_chat(_trajectory_of(trace))
    if chat.tools:
        chat.__dict__["tools"] = _unshared(chat.tools)
    return chat


def _unshared(tools: list[Json]) -> list[Json]:
    """Traces share their lists of tools. A caller may change what it is given, so it gets a copy."""
    copy: list[Json] = jsonio.decode(tools.text if type(tools) is NestedTools else jsonio.dumps(tools))
    return copy


def _trajectory_of(trace: OtelTrace) -> AtifTrajectory:
    trajectory = otel_to_atif(trace)
    if not trajectory.subagent_trajectories:
        return _logged(trace, trajectory)
    warn(trajectory.all_losses(), already=trace.losses)
    return trajectory


def _count_the_rest[D: Document](trajectory: AtifTrajectory, converted: D) -> D:
    """Count what a caller loses by taking one transcript of a trajectory. The job's rows keep these elsewhere."""
    embedded = {child.trajectory_id for child in trajectory.subagent_trajectories or ()}
    count = len(embedded)
    for step in trajectory.steps:
        if observation := step.observation:
            for result in observation.results:
                if refs := result.subagent_trajectory_ref:
                    count += sum(ref.trajectory_id not in embedded for ref in refs)
    if count:  # A file that could not be followed was counted already.
        converted.losses.cover({Loss.SUBAGENT_DROPPED: count})
    converted.losses.add(Loss.METADATA_DROPPED)
    return _logged(trajectory, converted)


@rejects_deep_values
def trajectory_to_responses(trajectory: AtifTrajectory) -> ResponsesConversation:
    return _count_the_rest(trajectory, atif_to_responses(with_paired_results(trajectory)))


@rejects_deep_values
def trajectory_to_chat(trajectory: AtifTrajectory) -> ChatConversation:
    chat = atif_to_chat(with_paired_results(trajectory))
    count_call_losses(trajectory, chat.losses)
    return _count_the_rest(trajectory, chat)


@rejects_deep_values
def trajectory_to_otel(trajectory: AtifTrajectory) -> OtelTrace:
    return _logged(trajectory, atif_to_otel(with_paired_results(trajectory)))


@rejects_deep_values
def conversation_to_chat(conversation: ResponsesConversation) -> ChatConversation:
    return _logged(conversation, responses_to_chat(conversation))


@rejects_deep_values
def conversation_to_atif(
    conversation: ResponsesConversation, agent_name: str, agent_version: str, session_id: str | None
) -> AtifTrajectory:
    trajectory = responses_to_atif(
        conversation, agent_name=agent_name, agent_version=agent_version, session_id=session_id
    )
    return _logged(conversation, trajectory)


@rejects_deep_values
def messages_to_responses(chat: ChatConversation) -> ResponsesConversation:
    return _logged(chat, chat_to_responses(chat))
