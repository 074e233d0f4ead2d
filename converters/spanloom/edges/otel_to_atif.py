"""OTel to ATIF: each reconstructed conversation as a trajectory, embedded in its parent's."""

from collections import Counter

from pydantic import ValidationError

from spanloom.edges import slots
from spanloom.edges.content import arguments_text, final_metrics
from spanloom.edges.messages_to_steps import Issued, StepWriter, observe
from spanloom.edges.span_details import carried, describe
from spanloom.edges.tool_spans import ToolSpans, apply_tool_span, tool_arguments, tool_name
from spanloom.errors import Reason, Rejected
from spanloom.formats.atif import (
    AtifFinalMetrics,
    AtifSubagentRef,
    AtifTrajectory,
    new_agent,
    new_result,
    new_trajectory,
)
from spanloom.formats.base import with_losses
from spanloom.formats.otel import NEVER, OtelSpan, OtelToolCallResponsePart, OtelTrace, new_call_part
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import Facts, facts_of
from spanloom.spans.history import writable
from spanloom.spans.tools import add_tools, read_tools
from spanloom.spans.values import as_name
from spanloom.threads.calls import Call, Prompt, prompt_texts, same_prompt
from spanloom.threads.family import Conversation, reconstruct
from spanloom.threads.scopes import Scope

_TRACE_LOSSES = (Loss.SPAN_MERGED, Loss.VALUE_INVALID)
"""Of the losses from reading a trace, those that belong to no one span."""


class _Draft:
    """One conversation on its way to a trajectory."""

    __slots__ = ("by_tool_span", "conversation", "losses", "made_by", "trajectory", "writer")

    trajectory: AtifTrajectory

    def __init__(self, conversation: Conversation, trace_id: str) -> None:
        self.conversation, self.losses = conversation, Losses()
        self.writer = StepWriter(f"{trace_id}/{conversation.calls[0].span.span_id}", self.losses)
        self.made_by: dict[Issued, int] = {}  # For each tool call that a recorded model call made: which one.
        self.by_tool_span: dict[str, Issued] = {}


def otel_to_atif(
    trace: OtelTrace, *, agent_name: str = "unknown", agent_version: str = "unknown", described: bool = True
) -> AtifTrajectory:
    """Raises `Rejected`, a `ValueError`, if the trace records no conversation.

    Args:
        described: Whether steps get their call's model, usage and times. A caller bound for chat has no use for them.
    """
    family = reconstruct(trace.spans)
    trace_id = trace.trace_id
    spans = family.survey.by_id if described or slots.CALL_ORDINAL in family.conversations[0].calls[0].facts else None
    drafts = {conversation: _Draft(conversation, trace_id) for conversation in family.conversations}
    main = drafts[family.conversations[0]]
    pools = {scope: ToolSpans(scope.tools) for scope in family.survey.scopes if scope.tools and scope.calls}
    for conversation, draft in drafts.items():
        _write_steps(draft, spans)
        if pool := pools.get(conversation.scope):
            _claim_by_id(draft, pool)
    if pools:
        _claim_the_rest(drafts, pools)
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
        written = slots.CALL_ORDINAL in main.conversation.calls[0].facts  # From a trajectory, whose losses it has.
        main.losses.cover({loss: count for loss, count in trace.losses.items() if written or loss in _TRACE_LOSSES})
    agent = main.trajectory.agent.__dict__
    if agent_name != "unknown":
        agent["name"] = agent_name
    if agent_version != "unknown":
        agent["version"] = agent_version
    return main.trajectory


def _new_prompt(call: Call, prompted: Call | None) -> Prompt:
    """The system messages that the conversation has not just had. An instruction repeated as a message is one."""
    if prompted is None and (len(call.prompt) == 1 or slots.CALL_ORDINAL in call.facts):
        return call.prompt
    if prompted and same_prompt(call, prompted):
        return []
    known = prompt_texts(prompted.prompt) if prompted else []
    texts = prompt_texts(call.prompt)
    repeated = bool(call.span.system_instructions) and texts[1:2] == texts[:1]
    return [entry for entry, text in list(zip(call.prompt, texts, strict=True))[repeated:] if text not in known]


def _write_steps(draft: _Draft, spans: dict[str, OtelSpan] | None) -> None:
    """Without `spans`, only a failed call is described."""
    writer, losses, steps = draft.writer, draft.losses, draft.writer.steps
    prompted: Call | None = None
    input_losses = Losses()
    for number, call in enumerate(draft.conversation.calls):
        for message in call.late:
            if type(part := message.parts[-1]) is OtelToolCallResponsePart:
                writer.answer(part, late=True)
        if call.prompt and (prompted is None or call.prompt != prompted.prompt):
            for role, parts in _new_prompt(call, prompted):
                writer.input_step(role, parts)
            prompted = prompted if prompted and call.input_gap and same_prompt(call, prompted) else call
        writer.write(call.fresh)
        if call.input_losses:  # A fault in a history is there again each time that the history is.
            (input_losses.extend if call.fresh is call.history else input_losses.cover)(call.input_losses)
        if call.input_gap and not (call.retried and not call.fresh):
            losses.add(call.input_gap)
        if call.losses:
            losses.extend(call.losses)
        if not call.reply and not _is_a_turn(call):
            continue
        if call.reply_gap and not call.retried and (call.reply or not call.failed):
            losses.add(call.reply_gap, slots.CALL_ORDINAL not in call.facts)
        first, issued = len(steps), len(writer.issued)
        writer.write(call.reply, one_turn=True, answerable=not call.retried)
        last = len(steps) - 1
        while last >= first and steps[last].source != "agent":
            last -= 1
        if last < first:
            writer.agent_step([])
            last = -1
        if spans is not None or call.failed or not call.reply:
            describe(steps[last], call, (spans or {}).get(call.span.parent_span_id or ""), losses)
        for at in range(issued, len(writer.issued)):
            draft.made_by[writer.issued[at]] = number
    if input_losses:
        losses.extend(input_losses)


