"""OTel to ATIF: each reconstructed conversation as a trajectory, embedded in its parent's."""

from typing import Final

from pydantic import ValidationError

from spanloom.abreast import Staged, alone
from spanloom.audit import CallAudit, audit_leftovers, audit_lost_calls, audit_texts, explain_refusal
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.atif import (
    AtifFinalMetrics,
    AtifSubagentRef,
    AtifTrajectory,
    new_agent,
    new_result,
    new_trajectory,
)
from spanloom.formats.base import with_losses
from spanloom.formats.content import arguments_text, final_metrics
from spanloom.formats.otel import OtelSpan, OtelTrace
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.conversations import Conversation, Reconstruction, reconstruct
from spanloom.reconstruct.messages_to_steps import ToolUse, observe
from spanloom.reconstruct.span_details import carried, carries
from spanloom.reconstruct.tool_claims import claim_tool_spans
from spanloom.reconstruct.transcripts import Transcript, write_steps
from spanloom.spans.facts import Facts, facts_of
from spanloom.spans.tools import add_tools, read_tools
from spanloom.spans.values import as_name

_NO_FACTS: Final = Facts()
_TRACE_LOSSES: Final = (Loss.SPAN_MERGED, Loss.VALUE_INVALID)
"""Of the losses from reading a trace, those that belong to no one span."""


def otel_to_atif(trace: OtelTrace) -> AtifTrajectory:
    return alone(otel_to_atif_in_stages(trace))


def otel_to_atif_in_stages(trace: OtelTrace) -> Staged[AtifTrajectory]:
    """Trajectories with the same tools share one list of definitions, so copy that before changing it.

    Raises:
        Rejected: The trace records no conversation.
    """
    try:
        found = reconstruct(trace.spans)
    except Rejected as refusal:
        raise explain_refusal(refusal, trace.spans) from None
    yield
    trace_id = trace.trace_id
    transcripts = {conversation: Transcript(conversation, trace_id) for conversation in found.conversations}
    main = transcripts[found.conversations[0]]
    for transcript in transcripts.values():
        write_steps(transcript, found.tree.by_id)
    yield
    claim_tool_spans(list(transcripts.values()), found.tree.scopes)
    trajectories = {
        conversation: _trajectory(transcript, found.tree.spans[0][0], trace_id, is_main=transcript is main)
        for conversation, transcript in transcripts.items()
        if transcript is main or transcript.writer.steps
    }
    trajectory = trajectories[main.conversation]
    if not main.writer.steps:
        raise Rejected(Reason.NO_MESSAGE_CONTENT, "None of the messages of the model calls could be read.")
    if len(transcripts) > 1:
        _embed(transcripts, trajectories)
    yield
    if main.conversation.calls[0].facts.ordinal is None:  # Otherwise it was audited when it was first read.
        _audit(found, list(transcripts.values()))
    if found.losses:
        main.losses.extend(found.losses)
    if trace.losses:
        written = main.conversation.calls[0].facts.ordinal is not None  # Written from a trajectory: keep its losses.
        main.losses.cover({loss: count for loss, count in trace.losses.items() if written or loss in _TRACE_LOSSES})
    return trajectory


def _audit(found: Reconstruction, transcripts: list[Transcript]) -> None:
    """The main transcript comes first."""
    calls = [call for conversation in found.conversations for call in conversation.calls]
    audit = CallAudit(calls, found.tree.by_id)
    for transcript in transcripts:
        audit_texts(transcript.writer.steps, transcript.losses)
        audit.check(transcript.conversation.calls, transcript.losses)
    audit_lost_calls(transcripts, found.tree)
    audit_leftovers(found.tree, calls, transcripts[0].losses)


def _tool_definitions(calls: list[Call], losses: Losses) -> list[Json] | None:
    tools: list[Json] = []
    known: dict[str, Json] = {}
    previous = None
    for call in calls:
        recorded = call.facts.tools
        if not recorded or recorded is previous or recorded == previous:
            continue
        faults = Losses()
        offered = read_tools(recorded, faults)
        if previous is None:
            tools = offered
        else:
            add_tools(known, offered if known else tools + offered, faults)
        previous = recorded
        if faults:
            losses.cover(faults)
    return list(known.values()) if known else tools or None


def _session_id(*sources: Facts) -> str | None:
    """A conversation's id from any of the spans, else a session's."""
    session = None
    for facts in sources:
        if facts.conversation:
            return facts.conversation
        session = session or facts.session
    return session


