"""A run, in whatever shape the caller holds it, as an ATIF trajectory."""

from typing import Any

from pydantic import BaseModel, ValidationError

from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.chat import ChatConversation
from spanloom.formats.otel import OtelTrace
from spanloom.formats.responses import ResponsesConversation

_Run = AtifTrajectory | OtelTrace | ResponsesConversation | ChatConversation
_FORMATS: dict[str, type[_Run]] = {
    "steps": AtifTrajectory,
    "spans": OtelTrace,
    "items": ResponsesConversation,
    "messages": ChatConversation,
}
"""The member that tells each format from the others."""


def to_trajectory(run: object) -> AtifTrajectory:
    """Convert one of the four formats or a message list.

    Each may be our model, another library's pydantic model of the same shape, or the dict that either dumps to.

    Raises:
        ValueError: It is none of those, or holds no turn. The text quotes no message content.
    """
    document = run if isinstance(run, _Run) else _validated(run)
    return document if isinstance(document, AtifTrajectory) else document.to_atif()


def _validated(run: object) -> _Run:
    members = {"messages": [_dumped(message) for message in run]} if isinstance(run, list | tuple) else _dumped(run)
    for member, model in _FORMATS.items():
        if isinstance(members, dict) and member in members:
            try:
                return model.model_validate(members)
            except ValidationError as error:
                fault = error.errors()[0]
                place = ".".join(map(str, fault["loc"]))
                raise ValueError(f"not a valid {model.__name__}: {place!r}: {fault['msg']}") from None
    raise ValueError(f"a run is ATIF, chat, Responses, OTel or a message list, and this {type(run).__name__} is not")


def _dumped(value: object) -> Any:
    return value.model_dump(by_alias=True, exclude_none=True) if isinstance(value, BaseModel) else value
