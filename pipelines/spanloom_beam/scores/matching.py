"""Bringing the scores of `--scores` files to their traces, through the shuffle.

A trace's score travels with the trace's records. A session's score is first grouped with the ids of that session's
traces, and then becomes a score of each.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from spanloom.convert import ConvertedTrace
from spanloom.errors import Reason, Rejected
from spanloom.rows.options import Filter
from spanloom.rows.scores import latest
from spanloom.spans.scores import Score
from spanloom_beam.batches import Batch, BatchBuilder, Counts
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.scores.files import BadLine, ScoreLine, read_scores
from spanloom_beam.shuffle import Keyed, Shuffle, fetch, unpack
from spanloom_beam.shuffle.traces import Fragment, RawTrace
from spanloom_beam.storage import Place, Storage

_LINES_AT_ONCE = 50_000


class ScoreFile(NamedTuple):
    path: str
    rank: int
    """Its place among the files. Where times do not decide, a later file's score wins."""


class SessionPart(msgspec.Struct, array_like=True):
    """Some of a session's scores, or one of its traces."""

    session_id: str
    scores: list[Score] = []
    trace_id: str | None = None


class BySession(NamedTuple):
    """An element for the shuffle that groups by session, where the others are for the one that groups by trace."""

    element: Keyed


def _lines_of(file: ScoreFile, config: Config) -> Iterator[ScoreLine | BadLine]:
    store = Storage(config.beam_options)
    try:
        with store.open_file(file.path) as stream:
            yield from read_scores(stream, first_order=file.rank << 40)
    except Rejected as fault:
        yield BadLine(fault, 0, "")
    except OSError as error:
        if not store.is_about(error, file.path, file.path.rpartition("/")[0]):
            raise
        yield BadLine(Rejected(Reason.FILE_UNREADABLE, f"{error.strerror}."), 0, "")


def key_scores(file: ScoreFile, config: Config, shuffle: Shuffle) -> Iterator[Keyed | BySession | Batch]:
    """One file's scores as elements for the shuffles, and batches with its counts and the lines it rejected."""
    builder, lines = BatchBuilder(config), _lines_of(file, config)
    while True:
        by_trace: dict[str, list[Score]] = {}
        by_session: dict[str, list[Score]] = {}
        size = 0
        for line in islice(lines, _LINES_AT_ONCE):
            if isinstance(line, BadLine):
                builder.counts.count("scores_rejected")
                place = Place(file.path, line=line.number or None)
                builder.reject_record(line.fault, place, line.text.encode(errors="surrogateescape"))
                size += len(line.text) + 1
            else:
                builder.counts.count("scores_read")
                (by_session if line.is_session else by_trace).setdefault(line.key, []).append(line.score)
                size += len(line.key) + len(line.score.name) + len(str(line.score.value))
            if size > shuffle.buffer_bytes:
                break
        if not size:
            return
        yield from shuffle.pack((key, Fragment.of_scores(key, scores)) for key, scores in by_trace.items())
        yield from map(BySession, shuffle.pack((key, SessionPart(key, scores)) for key, scores in by_session.items()))
        batch = builder.close()
        payloads = shuffle.stash([fetch(chunk.data) for chunk in batch.chunks])
        chunks = [chunk._replace(data=payload) for chunk, payload in zip(batch.chunks, payloads, strict=True)]
        yield Batch(chunks, batch.counts)


def key_by_session(shuffle: Shuffle, traces: list[RawTrace], config: Config) -> Iterator[Keyed]:
    """Each trace's id under its session's. Only conversion finds that, so this converts, with no filter."""
    plain = {"to": [], "filter": Filter(), "since": None, "until": None, "tags": False, "redact": False}
    parts: list[SessionPart] = []

    def note(trace: ConvertedTrace) -> None:
        row = trace.conversations[0].row
        if row.session_id:
            parts.append(SessionPart(row.session_id, trace_id=row.trace_id))

    for _ in convert(traces, config.model_copy(update=plain), each=note):
        pass
    yield from shuffle.pack((part.session_id, part) for part in parts)


def match_sessions(values: Iterable[bytes], shuffle: Shuffle) -> Iterator[Keyed | Batch]:
    """For one shuffled group: each session's scores as those of its traces, and a count of those that have none."""
    scores: dict[str, dict[str, Score]] = {}
    line_counts: dict[str, int] = {}
    traces: dict[str, list[str]] = {}
    for part in unpack(values, SessionPart):
        if part.trace_id:
            traces.setdefault(part.session_id, []).append(part.trace_id)
        else:
            scores[part.session_id] = latest([*scores.get(part.session_id, {}).values(), *part.scores])
            line_counts[part.session_id] = line_counts.get(part.session_id, 0) + len(part.scores)
    fragments = (
        (trace_id, Fragment.of_scores(trace_id, list(own.values())))
        for session_id, own in scores.items()
        for trace_id in traces.get(session_id, ())
    )
    while some := list(islice(fragments, _LINES_AT_ONCE)):
        yield from shuffle.pack(some)
    if unmatched := sum(count for session_id, count in line_counts.items() if session_id not in traces):
        yield Batch([], Counts({("counts", "scores_unmatched"): unmatched}))
