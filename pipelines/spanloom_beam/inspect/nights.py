"""A folder of nights: the finished runs under it, in order."""

from contextlib import suppress
from typing import NamedTuple

from spanloom.jsonio import Json
from spanloom_beam import storage
from spanloom_beam.storage import FROM_ENVIRONMENT, manifest

_DEEPEST = 4
"""How many folders down a run may be, as in `datasets/chat/2026/12/01`."""


class Night(NamedTuple):
    folder: str
    name: str
    """Its path within the folder of nights."""
    manifest: Json

    @property
    def day(self) -> str | None:
        """The run's `date`, as YYYY-MM-DD, if it had one."""
        day: str | None = self.manifest["options"].get("date")
        return day


def nights_in(folder: str) -> list[Night]:
    """The earliest first: by the start of the window, or for a run with none, by when it finished."""
    storage.check_supported(folder)
    nights, start = [], len(storage.join(folder, ""))
    for file in FROM_ENVIRONMENT.walk(folder):
        *names, last = file.path[start:].split("/")
        if last != manifest.NAME or not 0 < len(names) <= _DEEPEST or any(name[:1] in "._" for name in names):
            continue
        with suppress(ValueError):  # A dump may have a manifest.json of its own.
            if found := manifest.read_manifest(run := storage.join(folder, *names), FROM_ENVIRONMENT):
                nights.append(Night(run, "/".join(names), found))
    return sorted(nights, key=lambda night: (_start(night.manifest), night.name))


def _start(found: Json) -> str:
    return str(found["options"].get("since") or found["finished_at"])
