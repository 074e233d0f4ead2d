"""Walk the span tree: which spans are model calls, and under which judge, tool or subagent each one runs."""

from __future__ import annotations

from dataclasses import dataclass

from spanloom.formats.otel import NEVER, OtelSpan, time_order
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.copies import Candidate, find_copies
from spanloom.reconstruct.pieces import Splitter
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import AGENT, CALL, JUDGE, REQUESTS, TOOL, Kind


@dataclass(slots=True, eq=False)
class Scope:
    """Calls that may belong to one conversation. Threads never cross from one scope to another."""

    kind: Kind | None
    """That of the judge, tool or agent span that opens it; None at the top of the trace."""
    outer: Scope | None
    span: OtelSpan | None
    calls: list[Call]
    tools: list[OtelSpan]


@dataclass(slots=True)
class SpanTree:
    """What a walk over the span tree found."""

    scopes: list[Scope]
    """Outer ones first."""
    copies: list[Call]
    spans: list[tuple[OtelSpan, int]]
    """Every span with its depth, each parent before its children."""
    by_id: dict[str, OtelSpan]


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

    def descend(tops: list[str]) -> None:
        levels = [iter(tops)]
        while levels:
            for span_id in levels[-1]:
                ordered.append((by_id[span_id], len(levels) - 1))
                if span_id in children:
                    levels.append(iter(children.pop(span_id)))
                    break
            else:
                levels.pop()

    descend(children.pop(None))
    for span_id in sorted(filter(None, children)) if children else ():
        path: dict[str, None] = {}
        while span_id in children and span_id not in path:
            path[span_id] = None
            span_id = str(by_id[span_id].parent_span_id)
        if path:
            losses.add(Loss.PARENT_CYCLE)
            first = min((by_id[member] for member in list(path)[list(path).index(span_id) :]), key=time_order)
            children[first.parent_span_id].remove(first.span_id)
            descend([first.span_id])
    return ordered


def read_tree(spans: list[OtelSpan], losses: Losses) -> SpanTree:
    splitter = Splitter()
    by_id = {span.span_id: span for span in spans}
    ordered = _tree_order(by_id, losses)
    top = Scope(None, None, None, [], [])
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
            scopes.append(scope := Scope(kind, scope, span, [], []))
            above[depth + 1] = scope, None, None
            continue
        if kind is AGENT:
            scopes.append(scope := Scope(kind, scope, span, [], []))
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
    return SpanTree(_merge_top_agents(scopes), copies, ordered, by_id)


def _merge_top_agents(scopes: list[Scope]) -> list[Scope]:
    """Merge the scopes of agent spans that are not subagents into the top scope.

    An agent span starts a subagent only below a tool, a judge, or an agent that calls a model itself. Any other is part
    of the main conversation, which may have one such span for each turn.
    """
    top, kept = scopes[0], scopes[:1]
    idle = {top}  # The top, and the agent spans that were merged into it and have no calls of their own.
    merged = set()
    for scope in scopes[1:]:
        if scope.kind is AGENT and scope.outer in idle:
            merged.add(scope)
            if not scope.calls:
                idle.add(scope)
            top.calls += scope.calls
            top.tools += scope.tools
        else:
            if scope.outer in merged:
                scope.outer = top
            kept.append(scope)
    return kept
