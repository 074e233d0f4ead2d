"""How a trace's threads relate: which is the main one, and which of the rest are subagents or side conversations."""

from bisect import bisect_right
from heapq import nlargest
from typing import Final

from spanloom.errors import Reason, Rejected
from spanloom.formats.otel import NEVER, OtelSpan, OtelToolCallPart, OtelToolCallResponsePart
from spanloom.losses import Losses
from spanloom.reconstruct.blanks import find_non_calls
from spanloom.reconstruct.calls import Call, Thread
from spanloom.reconstruct.doubts import doubt_choice, doubt_lost_opening
from spanloom.reconstruct.main_thread import Answers, ends_in_chat, main_of, split_afterthought
from spanloom.reconstruct.scopes import Scope, SpanTree, read_tree
from spanloom.reconstruct.threads import threads_of
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import Kind

_MAX_DEPTH: Final = 32
"""Conversations nested deeper than this are embedded beside their parents, so that the document can be written."""
_DELEGATORS: Final = 8
"""Only this many of the longest conversations are tried as the parent of a subagent."""


class Conversation:
    def __init__(self, calls: Thread, scope: Scope) -> None:
        self.calls = calls
        self.scope = scope
        self.kind = "side"
        """`main`, `subagent` or `side`."""
        self.parent: Conversation | None = None
        self.tool_span: OtelSpan | None = None
        """The tool span that it ran under."""
        self.caller: Call | None = None
        """For a subagent that runs beside its parent in the span tree: the parent's call that was waiting for it."""
        self.depth = 0


class Reconstruction:
    """The conversations of one trace."""

    def __init__(self, conversations: list[Conversation], tree: SpanTree, losses: Losses) -> None:
        self.conversations = conversations
        """The main one first, and each parent before its children."""
        self.tree = tree
        self.losses = losses
        """Those of the trace as a whole."""


def _prominence(conversation: Conversation) -> tuple[int, float]:
    """Most calls, then earliest."""
    return len(conversation.calls), -conversation.calls[0].start.timestamp()


def _refusal(tree: SpanTree) -> Rejected:
    spans = [span for span, _ in tree.spans]
    calls = [call for scope in tree.scopes for call in scope.calls]
    telling = [call.span for call in calls] or spans
    if telling and all(facts_of(span).is_summary for span in telling):
        detail = "The spans are list rows without attributes. Fetch each span's detail, which holds its messages."
        return Rejected(Reason.SUMMARIES_ONLY, detail)
    if calls or any(span.input_losses for span in spans):
        detail = "The model calls hold no messages. They may be in log records that are not in the input. "
        detail += "Otherwise content capture was off, or they were masked or left out of the export."
        return Rejected(Reason.NO_MESSAGE_CONTENT, detail)
    return Rejected(Reason.NO_MODEL_CALL, f"No span of the trace is a model call. It has {len(spans)}.")


def reconstruct(spans: list[OtelSpan]) -> Reconstruction:
    """Raises `Rejected` if the spans record no conversation."""
    losses = Losses()
    tree = read_tree(spans, losses)
    by_scope: dict[Scope, list[Conversation]] = {}
    tree.copies += (non_calls := find_non_calls(tree.scopes))
    skipped = set(non_calls)
    for scope in tree.scopes:
        calls = [call for call in scope.calls if call not in skipped] if skipped else scope.calls
        if calls and (threads := threads_of(calls, scope.tools, tree.copies, losses)):
            longest = threads[0] if len(threads) == 1 else max(threads, key=len)
            if ends_in_chat(longest) and (rest := split_afterthought(longest, _recorders(scope, tree))):
                threads.append(rest)
            by_scope[scope] = [Conversation(thread, scope) for thread in threads]
    conversations = [conversation for own in by_scope.values() for conversation in own]
    if not conversations:
        raise _refusal(tree)
    if len(conversations) > 1:
        conversations = _arrange(tree, by_scope, conversations)
    conversations[0].kind = "main"
    return Reconstruction(conversations, tree, losses)


def _root(tree: SpanTree) -> list[OtelSpan]:
    """The span that encloses the whole trace, if there is one and it is not itself a model call."""
    roots = [span for span, depth in tree.spans if not depth and not span.parent_span_id]
    return roots if len(roots) == 1 and facts_of(roots[0]).kind not in (Kind.CALL, Kind.TOOL, Kind.JUDGE) else []


def _recorders(scope: Scope, tree: SpanTree) -> list[OtelSpan]:
    """The spans whose output is the answer of a scope's conversation."""
    if scope.span is None:
        return _root(tree) + tree.top_agents
    return [scope.span] if scope.kind is Kind.AGENT else []


def _leader(scope: Scope, conversations: list[Conversation], tree: SpanTree) -> Conversation | None:
    """The main one of a scope's conversations."""
    own = [conversation for conversation in conversations if conversation.caller is None]
    if len(own) < 2:
        return own[0] if own else None
    threads = [conversation.calls for conversation in own]
    recorders = [Answers(_root(tree))] if scope.span is None else []
    main = main_of(threads, [*recorders, Answers(_recorders(scope, tree))])
    doubt_lost_opening(main, threads)
    doubt_choice(main, threads)
    return next(conversation for conversation in own if conversation.calls is main)


