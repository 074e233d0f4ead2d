"""Anthropic's SDK, which traces its own requests."""

from spanloom.spans.normal import Dialect

DIALECT = Dialect(spellings={"finish_reasons": ("anthropic.message.stop_reason",)})
