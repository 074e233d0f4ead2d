"""Walk the span tree: which spans are model calls, and under which judge, tool or subagent each one runs."""

from spanloom.formats.otel import NEVER, OtelSpan, time_order
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.copies import Candidate, find_copies
from spanloom.reconstruct.pieces import SAID_BY_MODEL, TOOL_CALL, TOOL_RESULT, Splitter
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import AGENT, CALL, JUDGE, REQUESTS, TOOL, Kind


class Scope:
    """Calls that may belong to one conversation. Threads never cross from one scope to another."""

    def __init__(self, kind: Kind | None, outer: Scope | None, span: OtelSpan | None) -> None:
        self.kind = kind
        """That of the judge, tool or agent span that opens it; None at the top of the trace."""
        self.outer = outer
        self.span = span
        self.calls: list[Call] = []
        self.tools: list[OtelSpan] = []


class SpanTree:
    """What a walk over the span tree found."""

    def __init__(self, spans: list[tuple[OtelSpan, int]], by_id: dict[str, OtelSpan]) -> None:
        self.spans = spans
        """Every span with its depth, each parent before its children."""
        self.by_id = by_id
        self.scopes: list[Scope] = []
        """Outer ones first."""
        self.copies: list[Call] = []
        self.top_agents: list[OtelSpan] = []
        """The agent spans that are part of the top scope."""


def _descend(
    tops: list[str], children: dict[str | None, list[str]], by_id: dict[str, OtelSpan], into: list[tuple[OtelSpan, int]]
) -> None:
    """Append these spans and all below them, and take those out of `children`."""
    pending = [(span_id, 0) for span_id in reversed(tops)]
    while pending:
        span_id, depth = pending.pop()
        into.append((by_id[span_id], depth))
        if span_id in children:
            for child in reversed(children.pop(span_id)):
                pending.append((child, depth + 1))


def _tree_order(by_id: dict[str, OtelSpan], losses: Losses) -> list[tuple[OtelSpan, int]]:
    """Depth first. A cycle of parent links is opened at its earliest span."""
    children: dict[str | None, list[str]] = {None: []}
    rooted = False
    for _, span_id, parent in sorted(
        [(span.start_time or NEVER, name, span.parent_span_id) for name, span in by_id.items()]
    ):
        if parent not in by_id:
            rooted = rooted or not parent
            children[None].append(span_id)
        elif parent in children:
            children[parent].append(span_id)
        else:
            children[parent] = [span_id]
    if children[None] and not rooted:
        losses.add(Loss.ROOT_MISSING)
    ordered: list[tuple[OtelSpan, int]] = []

    _descend(children.pop(None), children, by_id, ordered)
    for span_id in sorted(filter(None, children)) if children else ():
        path: dict[str, None] = {}
        while span_id in children and span_id not in path:
            path[span_id] = None
            span_id = str(by_id[span_id].parent_span_id)
        if path:
            losses.add(Loss.PARENT_CYCLE)
            first = min((by_id[member] for member in list(path)[list(path).index(span_id) :]), key=time_order)
            children[first.parent_span_id].remove(first.span_id)
            _descend([first.span_id], children, by_id, ordered)
    return ordered


def read_tree(spans: list[OtelSpan], losses: Losses) -> SpanTree:
    splitter = Splitter()
    by_id = {span.span_id: span for span in spans}
    ordered = _tree_order(by_id, losses)
    top = Scope(None, None, None)
    scopes = [top]
    candidates: list[Candidate] = []
    above: dict[int, tuple[Scope, OtelSpan | None, int | None]] = {0: (top, None, None)}  # By depth.
    may_repeat = False
    for span, depth in ordered:
        scope, agent, outer = above[depth]
        facts = facts_of(span)
        kind = facts.kind
        if kind is TOOL or kind is JUDGE:
            if kind is TOOL:
                scope.tools.append(span)
            scopes.append(scope := Scope(kind, scope, span))
            above[depth + 1] = scope, None, None
            continue
        if kind is AGENT:
            scopes.append(scope := Scope(kind, scope, span))
            agent = span
        if kind is CALL or span.output_messages or (span.input_messages and span.operation in REQUESTS):
            scope.calls.append(call := Call(span, facts, agent, splitter))
            candidates.append((call, kind, outer))
            may_repeat = may_repeat or outer is not None or kind is not CALL
            outer = len(candidates) - 1
        above[depth + 1] = scope, agent, outer
    copies = find_copies(candidates) if may_repeat else []
    if skipped := set(copies):
        for scope in scopes:
            scope.calls = [call for call in scope.calls if call not in skipped]
    tree = SpanTree(ordered, by_id)
    tree.copies = copies
    tree.scopes, tree.top_agents = _merge_top_agents(scopes)
    return tree


def _merge_top_agents(scopes: list[Scope]) -> tuple[list[Scope], list[OtelSpan]]:
    """Merge the scopes of agents that are not subagents into the scope around them. Also give the top scope's agents.

    An agent span starts a subagent only below a tool, a judge, or an agent that calls a model itself. Any other is part
    of the main conversation, which may have one such span for each turn. So is an agent that takes a handoff.
    """
    top, kept, top_agents = scopes[0], scopes[:1], []
    idle = {top}  # The top, and the agent spans that were merged into it and have no calls of their own.
    merged: dict[Scope | None, Scope] = {}
    last_calls: dict[Scope, Call] = {}
    for scope in scopes[1:]:
        host = top if scope.kind is AGENT and scope.outer in idle else None
        if host and not scope.calls:
            idle.add(scope)
        elif not host and scope.calls and (giver := _scope_around(scope)):
            if giver not in last_calls:
                last_calls[giver] = max(giver.calls, key=Call.order)
            if _takes_handoff(min(scope.calls, key=Call.order), last_calls[giver]):
                host = merged.get(giver, giver)
        if host:
            merged[scope] = host
            host.calls += scope.calls
            host.tools += scope.tools
            top_agents += [scope.span] if host is top and scope.span and scope.kind is AGENT else []
        else:
            kept.append(scope)
    for scope in kept:
        scope.outer = merged.get(scope.outer, scope.outer)
    return kept, top_agents


def _scope_around(scope: Scope) -> Scope | None:
    """The scope with model calls just outside this one, or outside the tool that it runs in."""
    outer = scope.outer
    if outer and outer.kind is TOOL and not outer.calls:
        outer = outer.outer
    return outer if outer and outer.calls and scope.kind is not JUDGE else None


def _takes_handoff(first: Call, last: Call) -> bool:
    """Whether an agent's first call is sent the last reply of the agent around it, with a result for its tool call."""
    if len(first.history) < 3 or not last.calls_tools or not first.follows(last):
        return False
    first.split()
    last.split()
    asked = {(piece.key, piece.call_id) for piece in last.reply_pieces if piece.kind == TOOL_CALL}
    for at in range(len(first.pieces) - 1, -1, -1):
        if (piece := first.pieces[at]).kind in SAID_BY_MODEL:
            is_answered = any(each.kind == TOOL_RESULT for each in first.pieces[at:])
            return is_answered and (piece.key, piece.call_id) in asked
    return False
