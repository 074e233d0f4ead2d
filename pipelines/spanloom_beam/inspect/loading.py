"""Load a finished run with Hugging Face `datasets`."""

import os
from glob import escape
from typing import Any

from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS, FORMATS, MEDIA, output
from spanloom.outputs.schemas import row_schemas
from spanloom_beam import storage
from spanloom_beam.errors import UsageError
from spanloom_beam.inspect.runs import open_run
from spanloom_beam.storage import manifest

_DTYPES = {"string": "string", "integer": "int64", "number": "float64", "boolean": "bool"}


def dataset_args(run: str | os.PathLike[str], name: str = "chat") -> dict[str, Any]:
    """The arguments with which `datasets.load_dataset` reads one folder of a run, whatever its first shard holds.

    Example:
        `load_dataset(**dataset_args("out", "trl"))`

    Raises:
        UsageError: There is no finished run, or it has no such rows.
    """
    from datasets import Features

    folder = storage.resolved(os.fspath(run))
    found = open_run(folder)
    loadable = [each for each in FOLDERS if (output(each).is_dataset if each in FORMATS else each != MEDIA)]
    if name not in loadable:
        raise UsageError(f"{name!r} is not one of {', '.join(loadable)}")
    if not (paths := manifest.listed_files(found, name)):
        raise UsageError(f"the run in {folder} has no {name} rows")
    options, columns = found["options"], _feature(row_schemas()[name])
    if not options.get("tags"):
        columns.pop("tags", None)
    if options["from"] == "spans" and not options["attributes"]:  # Rows that were read back bring their own.
        columns.pop("attributes", None)
    if "scores_read" not in found["counts"]:  # Version 0.1.0 wrote the run, and its rows lack these.
        added = ("scores", "side_call", "response_ids", "previous_response_id")
        columns = {name: column for name, column in columns.items() if name not in added}
    columns.pop("trace_ids", None)
    if not options["trl"]["images"]:
        columns.pop("images", None)
    files = [escape(storage.join(folder, path)) for path in paths]
    return {"path": "json", "data_files": files, "features": Features(columns), "split": "train"}


def _feature(schema: Json) -> Any:
    """Typed where the schema allows one shape only. Anything else stays JSON, and is given back as it was written."""
    import datasets

    kind = schema.get("type")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "array":
        items = schema["items"]
        has_one_shape = "type" not in items.get("properties", ())
        return datasets.List(_feature(items) if has_one_shape else datasets.Json())
    if schema.get("additionalProperties") is False:
        return {name: _feature(member) for name, member in schema["properties"].items()}
    return datasets.Value(_DTYPES[kind]) if kind in _DTYPES else datasets.Json()
