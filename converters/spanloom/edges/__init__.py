"""Conversions between neighbouring formats, one module per direction."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanloom.edges import atif_to_otel as atif_to_otel
    from spanloom.edges import atif_to_responses as atif_to_responses
    from spanloom.edges import chat_to_responses as chat_to_responses
    from spanloom.edges import otel_to_atif as otel_to_atif
    from spanloom.edges import otel_to_otlp as otel_to_otlp
    from spanloom.edges import responses_to_atif as responses_to_atif
    from spanloom.edges import responses_to_chat as responses_to_chat
else:

    def __getattr__(name: str) -> ModuleType:
        """An edge loads on first use. The models reach theirs this way, as each edge imports the models."""
        if "_to_" not in name:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
