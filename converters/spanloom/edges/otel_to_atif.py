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
from spanloom.reconstruct.span_details import Needs, carried
from spanloom.reconstruct.tool_claims import claim_tool_spans
from spanloom.spans.attributes import Facts, facts_of
from spanloom.spans.tools import add_tools, read_tools
from spanloom.spans.values import as_name

_TRACE_LOSSES = (Loss.SPAN_MERGED, Loss.VALUE_INVALID)
"""Of the losses from reading a trace, those that belong to no one span."""


def otel_to_atif(
    trace: OtelTrace, *, agent_name: str = "unknown", agent_version: str = "unknown", needs: Needs = "all"
) -> AtifTrajectory:
    """Raises `Rejected`, a `ValueError`, if the trace records no conversation."""
    family = reconstruct(trace.spans)
    trace_id = trace.trace_id
    if slots.CALL_ORDINAL in family.conversations[0].calls[0].facts:  # What is carried is checked against the rest.
        needs = "all"
    drafts = {conversation: Draft(conversation, trace_id) for conversation in family.conversations}
    main = drafts[family.conversations[0]]
    with_tools: dict[Scope, list[Draft]] = {}
    for conversation, draft in drafts.items():
        write_steps(draft, family.survey.by_id, needs)
        if conversation.scope.tools:
            with_tools.setdefault(conversation.scope, []).append(draft)
    for scope, own in with_tools.items():
        claim_tool_spans(own, scope.tools)
    for draft in drafts.values():
        if draft is main or draft.writer.steps:
            draft.trajectory = _trajectory(draft, family.survey.spans[0][0], trace_id, needs, is_main=draft is main)
    if not main.writer.steps:
        raise Rejected(Reason.NO_MESSAGE_CONTENT, "None of the messages of the model calls could be read.")
    if len(drafts) > 1:
        _embed(drafts)
    if family.losses:
        main.losses.extend(family.losses)
    if trace.losses:
        written = slots.CALL_ORDINAL in main.conversation.calls[0].facts  # From a trajectory, whose losses it has.
        main.losses.cover({loss: count for loss, count in trace.losses.items() if written or loss in _TRACE_LOSSES})
    agent = main.trajectory.agent.__dict__
    if agent_name != "unknown":
        agent["name"] = agent_name
    if agent_version != "unknown":
        agent["version"] = agent_version
    return main.trajectory


def _tool_definitions(calls: list[Call], losses: Losses, *, shared: bool) -> list[Json] | None:
    tools: list[Json] = []
    known: dict[str, Json] = {}
    previous = None
    for call in calls:
        recorded = call.facts.get("tools")
        if not recorded or recorded == previous:
            continue
        faults = Losses()
        offered = read_tools(recorded, faults, shared=shared)
        if previous is None:
            tools = offered
        else:
            add_tools(known, offered if known else tools + offered, faults)
        previous = recorded
        if faults:
            losses.cover(faults)
    return list(known.values()) if known else tools or None


def _session_id(*sources: Facts) -> str | None:
    session = None
    for facts in sources:
        if "conversation" in facts and (conversation := as_name(facts["conversation"])):
            return conversation
        if session is None and "session" in facts:
            session = as_name(facts["session"])
    return session


def _trajectory(draft: Draft, root: OtelSpan, trace_id: str, needs: Needs, *, is_main: bool) -> AtifTrajectory:
    conversation, losses, steps = draft.conversation, draft.losses, draft.writer.steps
    first = conversation.calls[0]
    # A side call under an agent's span is not that agent.
    host = None if conversation.kind == "side" and not is_main else first.agent
    about = facts_of(host) if host else {}
    name = as_name(about.get("agent") or first.facts.get("agent"))
    if name is None and host:
        name = host.name.removeprefix("invoke_agent").removeprefix("subagent.").strip()
    extra: Json = {slots.KIND: conversation.kind} if not is_main else {}
    if slots.TRAJECTORY_EXTRA in about or slots.CALL_ORDINAL in first.facts:
        about = facts_of(first.agent) if first.agent else {}
        extra = carried(about, slots.TRAJECTORY_EXTRA, dict, losses) or {}
    if is_main and trace_id:
        extra = extra | {slots.TRACE_ID: extra.get(slots.TRACE_ID, trace_id)}
    own_id = None if is_main else as_name(about.get(slots.SUBAGENT_TRAJECTORY_ID)) or make_id(draft.writer.seed)
    trajectory = new_trajectory(
        session_id=_session_id(about, first.facts, facts_of(root)),
        trajectory_id=own_id,
        agent=new_agent(
            name=name or "unknown",
            version=as_name(about.get("agent_version")) or "unknown",
            model_name=as_name(about.get("requested_model")) if slots.CALL_ORDINAL in first.facts else None,
            tool_definitions=_tool_definitions(conversation.calls, losses, shared=needs == "row"),
        ),
        steps=steps,
        final_metrics=_carried_totals(about, losses) or (final_metrics(steps) if needs == "all" else None),
        extra=extra or None,
    )
    return with_losses(trajectory, losses)


def _carried_totals(about: Facts, losses: Losses) -> AtifFinalMetrics | None:
    stored = carried(about, slots.FINAL_METRICS, dict, losses) if slots.FINAL_METRICS in about else None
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
        child, fields = draft.trajectory, parent.trajectory.__dict__
        if (id(parent), child.trajectory_id) in taken:
            child.__dict__["trajectory_id"] = make_id(draft.writer.seed)
        taken.add((id(parent), child.trajectory_id))
        child.__dict__["session_id"] = child.session_id or fields["session_id"]
        fields["subagent_trajectories"] = fields["subagent_trajectories"] or []
        fields["subagent_trajectories"].append(child)
        if delegation := _delegating_call(parent, conversation, by_caller):
            _refer(delegation, child, conversation.calls[0].agent)


def _refer(issued: Issued, child: AtifTrajectory, agent: OtelSpan | None) -> None:
    """Point from the call's result to the subagent. A call with no result is not given an empty one."""
    result = issued.result or observe(issued.step, new_result())
    offset = facts_of(agent).get(slots.SUBAGENT_RESULT_OFFSET) if agent else None
    if type(offset) is int and offset > 0 and issued.step.observation:
        own = [each for each in issued.step.observation.results if each.source_call_id == result.source_call_id]
        result = own[min(offset, len(own) - 1)]
    reference = AtifSubagentRef(trajectory_id=child.trajectory_id, session_id=child.session_id)
    result.__dict__["subagent_trajectory_ref"] = result.subagent_trajectory_ref or []
    result.__dict__["subagent_trajectory_ref"].append(reference)
