"""One task of the first stage: from files to their records, keyed by trace for the shuffle."""

from collections.abc import Iterator
from typing import IO

from spanloom.errors import Reason, Rejected
from spanloom.spans.framing.frames import Frame
from spanloom_beam import storage
from spanloom_beam.batches import Batch, BatchBuilder
from spanloom_beam.config import Config
from spanloom_beam.read import archives, documents, forms
from spanloom_beam.read.file_reader import FileReader, check_unchanged, frames_of, open_input
from spanloom_beam.read.fragments import Fragments
from spanloom_beam.read.keying import Keyer, in_member
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.shuffle import Keyed, Shuffle, fetch
from spanloom_beam.storage import Place, Storage


def key_records(parts: list[FileRange], config: Config, shuffle: Shuffle) -> Iterator[Keyed | Batch]:
    """One task's records as elements for the shuffle, and batches with its counts and the records it rejected."""
    reader = _RecordReader(config, shuffle)
    for part in parts:
        yield from reader.read(part)
    yield from reader.flush(progress=sum(part.size for part in parts))


class _RecordReader:
    def __init__(self, config: Config, shuffle: Shuffle) -> None:
        self.config, self.shuffle = config, shuffle
        self.builder, self.store = BatchBuilder(config), Storage(config.beam_options)
        self.fragments = Fragments(shuffle)

    def read(self, part: FileRange) -> Iterator[Keyed | Batch]:
        file = part.file
        self.fragments.begin(part)
        try:
            with open_input(file, self.store) as stream:
                content = FileReader(stream, part, self.config.limits)
                if (members := self._members(content, stream, part)) is None:
                    yield from self._read_content(content, part)
                else:
                    yield from self._read_archive(members, content, part)
            check_unchanged(file, self.store)
        except Rejected as fault:
            self.builder.reject_record(fault, Place(file.path))
        except OSError as error:
            if not self.store.is_about(error, file.path, part.root):
                raise
            self.builder.reject_record(Rejected(Reason.FILE_UNREADABLE, f"{error.strerror}."), Place(file.path))

    def _members(self, content: FileReader, stream: IO[bytes], part: FileRange) -> Iterator[archives.Member] | None:
        """None unless this is an archive that is read. ATIF files name one another, and so must be unpacked."""
        if part.start or self.config.source == "atif":
            return None
        if forms.is_tar(content.start):
            return archives.tar_members(content)
        if forms.is_zip(content.start) and content.is_verbatim and stream.seekable():
            return archives.zip_members(stream)
        return None

    def _read_archive(
        self, members: Iterator[archives.Member], archive: FileReader, part: FileRange
    ) -> Iterator[Keyed | Batch]:
        for name, stream in members:
            if name.rpartition("/")[2].startswith("."):
                continue
            try:
                if isinstance(stream, Rejected):
                    raise stream
                content = FileReader(stream, part, self.config.limits, archive.inflation)
                yield from self._read_content(content, part, name)
            except Rejected as fault:
                if fault.reason is Reason.INFLATES_TOO_MUCH:
                    raise
                self.builder.reject_record(in_member(fault, name), Place(part.file.path))

    def _read_content(self, content: FileReader, part: FileRange, member: str = "") -> Iterator[Keyed | Batch]:
        limits, source, path = self.config.limits, self.config.source, part.file.path
        if not part.start:
            if (member or not part.named) and documents.is_other_file(content, member or path, source):
                self.builder.skip_file(storage.join(path, member) if member else path)
                return
            self.builder.counts.count("files_read")
            documents.check_form(content, source)
            if source == "atif" and documents.is_one_document(content, part):
                self._add_trajectory_file(content, part)
                return
        # A record in a plain local file is not copied: the next stage reads it from there.
        in_place = self.shuffle.on_one_machine and content.is_verbatim and part.file.version is not None
        in_place = in_place and not storage.is_url(path)
        keyer = Keyer(part, self.fragments, self.builder, in_place=in_place, member=member)
        try:
            for frame in frames_of(content, part, limits, streams=documents.what_streams(content, source)):
                keyer.add(frame)
                if self.fragments.room < 0:
                    yield from self.flush()
        finally:
            keyer.close()

    def _add_trajectory_file(self, content: FileReader, part: FileRange) -> None:
        trace_id, data, absorbed = documents.read_trajectory_file(content, part, self.store)
        self.fragments.add(trace_id, Frame(0, part.file.size, 1, data), data)
        self.builder.counts.count("spans_read")
        self.builder.counts.count("bytes_read", len(data))
        for path, other in absorbed.items():
            self.fragments.note_absorbed(other, path)
        if content.fault:
            raise content.fault

    def flush(self, *, progress: int = 0) -> Iterator[Keyed | Batch]:
        yield from self.fragments.pack()
        batch = self.builder.close()
        payloads = self.shuffle.stash([fetch(chunk.data) for chunk in batch.chunks])
        blocks = [chunk._replace(data=payload) for chunk, payload in zip(batch.chunks, payloads, strict=True)]
        yield Batch(blocks, batch.counts, progress)
