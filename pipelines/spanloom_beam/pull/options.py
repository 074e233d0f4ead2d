"""The options of `spanloom pull`: the config file's `[pull]` table, which flags override, and the environment."""

import datetime
import os
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from yarl import URL

from spanloom.jsonio import Json
from spanloom.rows.options import Section
from spanloom_beam.config import read_config_file, wrong_options
from spanloom_beam.days import parse_days
from spanloom_beam.errors import UsageError
from spanloom_beam.pull.client import KEY_VARIABLE

DEFAULT_HOST = "https://my.orq.ai"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _host(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
        raise ValueError(f"give a URL such as {DEFAULT_HOST}, with no password or query")
    if url.scheme == "http" and url.host not in _LOOPBACK:
        raise ValueError("http:// would send the key unencrypted; use https://")
    return str(url).rstrip("/")


def _local_folder(path: str) -> str:
    if "://" in path:
        raise ValueError("pull writes to a local folder; copy that to an object store afterwards")
    return path


class PullOptions(Section):
    days: Annotated[list[datetime.date], BeforeValidator(lambda value: parse_days(str(value)))] = Field(alias="date")
    out: Annotated[str, AfterValidator(_local_folder)] = Field(min_length=1)
    host: Annotated[str, AfterValidator(_host)] = DEFAULT_HOST
    rate: float = Field(default=5, gt=0)
    """Requests a second. It is low because the workspace's limit may be shared with its production traffic."""
    concurrency: int = Field(default=8, ge=1, le=128)
    retries: int = Field(default=5, ge=0)
    timeout: float = Field(default=60, gt=0, allow_inf_nan=False)
    """Seconds for one request."""
    settle_minutes: float = Field(default=10, ge=0)
    """A new trace that ended more recently than this may still be running, and is left for the next pull."""


def load_options(path: str | None, flags: Json) -> PullOptions:
    """Without a `date` of its own, the table takes the one that the file gives to `convert`."""
    stored = read_config_file(path)
    table = stored.get("pull", {})
    if not isinstance(table, dict):
        raise UsageError(f"pull must be a table, [pull], in {path}")
    fallbacks = {"date": stored.get("date"), "host": os.environ.get("ORQ_SERVER")}
    try:
        return PullOptions.model_validate({name: value for name, value in fallbacks.items() if value} | table | flags)
    except ValidationError as error:
        raise wrong_options(error, path) from None


def read_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key:
        raise UsageError(f"set {KEY_VARIABLE} to an Orq API key; it is read only from the environment")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise UsageError(f"{KEY_VARIABLE} holds a space or a character that no key has; set it to the key alone")
    return key