def _is_agent_run(conversation: Conversation) -> bool:
    """Whether a model works with tools of its own, and does not just summarise a text or fill in a form."""
    last = conversation.calls[-1]
    parts = (part for call in conversation.calls for message in call.new_input for part in message.parts)
    has_used_tools = any(type(part) is OtelToolCallPart or type(part) is OtelToolCallResponsePart for part in parts)
    if has_used_tools or any(call.calls_tools and not call.retried for call in conversation.calls[:-1]):
        return True
    return bool(conversation.scope.tools) if last.calls_tools else bool(last.facts.tools)


def _answering_subagent(main: Conversation, conversations: list[Conversation], tree: SpanTree) -> Conversation | None:
    """The subagent whose reply is the root's output, if the conversation that started it never went on."""
    last = main.calls[-1]
    later = [each for each in conversations if each.kind == "subagent" and last.start < each.calls[0].start < NEVER]
    answers = Answers(_root(tree) if later and last.calls_tools else [])
    return None if answers.match(last) else next((each for each in later if answers.match(each.calls[-1]) == 2), None)


def _arrange(
    tree: SpanTree, by_scope: dict[Scope, list[Conversation]], conversations: list[Conversation]
) -> list[Conversation]:
    scopes = tree.scopes
    top = by_scope.get(scopes[0], [])
    _find_delegates(top)
    owners: dict[Scope | None, Conversation | None] = {None: None}  # The conversation that each scope works for.
    tool_spans: dict[Scope | None, OtelSpan | None] = {None: None}
    judged: set[Scope | None] = set()
    by_agent = {call.agent.span_id: each for each in top for call in each.calls if call.agent}
    for scope in scopes:
        own = [conversation for conversation in by_scope.get(scope, ()) if conversation.caller is None]
        leader = _leader(scope, own, tree)
        owner = owners[scope.outer]
        if scope.outer is scopes[0] and scope.span:
            owner = by_agent.get(scope.span.parent_span_id or "", owner)
        tool_span = scope.span if scope.kind is Kind.TOOL else tool_spans[scope.outer]
        if scope.kind is Kind.JUDGE or scope.outer in judged:
            judged.add(scope)
        is_agent = scope.kind is Kind.AGENT or (
            scope.kind is Kind.TOOL and leader is not None and _is_agent_run(leader)
        )
        for conversation in own:
            conversation.parent, conversation.tool_span = owner, tool_span
            if scope.kind is None and leader and conversation is not leader:
                agent = None if conversation.calls[-1].is_aside else conversation.calls[0].agent
                if agent and all(call.agent is not agent for call in (leader.calls[0], leader.calls[-1])):
                    conversation.kind = "subagent"
            elif is_agent and conversation is not leader:
                conversation.parent, conversation.tool_span = leader, None
            elif is_agent and scope not in judged:
                conversation.kind = "subagent"
        leads = leader is not None and (is_agent or scope.kind is None)
        owners[scope], tool_spans[scope] = (leader, None) if leads else (owner, tool_span)

    unowned = [conversation for conversation in conversations if conversation.parent is None]
    main = owners[scopes[0]] or max(unowned, key=lambda each: (each.kind == "subagent", *_prominence(each)))
    if subagent := _answering_subagent(main, conversations, tree):
        main.kind = "subagent" if main.calls[0].agent else "side"
        main, subagent.parent = subagent, None
    children: dict[Conversation, list[Conversation]] = {each: [] for each in conversations}
    for conversation in sorted(conversations, key=lambda each: each.calls[0].order()):
        if conversation is not main:
            children[conversation.parent or main].append(conversation)
    ordered = [main]
    for conversation in ordered:
        for child in children[conversation]:
            child.parent, child.depth = conversation, conversation.depth + 1
            if conversation.depth >= _MAX_DEPTH:
                child.parent, child.depth = conversation.parent, conversation.depth
        ordered += children[conversation]
    return ordered


def _find_delegates(conversations: list[Conversation]) -> None:
    """An agent that runs wholly while another waits for a tool is that one's subagent, wherever its span hangs."""
    delegators = nlargest(_DELEGATORS, (each for each in conversations if len(each.calls) > 1), key=_prominence)
    for conversation in conversations:
        first, last = conversation.calls[0], conversation.calls[-1]
        for delegator in delegators if first.agent and first.start is not NEVER else ():
            at = bisect_right(delegator.calls, first.start, key=lambda call: call.start)
            if not 0 < at < len(delegator.calls):
                continue
            caller, resumed = delegator.calls[at - 1], delegator.calls[at]
            waits = caller.calls_tools
            encloses = caller.end <= first.start and last.end <= resumed.start and caller.start < first.start
            nearest = conversation.caller is None or caller.start > conversation.caller.start
            if waits and encloses and nearest and caller.agent is not first.agent and last.start < resumed.start:
                conversation.kind, conversation.parent, conversation.caller = "subagent", delegator, caller
