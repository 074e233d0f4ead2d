"""Spans that an application makes by hand: `input` and `output`, as attributes or beside them."""

from spanloom.spans.normal import Around, Dialect, Recorded


def _normalise(span: Recorded, _: Around) -> None:
    span.fill("span.input", span.raw.get("input"))
    span.fill("span.output", span.raw.get("output"))


DIALECT = Dialect(
    payloads=(("span.input", "span.output"), ("input", "output")), members=("input", "output"), normalise=_normalise
)
