"""Logfire and Pydantic AI."""

from spanloom.spans.normal import Dialect

DIALECT = Dialect(spellings={"cost": ("operation.cost",)})
