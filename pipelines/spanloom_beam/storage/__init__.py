"""Files, local or in an object store, behind one small interface.

Local paths go straight to the operating system, so that a local worker never has to import Beam. Either way a
failure is an `OSError`.
"""

import errno
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import islice
from typing import IO, NamedTuple

from spanloom_beam.errors import UsageError
from spanloom_beam.storage import cloud

_URL = re.compile(r"([a-z][a-z0-9+.-]*)://")
_EXTRAS = {"s3": ("aws", "boto3"), "gs": ("gcp", "google.cloud.storage")}


class File(NamedTuple):
    path: str
    size: int
    version: int | None
    """Changes when the content does. None for a pipe, which can be read only once."""


class Place(NamedTuple):
    """Where a record is. In an archive, `offset` counts inflated bytes."""

    source: str
    offset: int | None = None
    length: int | None = None
    line: int | None = None


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def resolved(path: str) -> str:
    """The canonical form of a path, so that two paths to one file compare equal."""
    return path.rstrip("/") if is_url(path) else os.path.realpath(path)


def check_supported(path: str) -> None:
    if not (match := _URL.match(path)):
        return
    if match[1] not in _EXTRAS:
        raise UsageError(f"{path}: only local paths, s3:// and gs:// are supported")
    if not re.fullmatch(r"[\w.-]+", path[match.end() :].partition("/")[0]):
        raise UsageError(f"{path}: a bucket must be named in full after {match[0]}")
    require_extra(match[1], f"{path}: {match[0]}")


def require_extra(scheme: str, what: str) -> None:
    from importlib.util import find_spec

    extra, module = _EXTRAS[scheme]
    with suppress(ModuleNotFoundError):
        if find_spec(module):
            return
    raise UsageError(f"{what} needs the spanloom[{extra}] extra")


def local_file(path: str) -> File:
    status = os.stat(path)
    return File(path, status.st_size, status.st_mtime_ns if stat.S_ISREG(status.st_mode) else None)


def create(path: str, *, folders: int = 1) -> IO[bytes]:
    """Open a new file. Locally the nearest `folders` that it is in are made if need be, but none above them."""
    if is_url(path):
        return tempfile.TemporaryFile()  # Nothing reaches the store before `finish`.
    for level in range(folders, 0, -1):
        with suppress(FileExistsError):
            os.mkdir(path.rsplit("/", level)[0])
    return open(path, "wb")


