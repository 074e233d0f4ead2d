"""Convert an agent run between chat messages, OpenResponses, OpenTelemetry GenAI spans and ATIF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
    from spanloom.signals import compute_signals, signal_evaluators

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
    "FilePart",
    "FunctionCall",
    "ImagePart",
    "Loss",
    "Losses",
    "Message",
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
    "Severity",
    "StrategyToolCall",
    "TextPart",
    "ToolCall",
    "check_atif",
    "compute_signals",
    "find_atif",
    "follow_atif",
    "parse_atif",
    "probe_atif",
    "read_atif",
    "signal_evaluators",
    "upgrade_atif",
]


def __getattr__(name: str) -> Any:
    """The lenient reader and the tags load on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("spanloom.signals" if "signal" in name else "spanloom.atif_reader"), name)
