"""A run's rows and rejections added up, in memory that does not grow with the run."""

from bisect import insort
from collections import Counter, defaultdict
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime
from fractions import Fraction
from math import inf

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.outputs import FORMATS
from spanloom.outputs.base import read_row
from spanloom.rows.models import Row
from spanloom_beam.inspect import runs

MOST_NAMES = 10_000
"""Of agents, and of models. The rows of any further ones are counted together."""
MOST_BARS = 100
_NAME_LENGTH = 200
_EXAMPLES = 3
_MOST_SCORES = _MOST_LABELS = 200
_SECONDS = (1, 10, 60, 300, 900, 3600, 6 * 3600, *(86400 * days for days in (1, 7, 28, 364, 3640, 36400)))
"""The widths of a timeline's bars. Each is a multiple of the one before."""


class Examples(list[str]):
    """The few that sort first, so that they do not depend on the order of the rows."""

    def offer(self, example: str) -> None:
        if (len(self) < _EXAMPLES or example < self[-1]) and example not in self:
            insort(self, example)
            del self[_EXAMPLES:]


@dataclass(slots=True)
class Totals:
    rows: int = 0
    ok: int = 0
    incomplete: int = 0
    failed: int = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    cached_tokens: float = 0
    reasoning_tokens: float = 0
    cost: float = 0
    rows_with_tokens: int = 0
    rows_with_cost: int = 0

    @property
    def tokens(self) -> float:
        return self.prompt_tokens + self.completion_tokens

    def add(self, row: Row) -> None:
        usage = row.usage
        self.rows += 1
        self.ok += row.status == "ok"
        self.incomplete += row.status == "incomplete"
        self.failed += row.status == "failed"
        self.prompt_tokens += usage.prompt_tokens or 0
        self.completion_tokens += usage.completion_tokens or 0
        self.cached_tokens += usage.cached_tokens or 0
        self.reasoning_tokens += usage.reasoning_tokens or 0
        self.cost += usage.cost_usd or 0
        self.rows_with_tokens += usage.prompt_tokens is not None or usage.completion_tokens is not None
        self.rows_with_cost += usage.cost_usd is not None

    def __add__(self, other: Totals) -> Totals:
        return Totals(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(slots=True)
class Breakdown:
    """Totals by name. Rows that have no name are under None."""

    named: dict[str | None, Totals] = field(default_factory=dict)
    overflow: Totals = field(default_factory=Totals)

    def add(self, name: str | None, row: Row) -> None:
        name = name and name[:_NAME_LENGTH]
        if name not in self.named and len(self.named) < MOST_NAMES:
            self.named[name] = Totals()
        self.named.get(name, self.overflow).add(row)

    def ranked(self) -> list[tuple[str | None, Totals]]:
        return sorted(self.named.items(), key=lambda pair: (-pair[1].rows, pair[0] or ""))


@dataclass(slots=True)
class Timeline:
    """Traces by start time and status, in bars that widen as the range does."""

    seconds: int = _SECONDS[0]
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    first: int | None = None
    last: int = 0
    """The first and the last start, in seconds since the epoch."""

    def add(self, started_at: str, status: str) -> None:
        try:
            moment = datetime.fromisoformat(started_at)
        except ValueError:  # Version 0.1.0 copied the times of other tools' rows unchecked.
            return
        time = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        if not 0 <= time < 2e11:
            return
        self.first, self.last = min(time if self.first is None else self.first, time), max(self.last, time)
        while self.last // self.seconds - self.first // self.seconds >= MOST_BARS:
            self._widen()
        self.counts[time - time % self.seconds, status] += 1

    def _widen(self) -> None:
        self.seconds = _SECONDS[_SECONDS.index(self.seconds) + 1]
        narrow, self.counts = self.counts, Counter()
        for (time, status), count in narrow.items():
            self.counts[time - time % self.seconds, status] += count

    def starts(self) -> range:
        """When each bar begins."""
        return (
            range(0)
            if self.first is None
            else range(self.first - self.first % self.seconds, self.last + 1, self.seconds)
        )


@dataclass(slots=True)
class ScoreTotals:
    """One score over the traces that have it. A boolean counts as a label."""

    traces: int = 0
    numbers: int = 0
    total: Fraction = Fraction(0)
    """Exact, so that it does not depend on the order of the rows."""
    lowest: list[tuple[float, str]] = field(default_factory=list)
    """The few lowest numbers, each with its trace."""
    highest: float = -inf
    labels: Counter[str] = field(default_factory=Counter)

    def add(self, value: object, trace_id: str) -> None:
        self.traces += 1
        if type(value) is int or type(value) is float:
            self.numbers, self.total, self.highest = (
                self.numbers + 1,
                self.total + Fraction(value),
                max(self.highest, value),
            )
            insort(self.lowest, (value, trace_id))
            del self.lowest[_EXAMPLES:]
        elif (label := jsonio.as_text(value)[:_NAME_LENGTH]) in self.labels or len(self.labels) < _MOST_LABELS:
            self.labels[label] += 1

    @property
    def mean(self) -> float:
        return float(self.total / self.numbers)


@dataclass(slots=True)
class Digest:
    folder: str
    manifest: Json
    source: str | None
    """The format whose rows were read. None if the run has none that holds the rows' fields."""
    totals: Totals = field(default_factory=Totals)
    kinds: Counter[str] = field(default_factory=Counter)
    agents: Breakdown = field(default_factory=Breakdown)
    models: Breakdown = field(default_factory=Breakdown)
    timeline: Timeline = field(default_factory=Timeline)
    scores: dict[str, ScoreTotals] = field(default_factory=dict)
    loss_examples: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))
    tag_examples: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))
    status_examples: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))
    rejection_examples: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))
    """Trace ids; for a record or file, its place."""
    rejection_details: dict[str, Examples] = field(default_factory=lambda: defaultdict(Examples))

    def add(self, row: Row) -> None:
        self.totals.add(row)
        self.kinds[row.kind] += 1
        self.agents.add(row.agent, row)
        self.models.add(row.model, row)
        if row.kind == "main" and row.started_at:
            self.timeline.add(row.started_at, row.status)
        if row.status != "ok":
            self.status_examples[row.status].offer(row.trace_id)
        for loss in row.losses:
            self.loss_examples[loss.code].offer(row.trace_id)
        for name, value in (row.scores or {}).items() if row.kind == "main" else ():
            if name in self.scores or len(self.scores) < _MOST_SCORES:
                self.scores.setdefault(name, ScoreTotals()).add(value, row.trace_id)
        for tag, fired in (row.tags or {}).items():
            if fired and row.kind == "main":
                self.tag_examples[tag].offer(row.trace_id)


