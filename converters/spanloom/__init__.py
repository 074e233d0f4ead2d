"""Convert an agent run between chat messages, OpenResponses, OpenTelemetry GenAI spans and ATIF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanloom.atif_reader import (
        AtifFile,
        check_atif,
        find_atif,
        follow_atif,
        parse_atif,
        probe_atif,
        read_atif,
        upgrade_atif,
    )
    from spanloom.convert import ConvertedTrace, convert_trace
    from spanloom.errors import Reason, Rejected
    from spanloom.formats.atif import (
        AtifAgent,
        AtifAudioSource,
        AtifContentPart,
        AtifFinalMetrics,
        AtifImageSource,
        AtifMetrics,
        AtifObservation,
        AtifObservationResult,
        AtifStep,
        AtifSubagentRef,
        AtifToolCall,
        AtifTrajectory,
    )
    from spanloom.formats.chat import (
        AudioPart,
        ChatConversation,
        FilePart,
        FunctionCall,
        ImagePart,
        Message,
        RefusalPart,
        StrategyToolCall,
        TextPart,
        ToolCall,
    )
    from spanloom.formats.otel import (
        OtelBlobPart,
        OtelCompactionPart,
        OtelFilePart,
        OtelGenericPart,
        OtelMessage,
        OtelReasoningPart,
        OtelRefusalPart,
        OtelSpan,
        OtelTextPart,
        OtelToolCallPart,
        OtelToolCallResponsePart,
        OtelTrace,
        OtelUriPart,
    )
    from spanloom.formats.response import OutputItem, Response, ResponseUsage
    from spanloom.formats.responses import ResponsesConversation
    from spanloom.losses import Loss, Losses, Severity
    from spanloom.options import Options
    from spanloom.signals import compute_signals, signal_evaluators
    from spanloom.spans.scores import Score

__all__ = [
    "AtifAgent",
    "AtifAudioSource",
    "AtifContentPart",
    "AtifFile",
    "AtifFinalMetrics",
    "AtifImageSource",
    "AtifMetrics",
    "AtifObservation",
    "AtifObservationResult",
    "AtifStep",
    "AtifSubagentRef",
    "AtifToolCall",
    "AtifTrajectory",
    "AudioPart",
    "ChatConversation",
    "ConvertedTrace",
    "FilePart",
    "FunctionCall",
    "ImagePart",
    "Loss",
    "Losses",
    "Message",
    "Options",
    "OtelBlobPart",
    "OtelCompactionPart",
    "OtelFilePart",
    "OtelGenericPart",
    "OtelMessage",
    "OtelReasoningPart",
    "OtelRefusalPart",
    "OtelSpan",
    "OtelTextPart",
    "OtelToolCallPart",
    "OtelToolCallResponsePart",
    "OtelTrace",
    "OtelUriPart",
    "OutputItem",
    "Reason",
    "RefusalPart",
    "Rejected",
    "Response",
    "ResponseUsage",
    "ResponsesConversation",
    "Score",
    "Severity",
    "StrategyToolCall",
    "TextPart",
    "ToolCall",
    "check_atif",
    "compute_signals",
    "convert_trace",
    "find_atif",
    "follow_atif",
    "parse_atif",
    "probe_atif",
    "read_atif",
    "signal_evaluators",
    "upgrade_atif",
]

_MODULES = (
    "spanloom.errors",
    "spanloom.formats.atif",
    "spanloom.formats.chat",
    "spanloom.formats.otel",
    "spanloom.formats.response",
    "spanloom.formats.responses",
    "spanloom.losses",
    "spanloom.options",
    "spanloom.atif_reader",
    "spanloom.signals",
    "spanloom.convert",
)
"""Where the public names are defined, the quickest to import first."""


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `spanloom --help` does not wait for pydantic."""
    if name in __all__:
        for module in map(import_module, _MODULES):
            if hasattr(module, name):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