def _trajectory(transcript: Transcript, root: OtelSpan, trace_id: str, *, is_main: bool) -> AtifTrajectory:
    conversation, losses, steps = transcript.conversation, transcript.losses, transcript.writer.steps
    first = conversation.calls[0]
    # A side call under an agent's span is not that agent.
    host = None if conversation.kind == "side" and not is_main else first.agent
    about = facts_of(host) if host else _NO_FACTS
    name = about.agent or first.facts.agent
    if name is None and host:
        name = host.name.removeprefix("invoke_agent").removeprefix("subagent.").strip()
    extra: Json = {slots.KIND: conversation.kind} if not is_main else {}
    if carries(about, slots.TRAJECTORY_EXTRA) or first.facts.ordinal is not None:
        about = facts_of(first.agent) if first.agent else _NO_FACTS
        extra = carried(about, slots.TRAJECTORY_EXTRA, dict, losses) or {}
    if is_main and trace_id:
        extra = extra | {slots.TRACE_ID: extra.get(slots.TRACE_ID, trace_id)}
    carried_id = as_name((about.carried or {}).get(slots.SUBAGENT_TRAJECTORY_ID))
    trajectory = new_trajectory(
        session_id=_session_id(about, first.facts, facts_of(root)),
        trajectory_id=None if is_main else carried_id or make_id(transcript.writer.seed),
        agent=new_agent(
            name=name or "unknown",
            version=about.agent_version or "unknown",
            model_name=None if first.facts.ordinal is None else about.requested_model,
            tool_definitions=_tool_definitions(conversation.calls, losses),
        ),
        steps=steps,
        final_metrics=_carried_totals(about, losses) or final_metrics(steps),
        extra=extra or None,
    )
    return with_losses(trajectory, losses)


def _carried_totals(about: Facts, losses: Losses) -> AtifFinalMetrics | None:
    stored = carried(about, slots.FINAL_METRICS, dict, losses)
    try:
        return None if stored is None else AtifFinalMetrics.model_validate(stored)
    except ValidationError:
        losses.add(Loss.VALUE_INVALID)
        return None


def _delegating_call(parent: Transcript, child: Conversation, by_caller: dict[Call, list[ToolUse]]) -> ToolUse | None:
    if child.tool_span:
        span = child.tool_span  # Of two nested spans for one tool, the outer may be the one that was matched.
        return parent.by_tool_span.get(span.span_id) or parent.by_tool_span.get(span.parent_span_id or "")
    options = by_caller.get(child.caller, []) if child.caller else []
    if len(options) > 1:  # The one whose arguments hold the subagent's task.
        asked = [part for message in child.calls[0].history[-1:] for part in message.parts]
        task = str(getattr(asked[0], "content", "")) if asked else ""
        options = [
            each for each in options[:64] if task in each.call.arguments.values() or task == arguments_text(each.call)
        ]
    return options[0] if len(options) == 1 else None


def _embed(transcripts: dict[Conversation, Transcript], trajectories: dict[Conversation, AtifTrajectory]) -> None:
    by_caller: dict[Call, list[ToolUse]] = {}
    for conversation, transcript in transcripts.items():
        for use, number in transcript.made_by.items():
            by_caller.setdefault(conversation.calls[number], []).append(use)
    main, taken = next(iter(transcripts.values())), set[tuple[int, str | None]]()
    for conversation, transcript in transcripts.items():
        if conversation.parent is None or transcript is main:
            continue
        if not transcript.writer.steps:
            main.losses.add(Loss.SUBAGENT_DROPPED)
            continue
        parent = transcripts[conversation.parent] if transcripts[conversation.parent].writer.steps else main
        child, host = trajectories[conversation], trajectories[parent.conversation]
        if (id(parent), child.trajectory_id) in taken:
            child.trajectory_id = make_id(transcript.writer.seed)
        taken.add((id(parent), child.trajectory_id))
        child.session_id = child.session_id or host.session_id
        host.subagent_trajectories = host.subagent_trajectories or []
        host.subagent_trajectories.append(child)
        if delegation := _delegating_call(parent, conversation, by_caller):
            _refer(delegation, child, conversation.calls[0].agent)


def _refer(use: ToolUse, child: AtifTrajectory, agent: OtelSpan | None) -> None:
    """Point from the call's result to the subagent. A call with no result is not given an empty one."""
    result = use.result or observe(use.step, new_result())
    offset = (facts_of(agent).carried or {}).get(slots.SUBAGENT_RESULT_OFFSET) if agent else None
    if type(offset) is int and offset > 0 and use.step.observation:
        own = [each for each in use.step.observation.results if each.source_call_id == result.source_call_id]
        result = own[min(offset, len(own) - 1)]
    reference = AtifSubagentRef(trajectory_id=child.trajectory_id, session_id=child.session_id)
    result.subagent_trajectory_ref = result.subagent_trajectory_ref or []
    result.subagent_trajectory_ref.append(reference)
