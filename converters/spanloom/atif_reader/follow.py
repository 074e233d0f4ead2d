"""Merging a document with the continuation and subagent files that it refers to."""

import os
from collections.abc import Callable
from typing import NamedTuple

from spanloom.atif_reader import locations, syntax
from spanloom.atif_reader.blocks import references
from spanloom.atif_reader.continuation import JoinedTrajectory
from spanloom.atif_reader.files import StrPath, naming, read_bytes
from spanloom.atif_reader.upgrade import NEWEST, embed, upgrade_atif
from spanloom.errors import Rejected
from spanloom.formats.atif import AtifSubagentRef, AtifTrajectory
from spanloom.jsonio import Json
from spanloom.losses import Loss

MAX_FILES = 10_000
"""How many files one document may lead to. Together they may hold `MAX_SIZE` bytes."""
MAX_LEVELS = 20
"""How far below the root trajectory a subagent file is still embedded."""

Load = Callable[[str], bytes]


class Followed(NamedTuple):
    trajectory: AtifTrajectory
    absorbed: list[str]
    """The other files that are now part of the trajectory, each as a cleaned path that starts with the root."""


def follow_atif(
    path: StrPath, *, root: StrPath | None = None, load: Load | None = None, document: bytes | Json | None = None
) -> Followed:
    """Upgrade a file, appending its continuations and embedding its subagent files. Nothing is logged.

    A file that is missing, unreadable, outside `root` or past a limit leaves its reference in place and is counted:
    `document_cut` for a continuation, `subagent_dropped` for a subagent.

    Args:
        path: A local path or a URL, such as `s3://bucket/job/trajectory.json`.
        root: The folder that references may not leave; by default the file's own.
        load: Gives a file's bytes or raises `OSError`; by default from the local disk. It is asked once per file.
        document: The content of `path`, if the caller has it already.

    Raises:
        Rejected, OSError: The file at `path` itself cannot be used.
    """
    path = os.fspath(path)
    with naming(path):
        trajectory = upgrade_atif((load or read_bytes)(path) if document is None else document)
    follower = _Follower(os.path.dirname(path) if root is None else os.fspath(root), load or _load_regular_file)
    follower.tried.add(follower.locate(path, os.path.basename(path)))
    follower.follow_references(trajectory, path, 0)
    if follower.absorbed and trajectory.schema_version != NEWEST and trajectory.has_audio():
        trajectory.schema_version = "ATIF-v1.8"
    return Followed(trajectory, follower.absorbed)


def _load_regular_file(path: str) -> bytes:
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        raise FileNotFoundError(path)
    return read_bytes(path)


class _Follower:
    def __init__(self, root: str, load: Load) -> None:
        self.root, self.load = root, load
        self.tried: set[str | None] = set()
        self.absorbed: list[str] = []
        self.bytes_left = syntax.MAX_SIZE

    def locate(self, referrer: str, name: str) -> str | None:
        return locations.within(self.root, locations.join(os.path.dirname(referrer), name))

    def read_once(self, path: str | None) -> AtifTrajectory | None:
        """Read a file, or give None. Each is read only once, which stops cycles and duplicate conversations."""
        if path is None or path in self.tried or len(self.tried) > MAX_FILES or self.bytes_left < 0:
            return None
        self.tried.add(path)
        try:
            data = self.load(path)
            self.bytes_left -= len(data)
            if self.bytes_left < 0:
                return None
            trajectory = upgrade_atif(data)
        except OSError, Rejected:
            return None
        self.absorbed.append(path)
        return trajectory

    def follow_references(self, trajectory: AtifTrajectory, path: str, level: int) -> None:
        """Merge into a trajectory, which was read from `path`, every file that it refers to."""
        joined = JoinedTrajectory(trajectory)
        children = [(child, path) for child in trajectory.subagent_trajectories or ()]
        refs = [(ref, path) for ref in references(trajectory)]
        while name := trajectory.continued_trajectory_ref:
            next_path = self.locate(path, name)
            continuation = self.read_once(next_path)
            if next_path is None or continuation is None:
                trajectory.losses.add(Loss.DOCUMENT_CUT)
                break
            path = next_path
            joined.append(continuation)
            children += [(child, path) for child in continuation.subagent_trajectories or ()]
            refs += [(ref, path) for ref in references(continuation)]
        joined.close()
        for child, source in children:
            self.follow_references(child, source, level + 1)
        self.embed_files(trajectory, refs, level + 1)

    def embed_files(self, parent: AtifTrajectory, refs: list[tuple[AtifSubagentRef, str]], level: int) -> None:
        taken = {child.trajectory_id for child in parent.subagent_trajectories or ()}
        # Listed before embedding adds to `taken`, because several files may use the same id.
        outside = [(ref, source) for ref, source in refs if ref.trajectory_id not in taken]
        embedded: dict[str | None, str | None] = {}
        for ref, source in outside:
            path = self.locate(source, ref.trajectory_path) if ref.trajectory_path else None
            if path and level <= MAX_LEVELS and (child := self.read_once(path)):
                self.follow_references(child, path, level)
                child.trajectory_id = child.trajectory_id or ref.trajectory_id or ref.trajectory_path
                embed(parent, child, taken)
                embedded[path] = child.trajectory_id
            if path in embedded:
                ref.trajectory_id = embedded[path]
            elif ref.trajectory_id not in taken:
                parent.losses.add(Loss.SUBAGENT_DROPPED)
