"""`otel`: one OTLP/JSON export request per trace."""

import msgspec

from spanloom import jsonio
from spanloom.edges.atif_to_otel import atif_to_otel
from spanloom.edges.otel_to_atif import otel_to_atif
from spanloom.edges.otel_to_otlp import otel_to_otlp
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.base import members_of
from spanloom.formats.otel import OtelTrace
from spanloom.jsonio import Json
from spanloom.losses import Loss
from spanloom.outputs.atif import Extra, document_of
from spanloom.outputs.base import Output, Reader, Trace, Written
from spanloom.outputs.shapes import ANY_OBJECT, TEXT, list_of, open_record, record
from spanloom.rows.models import Row
from spanloom.rows.origin import PROVIDER, SERVICE, Origin
from spanloom.spans.layouts import unwrap
from spanloom.spans.reader import read_trace


def _size(trajectory: AtifTrajectory) -> int:
    """Roughly the bytes of its OTel line, in which each model call's span repeats the whole history."""
    total = 0
    for each in trajectory.walk():
        history = 0
        for step in each.steps:
            history += len(jsonio.dumps([step.message, step.tool_calls, step.observation], members_of))
            total += history * (step.source == "agent")
    return total


def _write(trace: Trace) -> Written:
    main = trace.conversations[0].trajectory
    size, most = _size(main) / 1e6, trace.options.limits.trace_mb
    if size > most:
        detail = f"As OTel, where each call repeats the history, it is {size:.0f} MB: over limits.trace_mb ({most:g})."
        raise Rejected(Reason.TRACE_TOO_LARGE, detail)
    spans = atif_to_otel(document_of(trace.conversations))
    losses = main.all_losses()
    losses.cover(spans.losses)
    losses.pop(Loss.METADATA_DROPPED, None)
    origin = trace.conversations[0].origin or Origin(None, {})
    _name_providers(spans, main, origin.providers)
    request = otel_to_otlp(spans, resource={SERVICE: origin.service or "unknown_service"})
    return Written([jsonio.dumps(request)], [losses])


def _name_providers(written: OtelTrace, main: AtifTrajectory, providers: dict[str, str]) -> None:
    """The conventions require a provider on each model call and agent. An agent gets that of its first call."""
    steps = (step for each in main.walk() for step in each.steps if step.source == "agent")
    calls = (span for span in written.spans if span.output_messages is not None)  # One for each step, in their order.
    by_agent: dict[str | None, str] = {}
    for step, span in zip(steps, calls, strict=True) if providers else ():
        if name := providers.get((step.extra or {}).get(slots.ANCESTRY, {}).get("function_id")):
            span.attributes[PROVIDER] = name
            by_agent.setdefault(span.parent_span_id, name)
    for span in written.spans:
        if span.operation != "execute_tool":
            span.attributes.setdefault(PROVIDER, by_agent.get(span.span_id, "unknown"))


def _schemas() -> dict[str, Json]:
    span = open_record(
        traceId=TEXT, spanId=TEXT, name=TEXT, attributes=list_of(open_record(key=TEXT, value=ANY_OBJECT))
    )
    return {
        "otel": record({"resourceSpans": list_of(open_record(scopeSpans=list_of(open_record(spans=list_of(span)))))})
    }


class _Attribute(msgspec.Struct, gc=False):
    key: str
    value: msgspec.Raw


class _Export(msgspec.Struct, gc=False):
    """Any level of an OTLP export request."""

    resourceSpans: list[_Export] = []
    scopeSpans: list[_Export] = []
    spans: list[_Export] = []
    attributes: list[_Attribute] = []


def _rows(line: bytes) -> list[Row]:
    extras = (
        msgspec.json.decode(jsonio.decode(memoryview(attribute.value))["stringValue"], type=Extra)
        for resource in msgspec.json.decode(line, type=_Export).resourceSpans
        for scope in resource.scopeSpans
        for span in scope.spans
        for attribute in span.attributes
        if attribute.key == slots.TRAJECTORY_EXTRA
    )
    return [extra.row for extra in extras if extra.row]


def _trajectory(request: Json) -> AtifTrajectory:
    return otel_to_atif(read_trace(span for span in unwrap(request) if isinstance(span, dict)))


OUTPUT = Output(_write, _schemas, Reader(_rows, _trajectory, rank=4))
