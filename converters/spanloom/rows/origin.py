"""Who made a trace and who served its calls. ATIF has no place for either, and OTel output must name both."""

from typing import NamedTuple

from spanloom.formats.otel import OtelSpan, OtelTrace

PROVIDER, SERVICE = "gen_ai.provider.name", "service.name"
_PROVIDER_SPELLINGS = (PROVIDER, "gen_ai.system", "llm.provider", "llm.system", "ai.model.provider")


class Origin(NamedTuple):
    service: str | None
    providers: dict[str, str]
    """By span id."""


def origin_of(trace: OtelTrace) -> Origin:
    service = next((name for span in trace.spans if (name := _first_text(span, SERVICE))), None)
    named = ((span.span_id, _first_text(span, *_PROVIDER_SPELLINGS)) for span in trace.spans)
    return Origin(service, {span_id: name for span_id, name in named if name})


def _first_text(span: OtelSpan, *names: str) -> str | None:
    return next((value for name in names if (value := span.attribute(name)) and isinstance(value, str)), None)
