"""What is wrong with a document, by field path and without quoting its content."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from spanloom import jsonio
from spanloom.atif_reader import syntax
from spanloom.atif_reader.blocks import VERSIONS, Block, results
from spanloom.atif_reader.upgrade import CHILDREN, NEWEST, WITHOUT_AUDIO
from spanloom.errors import Rejected
from spanloom.formats.atif import AtifAudioSource, AtifImageSource, AtifTrajectory
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

Place = tuple[str | int, ...]
Found = Iterator[tuple[Place, str]]

_MAX_NAME = 60
_MAX_PROBLEM = 240
_REFS = "subagent_trajectory_ref"
_WORDING = {
    "missing": "is required",
    "extra_forbidden": "is not a member of the format; custom data belongs in `extra`",
    "model_type": "should be an object",
    "dict_type": "should be an object",
}


class Fault(NamedTuple):
    path: str
    """Such as `steps[2].tool_calls[0].arguments`; empty for the document as a whole."""
    problem: str

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}" if self.path else self.problem


def check_atif(document: bytes | str) -> list[Fault]:
    """The faults of a document of any version from 1.0 to 1.8; none if it is valid.

    A rule that relates several members of a block is checked once each of those members is valid by itself.
    """
    try:
        value, cut, strict = syntax.decode(document)
        found = [] if strict else list(_non_json_values(value, ()))
        if not strict:
            value = jsonio.repair(value, Losses())
        found += _broken_rules(value)
    except RecursionError:
        return [Fault("", syntax.too_deep().detail)]
    except Rejected as error:
        return [Fault("", error.detail)]
    if cut:
        lacking = {(name,) for name in AtifTrajectory.model_fields if not value.get(name)}
        found = [fault for fault in found if fault[0] not in lacking]  # These may be in the lost part.
        place: Place = ("steps", len(value["steps"])) if cut.step else cut.members
        found.append((place, f"the JSON is cut or damaged after byte {cut.at} ({cut.reason})"))
    return [Fault(_path_text(place), problem) for place, problem in found]


def _path_text(place: Place) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:_MAX_NAME]}" for key in place).removeprefix(".")


def _non_json_values(value: Any, place: Place) -> Found:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _non_json_values(key, place)
            yield from _non_json_values(item, (*place, key))
        return
    losses = Losses()
    jsonio.repair(value, losses)
    if losses:
        yield place, "is not a finite number" if Loss.NUMBER_REPAIRED in losses else "holds text that is not Unicode"


def _broken_rules(root: Json) -> Found:
    if root.get("schema_version") is None:
        yield ("schema_version",), _WORDING["missing"]
    version = root.get("schema_version")
    yield from _apply_version(Block(AtifTrajectory, root), (), version if version in VERSIONS else NEWEST)
    try:
        AtifTrajectory.model_validate(root)
    except ValidationError as error:
        problems: dict[Place, list[str]] = {}
        for details in error.errors(include_url=False):
            if (place := _place(details, root)) is not None:
                problems.setdefault(place, []).append(_problem(details))
        for place, alternatives in problems.items():
            yield place, " or ".join(dict.fromkeys(alternatives))


def _apply_version(trajectory: Block, place: Place, root_version: str) -> Found:
    """Check the rules that depend on the version, and rewrite old spellings in place so that the models accept them."""
    if trajectory.error:
        return
    version = trajectory.raw.pop("schema_version", None)
    if version not in (None, *VERSIONS):
        yield (*place, "schema_version"), f"should be one of {VERSIONS[0]} to {NEWEST}"
    version = version if version in VERSIONS else root_version
    if root_version != NEWEST:
        yield from ((audio, f"audio needs {NEWEST}") for audio in _audio_parts(trajectory, place))
    if version < WITHOUT_AUDIO:
        for result in results(trajectory):
            for ref in result.subagent_trajectory_ref or ():
                if ref.session_id is not None and ref.raw.get("trajectory_id") is None:
                    ref.raw["trajectory_id"] = ref.session_id
            if version == VERSIONS[0] and not result.error and isinstance(result.raw.get(_REFS), dict):
                result.raw[_REFS] = [result.raw[_REFS]]
    for index, child in enumerate(trajectory.subagent_trajectories or ()):
        yield from _apply_version(child, (*place, CHILDREN, index), root_version)


def _audio_parts(trajectory: Block, place: Place) -> Iterator[Place]:
    for index, step in enumerate(trajectory.steps or ()):
        contents: dict[Place, Any] = {("message",): step.message}
        for at, result in enumerate((step.observation and step.observation.results) or ()):
            contents["observation", "results", at, "content"] = result.content
        for inner, content in contents.items():
            for at, part in enumerate(content if isinstance(content, list) else ()):
                if part.type == "audio":
                    yield *place, "steps", index, *inner, at


def _place(details: ErrorDetails, root: Json) -> Place | None:
    """Where a pydantic error is in the document.

    For a union, pydantic reports an error for every alternative. Those of an alternative that the value clearly was
    not meant to be, such as the audio errors of an image, give None.
    """
    place: list[str | int] = []
    parent: Any = None
    value: Any = root
    for key in details["loc"]:
        if (isinstance(value, dict) and key in value) or (isinstance(value, list) and isinstance(key, int)):
            place.append(key)
            parent, value = value, value[key]  # type: ignore[index]
        elif key in (AtifImageSource.__name__, AtifAudioSource.__name__) and isinstance(parent, dict):
            if (key == AtifAudioSource.__name__) != (parent.get("type") == "audio"):
                return None
        elif key == "str" and isinstance(value, list) and place[-1] != "reasoning_effort":
            return None
    return (*place, details["loc"][-1]) if details["type"] == "missing" else tuple(place)


def _problem(details: ErrorDetails) -> str:
    if details["type"] == "value_error" and details["loc"][-1:] == ("timestamp",):
        return "should be an ISO 8601 time"  # Python's own message quotes the value.
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return _WORDING.get(details["type"], message[:_MAX_PROBLEM])
