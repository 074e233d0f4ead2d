"""Walk the span tree: which spans are model calls, and under which judge, tool or subagent each one runs."""

from __future__ import annotations

from dataclasses import dataclass, field

from spanloom.formats.otel import OtelSpan, time_order
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import Facts, facts_of
from spanloom.spans.kinds import Kind, classify
from spanloom.threads.calls import Call
from spanloom.threads.copies import Candidate, find_copies
from spanloom.threads.pieces import Cutter


@dataclass(slots=True, eq=False)
class Scope:
    """Calls that may belong to one conversation. Threads never cross from one scope to another."""

    kind: Kind | None = None
    """That of the judge, tool or agent span that opens it; None at the top of the trace."""
    outer: Scope | None = None
    span: OtelSpan | None = None
    calls: list[Call] = field(default_factory=list)
    tools: list[OtelSpan] = field(default_factory=list)


@dataclass(slots=True)
class Survey:
    scopes: list[Scope]
    """Outer ones first."""
    copies: list[Call]
    spans: list[tuple[OtelSpan, int]]
    """Every span with its depth, each parent before its children."""


def kind_of(span: OtelSpan, facts: Facts) -> Kind:
    kind: Kind = facts.get("kind") or classify(span.span_type, span.operation, span.name, facts)[0]
    if kind is not Kind.UNKNOWN:
        return kind
    unlabelled = span.operation is None and span.span_type in (None, "span.generic")
    holds_messages = span.input_messages or span.output_messages or span.input_losses
    return (
        Kind.CALL if holds_messages and (unlabelled or "model" in facts or "requested_model" in facts) else Kind.WRAPPER
    )


def _tree_order(spans: list[OtelSpan], losses: Losses) -> list[tuple[OtelSpan, int]]:
    """Depth first, siblings by time. A cycle of parent links is opened at its earliest span."""
    by_id = {span.span_id: span for span in spans}
    children: dict[str | None, list[OtelSpan]] = {}
    for span in sorted(by_id.values(), key=time_order, reverse=True):
        parent = span.parent_span_id
        children.setdefault(parent if parent in by_id else None, []).append(span)
    roots = children.pop(None, [])
    if roots and all(root.parent_span_id for root in roots):
        losses.add(Loss.ROOT_MISSING)
    ordered: list[tuple[OtelSpan, int]] = []

    def descend(stack: list[tuple[OtelSpan, int]]) -> None:
        while stack:
            ordered.append(entry := stack.pop())
            if below := children.pop(entry[0].span_id, None):
                stack += [(child, entry[1] + 1) for child in below]

    descend([(root, 0) for root in roots])
    for span_id in sorted(filter(None, children)):
        path: dict[str, None] = {}
        while span_id in children and span_id not in path:
            path[span_id] = None
            span_id = str(by_id[span_id].parent_span_id)
        if path:
            losses.add(Loss.PARENT_CYCLE)
            first = min((by_id[member] for member in list(path)[list(path).index(span_id) :]), key=time_order)
            children[first.parent_span_id] = [child for child in children[first.parent_span_id] if child is not first]
            descend([(first, 0)])
    return ordered


def survey(spans: list[OtelSpan], cutter: Cutter, losses: Losses) -> Survey:
    ordered = _tree_order(spans, losses)
    top = Scope()
    scopes, candidates = [top], list[Candidate]()
    homes: list[Scope] = []
    path: list[tuple[Scope, OtelSpan | None, int | None]] = [(top, None, None)]
    for span, depth in ordered:
        scope, agent, outer = path[depth]
        facts = facts_of(span)
        kind = kind_of(span, facts)
        if kind is Kind.TOOL:
            scope.tools.append(span)
        if kind is Kind.TOOL or kind is Kind.JUDGE:
            scopes.append(scope := Scope(kind, scope, span))
            agent = outer = None
        elif kind is Kind.AGENT:
            scopes.append(scope := Scope(kind, scope, span))
            agent = span
        if (
            kind is Kind.CALL
            or span.output_messages
            or (span.input_messages and span.operation in ("chat", "responses"))
        ):
            candidates.append(Candidate(Call(span, facts, agent), kind, outer))
            homes.append(scope)
            outer = len(candidates) - 1
        path[depth + 1 :] = [(scope, agent, outer)]
    copies = []
    if any(candidate.outer is not None or candidate.kind is not Kind.CALL for candidate in candidates):
        copies = find_copies(candidates, cutter)
    skipped = set(copies)
    for candidate, scope in zip(candidates, homes, strict=True):
        if candidate.call not in skipped:
            scope.calls.append(candidate.call)
    return Survey(_dissolve_hosts(scopes), copies, ordered)


def _dissolve_hosts(scopes: list[Scope]) -> list[Scope]:
    """An agent span makes a subagent only below a tool, a judge, or an agent that calls a model itself.

    Any other one just hosts the conversation, which may go on beside it or under the next such span.
    """
    top, kept = scopes[0], scopes[:1]
    idle = {top}  # The top, and the agent spans that were dissolved into it and have no calls of their own.
    dissolved = set()
    for scope in scopes[1:]:
        if scope.kind is Kind.AGENT and scope.outer in idle:
            dissolved.add(scope)
            if not scope.calls:
                idle.add(scope)
            top.calls += scope.calls
            top.tools += scope.tools
        else:
            if scope.outer in dissolved:
                scope.outer = top
            kept.append(scope)
    return kept
