"""Why a file, record or trace was not converted."""

import traceback
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import PurePath


class Reason(StrEnum):
    """The closed set of `reason` values in `rejected/`."""

    FILE_UNREADABLE = "file_unreadable"
    FILE_CUT = "file_cut"
    FILE_CHANGED = "file_changed"
    INFLATES_TOO_MUCH = "inflates_too_much"
    OTHER_STORE = "other_store"

    INVALID_JSON = "invalid_json"
    INVALID_UTF8 = "invalid_utf8"
    INVALID_PROTOBUF = "invalid_protobuf"
    NOT_A_SPAN = "not_a_span"
    NO_TRACE_ID = "no_trace_id"
    INVALID_DOCUMENT = "invalid_document"
    RECORD_TOO_LARGE = "record_too_large"
    NESTING_TOO_DEEP = "nesting_too_deep"
    ID_TOO_LONG = "id_too_long"
    INVALID_SCORE = "invalid_score"

    INVALID_TRACE_ID = "invalid_trace_id"
    SUMMARIES_ONLY = "summaries_only"
    NO_MESSAGE_CONTENT = "no_message_content"
    UNKNOWN_TRACER = "unknown_tracer"
    NO_MODEL_CALL = "no_model_call"
    NO_TIME = "no_time"
    TRACE_TOO_LARGE = "trace_too_large"

    INTERNAL_ERROR = "internal_error"


class Rejected(ValueError):
    """Input that cannot be converted. `detail` says why and never quotes message content."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


def rejects_deep_values[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For the library's public calls, which raise `ValueError` for bad input, and so never `RecursionError`."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except RecursionError:
            raise Rejected(Reason.NESTING_TOO_DEEP, "A value is nested too deeply.") from None

    return call


def where_raised(error: Exception) -> str:
    """A traceback without the exception's message, which may quote content."""
    frames = traceback.extract_tb(error.__traceback__)
    calls = " > ".join(f"{PurePath(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames)
    return f"{type(error).__name__} at {calls}"
