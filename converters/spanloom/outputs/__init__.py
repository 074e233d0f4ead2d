"""The output formats. To add one, write a module here that defines `OUTPUT`, and give it a line in `FORMATS`."""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from spanloom.outputs.base import Output

REJECTED = "rejected"
EXCLUDED = "excluded"
MEDIA = "atif-media"
"""The images and sounds of `atif-files`. Each of its lines is a file's name, a space, and its content in base64."""
SPLIT_NAME = re.compile(r"[a-z0-9_]{1,64}")
"""What a split may be called. It names a folder, and a split in `datasets`."""


class Format(NamedTuple):
    """What must be known of a format before its module is imported. A run imports only those that it writes."""

    module: str
    stored_as: Literal["jsonl", "parquet", "files"] = "jsonl"
    """JSONL shards, Parquet tables, or each line in a file of its own."""
    is_training_set: bool = False
    """Whether it holds only the conversations that pass the training gate."""
    can_join: bool = False
    """Whether a row may hold a conversation of several traces, and duplicates may be left out."""
    has_weights: bool = False
    """Whether a training set can hold a turn as context without teaching it."""
    index_folder: str | None = None
    """If its rows have no place for ids: a folder whose files match its own, name for name and line for line."""


FORMATS = {
    "chat": Format("chat", can_join=True),
    "responses": Format("responses", can_join=True),
    "atif": Format("atif"),
    "atif-files": Format("atif_files", stored_as="files"),
    "otel": Format("otel"),
    "openai-sft": Format(
        "openai_sft", is_training_set=True, can_join=True, has_weights=True, index_folder="openai-sft-index"
    ),
    "trl": Format("trl", is_training_set=True, can_join=True),
    "eval": Format("eval"),
    "parquet": Format("parquet", stored_as="parquet"),
}

INDEXES = {name: each.index_folder for name, each in FORMATS.items() if each.index_folder}
FOLDERS = (*FORMATS, *INDEXES.values(), MEDIA, EXCLUDED, REJECTED)
"""Every folder that a run may write."""


@cache
def output(name: str) -> Output:
    """The writer, schemas and reader of one of `FORMATS`."""
    found: Output = import_module(f"{__name__}.{FORMATS[name].module}").OUTPUT
    return found


def index_of(folder: str) -> str | None:
    """The index of a format's folder, or of one of its splits such as `openai-sft/train`, if it has one."""
    name, slash, split = folder.partition("/")
    return INDEXES[name] + slash + split if name in INDEXES else None


def stored_as(folder: str) -> str:
    """How the lines of one of `FOLDERS`, or of a table such as `parquet/steps`, are stored."""
    name = folder.partition("/")[0]
    return FORMATS[name].stored_as if name in FORMATS else "files" if name == MEDIA else "jsonl"
