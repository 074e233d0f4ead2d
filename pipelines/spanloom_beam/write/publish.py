"""Locking an output folder, and publishing a run in it all at once or not at all.

Everything is made under a work folder. To publish, the run notes in a journal there which files it is about to add
and which it replaces, moves its own into place, and writes the manifest. Then, or when the next run finds the work
folder, `_sweep` deletes whichever files of the journal the manifest does not list: the new ones if the run stopped
short of committing, the old ones if it got that far.
"""

import os
import secrets
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import orjson
from loguru import logger

from spanloom import jsonio
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.outputs import FOLDERS
from spanloom.rows.selection import names_asked_for
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.days import dated
from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.storage import Storage, manifest
from spanloom_beam.storage.lock import locked
from spanloom_beam.write.gates import failed_gates
from spanloom_beam.write.replacing import refuse_worse

RESULT = "result.json"
_JOURNAL = "journal.json"
_LEASE = "lease"


class Run:
    """A context manager. Leaving it without `publish` leaves the folder as it was found.

    Raises:
        UsageError: The folder holds a finished run and neither `overwrite` nor `refresh` is on,
            or another run is writing to it.
    """

    def __init__(self, config: Config) -> None:
        if not config.out:
            raise UsageError("name the output folder with --out")
        self.config = config
        out = dated(config.out, config.date)
        storage.check_supported(out)
        self.out = storage.resolved(out)
        if self.out != self.out.encode(errors="replace").decode():
            raise UsageError(f"the path of the output folder is not UTF-8: {self.out!a}")
        self.work = storage.join(self.out, manifest.WORK_PREFIX + secrets.token_hex(8))
        self.scratch: str | None = None
        """A private local folder on the direct runner; None on the others, whose workers share no disk."""
        self.detached = False
        """Set it when this process will not see the job end. `WriteRows` then publishes, and the work folder stays."""
        self.inputs: Json | None = None
        """What the manifest records of the input files, so that `refresh` can tell whether they have changed."""
        self._held = ExitStack()
        self.store = Storage(config.beam_options)

    def __getstate__(self) -> dict[str, object]:
        config = self.config.for_workers()
        return self.__dict__ | {"_held": ExitStack(), "config": config, "store": Storage(config.beam_options)}

    def __enter__(self) -> Run:
        with ExitStack() as held:
            held.enter_context(locked(self.out, self.store))
            self._earlier = self.published()
            if not storage.is_url(self.out):
                self._sweep()
            if self._earlier and not (self.config.overwrite or self.config.refresh):
                raise UsageError(f"{self.out} holds a finished run; pass --overwrite or --refresh to replace it")
            if not storage.is_url(self.out):
                # A cluster's workers may run as another user.
                os.mkdir(self.work, 0o700 if self.config.runner == "direct" else 0o777)
            held.push(self._clean_up)
            self.store.write(storage.join(self.work, _LEASE), b"")
            # After the lease, so that in a store that ignores the lock's conditions, one of two runs sees the other.
            if storage.is_url(self.out):
                self._sweep(but=self.work)
            self._replaced = manifest.listed_files(self._earlier) if self._earlier else self._orphans()
            if self.config.runner == "direct":
                self.scratch = self._local_scratch(held) if storage.is_url(self.out) else self.work
            self._held = held.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._held.__exit__(*failure)

    def published(self) -> Json | None:
        """The manifest of the finished run that the folder holds now, if any."""
        try:
            return manifest.read_manifest(self.out, self.store)
        except ValueError as error:
            raise UsageError(f"{error}; choose another folder") from None

    def _orphans(self) -> list[str]:
        """The files of a run whose manifest someone removed. If they stayed, a glob would find each row twice."""
        files = (file for folder in FOLDERS for file in self.store.walk(storage.join(self.out, folder)))
        paths = [file.path[len(self.out) + 1 :] for file in files if manifest.MADE_NAME.search(file.path)]
        paths = list(filter(manifest.is_own_file, paths))
        if paths and not (self.config.overwrite or self.config.refresh):
            raise UsageError(
                f"{self.out} holds shards of a run whose manifest is gone; pass --overwrite to replace them"
            )
        return paths

    def _local_scratch(self, held: ExitStack) -> str:
        prefix = f"spanloom-{make_id(os.getuid(), self.out, length=12)}-"
        for stale in self.store.folders_in(tempfile.gettempdir(), prefix):
            self.store.delete_folder(stale)
        return held.enter_context(tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True))

    def _clean_up(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.detached and not failure:
            return
        try:
            self._clear(self.work)
        except OSError as error:  # It must hide neither the run's own failure, nor that the run was published.
            logger.warning("the work folder is left for the next run to clear", cause=str(error))

    def publish_from_worker(self) -> None:
        """Publish a detached run. The step that calls this may run twice.

        Raises:
            RunFailed: It was refused, or a gate failed. With no command waiting, only failing the job can say so.
        """
        document = self.published()
        if not document or document == self._earlier or document["files"] != self._result()["files"]:
            document = self.publish()
        self._clear(self.work)
        if failed := [gate["gate"] for gate in document["failed_gates"]]:
            raise RunFailed(f"published, but a gate failed: {', '.join(failed)}")

    def _result(self) -> Json:
        return dict(jsonio.decode(self.store.read(storage.join(self.work, RESULT))))

    def publish(self) -> Json:
        """Commit what `WriteRows` wrote, and return the manifest.

        Raises:
            RunFailed: The run is worse than the finished one that it would replace, and `force` is off.
        """
        self._check_lease()
        result = self._result()
        if result["counts"]["traces"] and not result["counts"]["files_read"]:
            raise RunFailed("WriteRows was not given the `notes` of ReadSpans, so unreadable input would go unreported")
        document: Json = {
            "format_version": manifest.FORMAT_VERSION,
            "spanloom_version": version("spanloom"),
            "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "options": self.config.recorded(),
            **({"inputs": self.inputs} if self.inputs else {}),
            "counts": result["counts"],
            "rejected": {},
            "rows": {},
            "rows_with_content_loss": {},
        } | result
        document["losses"] = {name: {} for name in self.config.to} | result.get("losses", {})
        document["names"] = dict.fromkeys(names_asked_for(self.config), 0) | result.get("names", {})
        document["failed_gates"] = failed_gates(document, self.config.gates)
        if self._earlier and not self.config.force:
            refuse_worse(document, self._earlier, self.out)
        added = manifest.listed_files(document)
        staged = storage.join(self.work, manifest.NAME)
        self.store.write(staged, orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        self.store.write(storage.join(self.work, _JOURNAL), jsonio.dumps(added + self._replaced))
        self.store.move(
            [storage.join(self.work, path) for path in added], [storage.join(self.out, path) for path in added]
        )
        if self._earlier:
            self._delete_report()
        self._check_lease()
        self.store.move([staged], [storage.join(self.out, manifest.NAME)])
        return document

    def _delete_report(self) -> None:
        """It describes the run that is being replaced. A page of the same name from elsewhere stays."""
        path = storage.join(self.out, manifest.REPORT)
        if self.store.find(path) and b"<title>spanloom report: " in self.store.read(path):
            self.store.delete([path])

    def _check_lease(self) -> None:
        """A run that finds the lock expired, or free as a detached run leaves it, deletes this run's lease file."""
        if self.store.find(storage.join(self.work, _LEASE)) is None or self.published() != self._earlier:
            raise RunFailed(f"another run has taken over {self.out}")

    def _sweep(self, *, but: str = "") -> None:
        for work in self.store.folders_in(self.out, manifest.WORK_PREFIX):
            if work != but and manifest.WORK_FOLDER.fullmatch(work.rpartition("/")[2]):
                self._clear(work)

    def _clear(self, work: str) -> None:
        """Remove a work folder, and the files of its journal that the published manifest does not list."""
        # These go first, so that a run that is still alive cannot commit after the manifest is read below.
        for name in (_LEASE, manifest.NAME):
            if self.store.find(path := storage.join(work, name)):
                self.store.delete([path])
        journal = storage.join(work, _JOURNAL)
        if self.store.find(journal):
            try:
                touched = jsonio.decode(self.store.read(journal))
            except jsonio.DECODE_ERRORS:  # The run stopped while writing it, before any file was moved.
                touched = []
            kept = set(manifest.listed_files(manifest.read_manifest(self.out, self.store)))
            self.store.delete(
                [storage.join(self.out, path) for path in touched if path not in kept and manifest.is_own_file(path)]
            )
        self.store.delete_folder(work)
