"""Load a finished run with Hugging Face `datasets`."""

import os
from collections.abc import Iterable
from glob import escape
from typing import Any

from spanloom.joining.splits import TRAIN
from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS, FORMATS, MEDIA, output
from spanloom.outputs.schemas import row_schemas
from spanloom_beam import storage
from spanloom_beam.errors import UsageError
from spanloom_beam.inspect.runs import open_run
from spanloom_beam.storage import manifest

_DTYPES = {"string": "string", "integer": "int64", "number": "float64", "boolean": "bool"}
_Run = str | os.PathLike[str]


def dataset_args(run: _Run | Iterable[_Run], name: str = "chat") -> dict[str, Any]:
    """The arguments with which `datasets.load_dataset` reads one folder of some runs, whatever its first shard holds.

    If any run has splits, `load_dataset` returns them all, with the rows of the other runs in `train`.

    Example:
        `load_dataset(**dataset_args(["week1", "week2"], "trl"))`

    Raises:
        UsageError: A folder holds no finished run, no run has such rows, or the runs were split in different ways.
    """
    from datasets import Features

    folders = [storage.resolved(os.fspath(each)) for each in ([run] if isinstance(run, str | os.PathLike) else run)]
    runs = {folder: open_run(folder) for folder in folders}
    loadable = [each for each in FOLDERS if (output(each).is_dataset if each in FORMATS else each != MEDIA)]
    if name not in loadable:
        raise UsageError(f"{name!r} is not one of {', '.join(loadable)}")
    files: dict[str, list[str]] = {}
    ways, columns = set(), _feature(row_schemas()[name])
    absent = set(columns)
    for folder, found in runs.items():
        for path in manifest.listed_files(found, name):
            split = path.split("/")[1] if path.count("/") > 1 else ""
            files.setdefault(split or TRAIN, []).append(escape(storage.join(folder, path)))
            if split:
                ways.add((*found["options"]["split"].items(), found["options"]["split_by"]))
        absent &= _absent_columns(found, name)
    if not files:
        raise UsageError(f"the run in {', '.join(runs)} has no {name} rows")
    if len(ways) > 1:
        raise UsageError("the runs were split in different ways, so a conversation could be in two splits")
    features = Features({column: kind for column, kind in columns.items() if column not in absent})
    if ways:
        return {"path": "json", "data_files": files, "features": features}
    return {"path": "json", "data_files": files[TRAIN], "features": features, "split": TRAIN}


def _absent_columns(found: Json, name: str) -> set[str]:
    """Those of the schema that no row of the run has."""
    options, is_first_release = found["options"], "scores_read" not in found["counts"]
    sessions = options.get("sessions") or ("join" if name in FORMATS and FORMATS[name].is_training_set else "keep")
    is_from_spans = options["from"] == "spans"  # Rows that were read back bring their own attributes.
    present = {
        "tags": options.get("tags"),
        "attributes": options["attributes"] or not is_from_spans,
        "images": options["trl"]["images"],
        "trace_ids": sessions == "join" and not is_first_release,
        **dict.fromkeys(("scores", "side_call", "response_ids", "previous_response_id"), not is_first_release),
    }
    return {column for column, is_present in present.items() if not is_present}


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