@contextmanager
def opened_folder(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class Storage:
    """Reads and writes by path or URL.

    Args:
        beam_options: Endpoints and credentials for object stores, such as `--s3_endpoint_url=...`. What they leave
            open, each client takes from the environment.
    """

    def __init__(self, beam_options: Iterable[str]) -> None:
        self._beam_options = tuple(beam_options)

    def walk(self, folder: str) -> Iterator[File]:
        """The files at any depth. What cannot be examined is listed too, so that reading it reports why."""
        if is_url(folder):
            yield from (file for file in self._listed(join(folder, "")) if not file.path.endswith("/"))
            return
        visited = set()
        unreadable: list[OSError] = []
        for parent, folders, names in os.walk(folder, onerror=unreadable.append, followlinks=True):
            if (real := os.path.realpath(parent)) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders.sort()
            for name in names:
                try:
                    file = local_file(os.path.join(parent, name))
                except OSError:
                    file = File(os.path.join(parent, name), 0, 0)
                if file.version is not None:
                    yield file
        yield from (File(error.filename, 0, 0) for error in unreadable if not isinstance(error, FileNotFoundError))

    def find(self, path: str) -> File | None:
        """The file at exactly this path, if there is one."""
        if not is_url(path):
            return local_file(path) if os.path.exists(path) and not os.path.isdir(path) else None
        client, bucket, key = self._locate(path)
        entry = client.stat(bucket, key) if key and not key.endswith("/") else None
        return File(path, entry.size, entry.version) if entry else None

    def open_file(self, path: str) -> IO[bytes]:
        return cloud.open_object(*self._locate(path)) if is_url(path) else open(path, "rb")

    def read(self, path: str) -> bytes:
        with self.open_file(path) as stream:
            return stream.read()

    def finish(self, stream: IO[bytes], path: str) -> None:
        """Close a file made by `create`, so that it survives a power cut."""
        with stream:
            stream.flush()
            if is_url(path):
                client, bucket, key = self._locate(path)
                stream.seek(0)
                client.put(bucket, key, stream)
            else:
                os.fsync(stream.fileno())

    def write(self, path: str, data: bytes) -> None:
        stream = create(path)
        stream.write(data)
        self.finish(stream, path)

    def read_tagged(self, url: str) -> tuple[bytes, str] | None:
        """A small object's content, and the tag that `write_if` takes. None if there is no such object."""
        client, bucket, key = self._locate(url)
        return client.get_tagged(bucket, key)

    def write_if(self, url: str, data: bytes, tag: str | None) -> bool:
        """Write an object if it still has this tag, or with None if it does not exist. Returns whether it did."""
        client, bucket, key = self._locate(url)
        return client.put_if(bucket, key, data, tag)

    def is_about(self, error: OSError, path: str, folder: str) -> bool:
        """Whether an error is this file's own fault. That of the machine, the network or a whole store fails the run.

        Credentials without read permission, or without the encryption key, get a 403 for every listed object. So a
        refusal is the object's own only if another object in the input `folder` can be read.

        Raises:
            OSError: None can.
        """
        if error.filename != path or error.errno not in (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ELOOP):
            return False
        if error.errno != errno.EACCES or not is_url(path):
            return True
        others = [file.path for file in islice(self.walk(folder), 1000) if file.size and file.path != path]
        for other in others[:: len(others) // 16 + 1]:
            client, bucket, key = self._locate(other)
            with suppress(PermissionError, FileNotFoundError):
                client.get(bucket, key, 0, 1)
                return True
        raise OSError(f"{path}: {error.strerror}, and no other object in {folder} can be read")

    def move(self, sources: list[str], targets: list[str]) -> None:
        """Each target appears whole or not at all. An object store copies, within a bucket, and keeps the sources."""
        if sources and is_url(sources[0]):
            client, bucket, _ = self._locate(sources[0])
            cloud.for_each(partial(client.copy, bucket), self._keys(sources), self._keys(targets))
            return
        folders = {os.path.dirname(target) for target in targets}
        for folder in folders:
            os.makedirs(folder, exist_ok=True)
        for source, target in zip(sources, targets, strict=True):
            os.replace(source, target)
        for folder in folders:
            with opened_folder(folder) as descriptor:
                os.fsync(descriptor)

    def delete(self, paths: list[str]) -> None:
        """Remove the files that exist, and any local folder that this empties."""
        if paths and is_url(paths[0]):
            client, bucket, _ = self._locate(paths[0])
            cloud.for_each(partial(client.delete, bucket), self._keys(paths))
            return
        for path in paths:
            with suppress(FileNotFoundError):
                os.remove(path)
        for folder in {os.path.dirname(path) for path in paths}:
            with suppress(OSError):
                os.rmdir(folder)

    def delete_folder(self, folder: str) -> None:
        if is_url(folder):
            self.delete([file.path for file in self.walk(folder)])
            return
        for _ in range(3):  # A worker that is being stopped may still add a file.
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):
                return

    def folders_in(self, folder: str, prefix: str) -> list[str]:
        """The folders directly in `folder` whose names start with `prefix`."""
        if is_url(folder):
            start = join(folder, prefix)
            return sorted({start + file.path[len(start) :].partition("/")[0] for file in self._listed(start)})
        return sorted(join(folder, name) for name in os.listdir(folder) if name.startswith(prefix))

    def _keys(self, urls: list[str]) -> list[str]:
        return [self._locate(url)[2] for url in urls]

    def _locate(self, url: str) -> tuple[cloud.Client, str, str]:
        """The client, bucket and key."""
        scheme, _, rest = url.partition("://")
        bucket, _, key = rest.partition("/")
        return _connect(scheme, self._beam_options, os.getpid()), bucket, key

    def _listed(self, prefix: str) -> Iterator[File]:
        client, bucket, start = self._locate(prefix)
        for entry in client.list(bucket, start):
            yield File(prefix + entry.key[len(start) :], entry.size, entry.version)


FROM_ENVIRONMENT = Storage(())
"""For the commands that take no Beam options."""


@cache
def _connect(scheme: str, beam_options: tuple[str, ...], _process: int) -> cloud.Client:
    """One client for each process, as a forked worker must not share its parent's connections."""
    if scheme == "s3":  # Each client needs an extra that may not be installed.
        from spanloom_beam.storage.cloud.s3 import S3Client

        return S3Client(beam_options)
    from spanloom_beam.storage.cloud.gs import GcsClient

    return GcsClient(beam_options)
