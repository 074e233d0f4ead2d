"""What the models of all four formats share."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, cast

from pydantic import BaseModel, ConfigDict

from spanloom import jsonio
from spanloom.losses import Losses

_FEW_FIELDS = 8
"""With more, it is quicker to copy all the defaults at once than to set each."""
_set_slot = object.__setattr__


class Model(BaseModel):
    """A pydantic model that converters can also build without validation (see `builder`)."""

    # Schemas are built on first use: most programs touch few of the models, and import time matters.
    model_config: ClassVar[ConfigDict] = ConfigDict(defer_build=True)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # `builder` leaves pydantic's bookkeeping slots empty; they are filled if anything asks for them.
            if name == "__pydantic_fields_set__":
                value = {key for key, item in self.__dict__.items() if item is not None}
            elif name == "__pydantic_extra__":
                value = {} if self.model_config.get("extra") == "allow" else None
            elif name == "__pydantic_private__":
                value = None
            else:
                return super().__getattr__(name)
            _set_slot(self, name, value)
            return value


def builder[**P, M: Model](model: Callable[P, M]) -> Callable[P, M]:
    """A constructor for values that a converter made itself and so need no validation.

    It is generated, as a dataclass's `__init__` is, because `model_construct` is four times slower than validating.
    Call it with keywords only. It does not insist on that, since Python is slow to fill in such defaults.
    """
    fields = cast(type[Model], model).model_fields
    defaults = {name: field.default for name, field in fields.items()}
    scope: dict[str, Any] = {"_new": object.__new__, "_cls": model, "_defaults": defaults}
    parameters, lines = [], ["_self = _new(_cls)", "_fields = _self.__dict__"]
    has_many = len(fields) > _FEW_FIELDS
    if has_many:
        lines.append("_fields |= _defaults")
    for name, field in fields.items():
        if field.default_factory:
            scope[f"_{name}"] = field.default_factory
            parameters.append(f"{name}=None")
            lines.append(f"_fields[{name!r}] = _{name}() if {name} is None else {name}")
        elif field.is_required():
            parameters.insert(0, name)
            lines.append(f"_fields[{name!r}] = {name}")
        else:
            scope[f"_{name}"] = field.default
            parameters.append(f"{name}=_{name}")
            condition = f"if {name} is not _{name}: " if has_many else ""
            lines.append(f"{condition}_fields[{name!r}] = {name}")
    exec("\n    ".join([f"def build({', '.join(parameters)}):", *lines, "return _self"]), scope)
    return cast(Callable[P, M], scope["build"])


def with_extras[M: Model](model: M, extras: dict[str, Any]) -> M:
    """Give a built model, of a class that allows them, members that it does not declare."""
    _set_slot(model, "__pydantic_extra__", extras)
    return model


def members_of(model: Model) -> dict[str, Any]:
    """A model's fields and undeclared members, one level deep: the `default` hook for `jsonio.dumps`."""
    if model.model_config.get("extra") == "allow":
        return model.__dict__ | (model.__pydantic_extra__ or {})
    return model.__dict__


class NestedTools(list[dict[str, Any]]):
    """Tool definitions that are known to be in chat's spelling already. Traces share them, so they never change."""

    @cached_property
    def text(self) -> bytes:
        return jsonio.dumps(self)


class Document(Model):
    """A whole run in one format, which knows what was lost on the way to it."""

    @property
    def losses(self) -> Losses:
        """Everything dropped or repaired since the run was first read. It is not part of the dumped document."""
        private = self.__pydantic_private__
        if private is None:
            private = {"losses": Losses()}
            _set_slot(self, "__pydantic_private__", private)
        losses: Losses = private["losses"]
        return losses

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__


def with_losses[D: Document](document: D, losses: Losses) -> D:
    _set_slot(document, "__pydantic_private__", {"losses": losses})
    return document
