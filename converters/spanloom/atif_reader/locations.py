"""Where a reference to a file leads, on a local disk or in an object store."""

import os
import posixpath
import re

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://[^/]*)(.*)", re.DOTALL)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def join(folder: str, name: str) -> str:
    """The cleaned location of `name`, which is taken from `folder` unless it is absolute or a URL."""
    location = name if is_url(name) else os.path.join(folder, name)
    if url := _URL.match(location):
        return url[1] + posixpath.normpath(url[2] or "/")
    return os.path.normpath(location)


def within(root: str, location: str) -> str | None:
    """A location from `join` with its symbolic links resolved, or None if that is outside `root`."""
    if is_url(root) or is_url(location):
        return location if is_url(root) and location.startswith(join(root, ".").rstrip("/") + "/") else None
    if "\0" in location:
        return None
    relative = os.path.relpath(os.path.realpath(location), os.path.realpath(root))
    return None if relative.split(os.sep)[0] == os.pardir else join(root, relative)
