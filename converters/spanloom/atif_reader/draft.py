"""Repairing one JSON object (a block) until its ATIF model accepts it. Invalid values move to its `extra`."""

from typing import Any

from pydantic import ValidationError

from spanloom import jsonio
from spanloom.atif_reader.blocks import shapes
from spanloom.atif_reader.numbers import read_int
from spanloom.formats.atif import AtifModel
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses


def valid[A: AtifModel](model: type[A], raw: Any) -> A | None:
    """The block as its strict model, if it needs no repair."""
    try:
        return model.model_validate(raw)
    except ValidationError:
        return None


def add_to_extra(extra: Json, name: str, value: Any) -> None:
    """Add a member to an `extra` without replacing one that is there."""
    while name in extra:
        name = f"atif.{name}"
    extra[name] = value


class Draft[A: AtifModel]:
    """A block under repair. The value that it was read from is never changed."""

    def __init__(self, model: type[A], raw: Json, losses: Losses) -> None:
        self.model, self.losses = model, losses
        self.members = {name: value for name, value in raw.items() if name in shapes(model)}
        extra = self.members.pop("extra", None)
        self.extra: Json = dict(extra) if isinstance(extra, dict) else {}
        if not isinstance(extra, dict | None):
            self.set_aside("extra", extra)
        self.unknown = {name: value for name, value in raw.items() if name not in shapes(model)}
        for name, value in self.unknown.items():
            self.set_aside(name, value)

    def set_aside(self, place: str, value: Any, loss: Loss = Loss.BLOCK_REPAIRED) -> None:
        """Keep a value in `extra`, under the name of the place where it stood."""
        self.losses.add(loss)
        if value is not None:
            add_to_extra(self.extra, place, value)

    def move_to_extra(self, name: str, loss: Loss = Loss.BLOCK_REPAIRED) -> None:
        """Remove a member, keeping its value in `extra`."""
        if (value := self.members.pop(name, None)) is not None:
            self.set_aside(name, value, loss)

    def replace(self, name: str, value: Any) -> None:
        self.members[name] = value
        self.losses.add(Loss.BLOCK_REPAIRED)

    def as_list(self, value: Any) -> list[Any]:
        """The value as a list. A single value is wrapped in one, which counts as a repair."""
        if value is None or isinstance(value, list):
            return value or []
        self.losses.add(Loss.BLOCK_REPAIRED)
        return [value]

    def text(self, name: str) -> str | None:
        """Make a member a string and return it. A number becomes its text; other types move to `extra`."""
        value = self.members.get(name)
        if type(value) in (int, float):
            self.replace(name, jsonio.as_text(value))
        elif not isinstance(value, str):
            self.move_to_extra(name, Loss.VALUE_INVALID)
        return self.members.get(name)

    def count(self, name: str) -> int | None:
        """Make a member an integer and return it. A value that is not a whole number moves to `extra`."""
        if (count := read_int(self.members.get(name))) is None:
            self.move_to_extra(name, Loss.VALUE_INVALID)
        else:
            self.members[name] = count
        return count

    def repair_nested(self, name: str, model: type[AtifModel]) -> None:
        """Repair an optional nested object, such as `metrics`, whose fields do not depend on each other."""
        value = self.members.get(name)
        if isinstance(value, dict):
            self.members[name] = valid(model, value) or Draft(model, value, self.losses).finish()
        else:
            self.move_to_extra(name, Loss.VALUE_INVALID)

    def finish(self) -> A:
        """Build the model, moving invalid optional members to `extra`. Required ones must already be valid."""
        for name, value in list(self.members.items()):
            types = shapes(self.model)[name].types
            if int in types:
                self.count(name)
            elif str in types and float not in types and type(value) in (int, float):
                self.text(name)
        try:
            return self._validated()
        except ValidationError as error:
            for name in dict.fromkeys(str(fault["loc"][0]) for fault in error.errors() if fault["loc"]):
                self.move_to_extra(name, Loss.VALUE_INVALID)
        return self._validated()

    def _validated(self) -> A:
        return self.model.model_validate(self.members | {"extra": self.extra or None})
