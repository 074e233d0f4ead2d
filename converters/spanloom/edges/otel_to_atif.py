"""OTel to ATIF: each reconstructed conversation as a trajectory, embedded in its parent's."""

from pydantic import ValidationError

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
from spanloom.reconstruct.drafts import Draft, write_steps
from spanloom.reconstruct.family import Conversation, reconstruct
from spanloom.reconstruct.messages_to_steps import Issued, observe
from spanloom.reconstruct.scopes import Scope
from spanloom.reconstruct.span_details import carried, carries
from spanloom.reconstruct.tool_claims import claim_tool_spans
from spanloom.spans.facts import Facts, facts_of
from spanloom.spans.kinds import Kind
from spanloom.spans.tools import add_tools, read_tools
from spanloom.spans.values import as_name

_NO_FACTS = Facts(Kind.UNKNOWN)
_TRACE_LOSSES = (Loss.SPAN_MERGED, Loss.VALUE_INVALID)
"""Of the losses from reading a trace, those that belong to no one span."""


def otel_to_atif(trace: OtelTrace, *, agent_name: str = "unknown", agent_version: str = "unknown") -> AtifTrajectory:
    """Trajectories with the same tools share one list of definitions, so copy that before changing it.

    Raises:
        Rejected: The trace records no conversation.
    """
    family = reconstruct(trace.spans)
    trace_id = trace.trace_id
    drafts = {conversation: Draft(conversation, trace_id) for conversation in family.conversations}
    main = drafts[family.conversations[0]]
    with_tools: dict[Scope, list[Draft]] = {}
    for conversation, draft in drafts.items():
        write_steps(draft, family.survey.by_id)
        if conversation.scope.tools:
            with_tools.setdefault(conversation.scope, []).append(draft)
    for scope, own in with_tools.items():
        claim_tool_spans(own, scope.tools)
    for draft in drafts.values():
        if draft is main or draft.writer.steps:
            draft.trajectory = _trajectory(draft, family.survey.spans[0][0], trace_id, is_main=draft is main)
    if not main.writer.steps:
        raise Rejected(Reason.NO_MESSAGE_CONTENT, "None of the messages of the model calls could be read.")
    if len(drafts) > 1:
        _embed(drafts)
    if family.losses:
        main.losses.extend(family.losses)
    if trace.losses:
        written = main.conversation.calls[0].facts.ordinal is not None  # From a trajectory, whose losses it has.
        main.losses.cover({loss: count for loss, count in trace.losses.items() if written or loss in _TRACE_LOSSES})
    if agent_name != "unknown":
        main.trajectory.agent.name = agent_name
    if agent_version != "unknown":
        main.trajectory.agent.version = agent_version
    return main.trajectory


def _tool_definitions(calls: list[Call], losses: Losses) -> list[Json] | None:
    tools: list[Json] = []
    known: dict[str, Json] = {}
    previous = None
    for call in calls:
        recorded = call.facts.tools
        if not recorded or recorded == previous:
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


def _trajectory(draft: Draft, root: OtelSpan, trace_id: str, *, is_main: bool) -> AtifTrajectory:
    conversation, losses, steps = draft.conversation, draft.losses, draft.writer.steps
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
        trajectory_id=None if is_main else carried_id or make_id(draft.writer.seed),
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


def _delegating_call(parent: Draft, child: Conversation, by_caller: dict[Call, list[Issued]]) -> Issued | None:
    if child.tool_span:
        return parent.by_tool_span.get(child.tool_span.span_id)
    options = by_caller.get(child.caller, []) if child.caller else []
    if len(options) > 1:  # The one whose arguments hold the subagent's task.
        asked = [part for message in child.calls[0].history[-1:] for part in message.parts]
        task = str(getattr(asked[0], "content", "")) if asked else ""
        options = [each for each in options[:64] if task in (*each.call.arguments.values(), arguments_text(each.call))]
    return options[0] if len(options) == 1 else None


def _embed(drafts: dict[Conversation, Draft]) -> None:
    by_caller: dict[Call, list[Issued]] = {}
    for conversation, draft in drafts.items():
        for issued, number in draft.made_by.items():
            by_caller.setdefault(conversation.calls[number], []).append(issued)
    main, taken = next(iter(drafts.values())), set[tuple[int, str | None]]()
    for conversation, draft in drafts.items():
        if conversation.parent is None or draft is main:
            continue
        if not draft.writer.steps:
            main.losses.add(Loss.SUBAGENT_DROPPED)
            continue
        parent = drafts[conversation.parent] if drafts[conversation.parent].writer.steps else main
        child, host = draft.trajectory, parent.trajectory
        if (id(parent), child.trajectory_id) in taken:
            child.trajectory_id = make_id(draft.writer.seed)
        taken.add((id(parent), child.trajectory_id))
        child.session_id = child.session_id or host.session_id
        host.subagent_trajectories = host.subagent_trajectories or []
        host.subagent_trajectories.append(child)
        if delegation := _delegating_call(parent, conversation, by_caller):
            _refer(delegation, child, conversation.calls[0].agent)


def _refer(issued: Issued, child: AtifTrajectory, agent: OtelSpan | None) -> None:
    """Point from the call's result to the subagent. A call with no result is not given an empty one."""
    result = issued.result or observe(issued.step, new_result())
    offset = (facts_of(agent).carried or {}).get(slots.SUBAGENT_RESULT_OFFSET) if agent else None
    if type(offset) is int and offset > 0 and issued.step.observation:
        own = [each for each in issued.step.observation.results if each.source_call_id == result.source_call_id]
        result = own[min(offset, len(own) - 1)]
    reference = AtifSubagentRef(trajectory_id=child.trajectory_id, session_id=child.session_id)
    result.subagent_trajectory_ref = result.subagent_trajectory_ref or []
    result.subagent_trajectory_ref.append(reference)