def _is_a_turn(call: Call) -> bool:
    """Whether a span with no output stands for a call, and not only for input that no model has answered yet."""
    evidence = call.failed or call.start is not NEVER or call.span.output_messages is not None
    return evidence or not call.facts.keys().isdisjoint(("model", "requested_model", "prompt_tokens"))


def _around(draft: _Draft, issued: Issued) -> tuple[Call, Call | None]:
    """The model call that made a tool call, and the next one."""
    calls, number = draft.conversation.calls, draft.made_by[issued]
    return calls[number], calls[number + 1] if number + 1 < len(calls) else None


def _apply(draft: _Draft, issued: Issued, span: OtelSpan) -> None:
    following = _around(draft, issued)[1] if issued in draft.made_by else None
    last = following.fresh[-1].parts[-1:] if following and following.input_gap and following.fresh else []
    apply_tool_span(span, issued, draft.losses, cut=any(getattr(part, "id", "") == issued.recorded_id for part in last))
    draft.by_tool_span[span.span_id] = issued


def _claim_by_id(draft: _Draft, pool: ToolSpans) -> None:
    issued_calls = draft.writer.issued
    reused = len({issued.recorded_id for issued in issued_calls}) < len(issued_calls)
    for issued in issued_calls:
        if issued in draft.made_by:
            span = pool.by_id(issued, *_around(draft, issued), reused=reused)
        else:
            span = None if reused else pool.by_id(issued, draft.conversation.calls[0], None, reused=False)
        if span:
            _apply(draft, issued, span)


def _claim_the_rest(drafts: dict[Conversation, _Draft], pools: dict[Scope, ToolSpans]) -> None:
    """Match tool spans that have no call id, or one that no call has; then account for those still left."""
    hosts: dict[Scope, _Draft] = {}
    for conversation, draft in drafts.items():
        pool = pools.get(conversation.scope)
        if pool is None or not pool.unclaimed:
            continue
        hosts.setdefault(conversation.scope, draft)
        matched = set(draft.by_tool_span.values())
        waiting = [issued for issued in draft.made_by if issued not in matched]
        uses = Counter((issued.step.step_id, issued.call.function_name) for issued in waiting)
        for issued in waiting:
            only = uses[issued.step.step_id, issued.call.function_name] == 1
            if span := pool.by_content(issued, *_around(draft, issued), only=only):
                _apply(draft, issued, span)
    for scope, draft in hosts.items():
        last = draft.conversation.calls[-1]
        made = {issued.recorded_id for issued in draft.writer.issued}
        for span in pools[scope].unclaimed.values():
            call_id = as_name(facts_of(span).get("tool_call_id"))
            trailing = span.start_time and span.start_time >= last.start and not last.failed
            if (
                call_id
                and call_id not in made
                and trailing
                and span.parent_span_id in (last.parent_id, last.span.span_id)
            ):
                _stand_in(draft, span, call_id)
            else:
                draft.losses.add(Loss.TOOL_SPAN_UNMATCHED)


def _stand_in(draft: _Draft, span: OtelSpan, call_id: str) -> None:
    """A call id shows that a model asked for the tool, though the span of that model call does not say so."""
    arguments = writable(tool_arguments(span), draft.losses)
    draft.writer.agent_step([new_call_part(id=call_id, name=tool_name(span), arguments=arguments)])
    draft.losses.add(Loss.CALL_FROM_TOOL_SPAN)
    _apply(draft, draft.writer.issued[-1], span)


def _tool_definitions(calls: list[Call], losses: Losses) -> list[Json] | None:
    tools: list[Json] = []
    known: dict[str, Json] = {}
    previous = None
    for call in calls:
        recorded = call.facts.get("tools")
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
    session = None
    for facts in sources:
        if "conversation" in facts and (conversation := as_name(facts["conversation"])):
            return conversation
        if session is None and "session" in facts:
            session = as_name(facts["session"])
    return session


def _trajectory(draft: _Draft, root: OtelSpan, trace_id: str, *, is_main: bool) -> AtifTrajectory:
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
            tool_definitions=_tool_definitions(conversation.calls, losses),
        ),
        steps=steps,
        final_metrics=_carried_totals(about, losses) or final_metrics(steps),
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


def _delegating_call(parent: _Draft, child: Conversation, by_caller: dict[Call, list[Issued]]) -> Issued | None:
    if child.tool_span:
        return parent.by_tool_span.get(child.tool_span.span_id)
    options = by_caller.get(child.caller, []) if child.caller else []
    if len(options) > 1:  # The one whose arguments hold the subagent's task.
        asked = [part for message in child.calls[0].history[-1:] for part in message.parts]
        task = str(getattr(asked[0], "content", "")) if asked else ""
        options = [each for each in options[:64] if task in (*each.call.arguments.values(), arguments_text(each.call))]
    return options[0] if len(options) == 1 else None


def _embed(drafts: dict[Conversation, _Draft]) -> None:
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
