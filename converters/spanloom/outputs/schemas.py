"""The JSON Schema of each kind of line that a run writes."""

from spanloom.jsonio import Json
from spanloom.outputs import EXCLUDED, FORMATS, REJECTED, output
from spanloom.outputs.shapes import model_schema, one_of
from spanloom.rows.models import Exclusion, Rejection


def row_schemas() -> dict[str, Json]:
    """By the name of the folder that holds the rows; a Parquet table's is `parquet-<table>`."""
    schemas = {name: schema for each in FORMATS for name, schema in output(each).schemas().items()}
    joinable = (name for name, each in FORMATS.items() if each.can_join)
    schemas |= {
        EXCLUDED: model_schema(Exclusion, format=one_of([*joinable, "eval"])),
        REJECTED: model_schema(Rejection),
    }
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {name: {"$schema": draft, "title": f"spanloom {name} row"} | schema for name, schema in schemas.items()}
