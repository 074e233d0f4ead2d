"""Attribute access to a document's raw JSON, using the field names of the ATIF models but without validating it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints, overload

from spanloom.atif_reader import syntax
from spanloom.atif_reader.numbers import read_float, read_int
from spanloom.formats.atif import AtifModel, AtifObservationResult, AtifSubagentRef, AtifTrajectory
from spanloom.jsonio import Json

VERSIONS = tuple(f"ATIF-v1.{minor}" for minor in range(9))
"""The schema versions that Harbor accepts, oldest first. Any other is read with the newest one's members."""


class Shape(NamedTuple):
    """The JSON types that a field of an ATIF model accepts."""

    types: frozenset[type]
    model: type[AtifModel] | None
    """The field's model if it holds an ATIF object, or a list of them."""


@cache
def shapes(model: type[AtifModel]) -> dict[str, Shape]:
    hints = get_type_hints(model)
    return {name: _shape(hints[name]) for name in model.model_fields}


def _shape(annotation: Any) -> Shape:
    types, model = set(), None
    for choice in get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]:
        kind = get_origin(choice) or choice
        held = get_args(choice)[0] if kind is list else choice
        if isinstance(held, type) and issubclass(held, AtifModel):
            model = held  # For image-or-audio this ends on audio, whose fields include the image's.
        types.add(str if kind is Literal else kind)
    return Shape(frozenset(types), model)


@dataclass(frozen=True, slots=True)
class Block:
    """One object of a document: the root, the agent, a step, a call, a result, a part, a reference and so on.

    Each field of `model` is an attribute, None when the member is absent, null or of another JSON type. Members
    that are objects of the format are blocks too. Nothing is copied, so `raw` is always the value as written.
    """

    model: type[AtifModel]
    raw: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in shapes(self.model):
            raise AttributeError(name)
        value = self._members.get(name)
        types, model = shapes(self.model)[name]
        if value is None:
            return None
        if model and list not in types:
            return Block(model, value)
        if model is AtifSubagentRef and isinstance(value, dict):  # As ATIF-v1.0 wrote it.
            value = [value]
        if type(value) in types:
            return [Block(model, item) for item in value] if model and isinstance(value, list) else value
        return read_int(value) if int in types else read_float(value) if float in types else None

    def __dir__(self) -> list[str]:
        return [*object.__dir__(self), *self.model.model_fields]

    @property
    def _members(self) -> Json:
        return self.raw if isinstance(self.raw, dict) else {}

    @property
    def error(self) -> str | None:
        """Why the block could not be read, if it could not."""
        return None if isinstance(self.raw, dict) else "not a JSON object"

    @property
    def unknown(self) -> Json:
        """The members that the format does not declare."""
        return {name: value for name, value in self._members.items() if name not in shapes(self.model)}

    @property
    def mistyped(self) -> Json:
        """The declared members that hold another JSON type than the format's."""
        return {
            name: value
            for name in shapes(self.model)
            if (value := self._members.get(name)) is not None and getattr(self, name) is None
        }

    def to_json(self) -> str:
        """The JSON value that was read."""
        return syntax.encode(self.raw).decode()


def content_text(content: str | list[Block] | None) -> str:
    """A message or result as one string, with a newline between text parts. Media is left out."""
    if isinstance(content, list):
        return "\n".join(part.text for part in content if part.type == "text" and part.text is not None)
    return content or ""


def trajectories(root: Block) -> Iterator[Block]:
    """A trajectory and every one that it embeds, parents first."""
    yield root
    for child in root.subagent_trajectories or ():
        yield from trajectories(child)


@overload
def results(trajectory: Block) -> Iterator[Block]: ...
@overload
def results(trajectory: AtifTrajectory) -> Iterator[AtifObservationResult]: ...
def results(trajectory: Block | AtifTrajectory) -> Iterator[Block | AtifObservationResult]:
    """The tool results in a trajectory's own steps, without those of its subagents."""
    for step in trajectory.steps or ():
        if observation := step.observation:
            yield from observation.results or ()


@overload
def references(trajectory: Block) -> list[Block]: ...
@overload
def references(trajectory: AtifTrajectory) -> list[AtifSubagentRef]: ...
def references(trajectory: Block | AtifTrajectory) -> list[Block] | list[AtifSubagentRef]:
    """The references to subagents in a trajectory's own tool results."""
    return [ref for result in results(trajectory) for ref in result.subagent_trajectory_ref or ()]