def digest_run(folder: str) -> Digest:
    """Raises `UsageError` if the folder holds no finished run, or a damaged one."""
    manifest = runs.open_run(folder)
    readable = runs.readers(name for name in FORMATS if name in manifest["options"]["to"])
    # A training set holds only the rows that are fit, so its totals would not be the run's.
    held = [name for name in readable if not FORMATS[name].is_training_set]
    digest = Digest(folder, manifest, held[0] if held else None)
    for row in runs.read_rows(folder, held[0]) if held else ():
        digest.add(row)
    for name, reader in readable.items():  # A line that is a row lists its format's own losses, which may be more.
        if name != digest.source and reader.rows is read_row:
            _find_examples(digest, name)
    for rejection in runs.read_rejections(folder):
        example = rejection.trace_id if rejection.stage == "convert" else None
        digest.rejection_examples[rejection.reason].offer(example or rejection.place)
        digest.rejection_details[rejection.reason].offer(rejection.detail)
    return digest


def _find_examples(digest: Digest, name: str) -> None:
    """Read a further format only until each loss that is its alone has examples."""
    wanted = digest.manifest["losses"][name].keys() - digest.loss_examples.keys()
    for row in runs.read_rows(digest.folder, name) if wanted else ():
        for code in wanted.intersection(loss.code for loss in row.losses):
            digest.loss_examples[code].offer(row.trace_id)
            if len(digest.loss_examples[code]) == _EXAMPLES:
                wanted.remove(code)
        if not wanted:
            break
