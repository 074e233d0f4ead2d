"""How a run differs from an earlier one. Runs differ in size, so most things are compared as rates."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.losses import Severity, describe_loss
from spanloom_beam.inspect.reporting.digest import Digest
from spanloom_beam.storage.manifest import own_traces, trace_outcomes, worst_losses

Unit = Literal["count", "share", "rate", "money"]

_NOTABLE = 0.2
"""A loss, rejection or tag is listed if its rate moved by this share of what it was."""
_PER_RUN = ("inputs", "scores", "out", "date", "since", "until", "overwrite", "refresh", "force", "workers")
"""Options that differ from night to night, and explain no difference in the rows."""


class Change(NamedTuple):
    name: str
    before: float
    now: float
    unit: Unit
    bad: bool = False
    """Whether more of it is worse."""

    @property
    def is_notable(self) -> bool:
        return abs(self.now - self.before) > _NOTABLE * abs(self.before)

    @property
    def verdict(self) -> str:
        return "" if not (self.bad and self.is_notable) else "worse" if self.now > self.before else "better"


class Changes(NamedTuple):
    earlier: Digest
    overall: list[Change]
    moved: list[Change]
    names: dict[str, list[str]]
    """Under headings such as `New agents`."""
    options: list[tuple[str, str, str]]
    formats: list[str]
    """Those that both runs wrote. Losses are compared on them alone."""


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0


def _overall(digest: Digest, formats: list[str]) -> dict[tuple[str, Unit, bool], float]:
    manifest, totals = digest.manifest, digest.totals
    counts, own = manifest["counts"], own_traces(manifest)
    figures: dict[tuple[str, Unit, bool], float] = {
        ("Traces in", "count", False): own,
        ("Traces converted", "count", False): counts["traces_converted"],
        ("Traces rejected", "share", True): _ratio(counts["traces_rejected"], own),
        ("Traces filtered", "share", False): _ratio(trace_outcomes(manifest)["filtered"], own),
    }
    if formats:
        figures["Rows that lost content", "share", True] = content_loss_share(manifest, formats)
    if totals.rows:
        figures["Incomplete rows", "share", True] = totals.incomplete / totals.rows
        figures["Failed rows", "share", True] = totals.failed / totals.rows
    if totals.rows_with_tokens:
        figures["Tokens per row", "count", False] = totals.tokens / totals.rows_with_tokens
    if totals.rows_with_cost:
        figures["Cost", "money", False] = totals.cost
    return figures


def content_loss_share(manifest: Json, formats: Iterable[str]) -> float:
    """In the format where it is highest."""
    lossy, rows = manifest["rows_with_content_loss"], manifest["rows"]
    return max((_ratio(lossy.get(name, 0), rows.get(name, 0)) for name in formats), default=0)


def _rates(manifest: Json, formats: list[str], *, tagged: bool) -> dict[tuple[str, bool], float]:
    """Per thousand traces, each with whether it is bad."""
    counts, rates = manifest["counts"], {}
    for reason, count in manifest["rejected"].items():
        rates[f"Rejected: {reason}", True] = 1000 * _ratio(count, own_traces(manifest))
    for code, count in worst_losses(manifest, formats).items():
        is_content = describe_loss(code)[0] is Severity.CONTENT
        rates[f"Loss: {code}", is_content] = 1000 * _ratio(count, counts["traces_converted"])
    for tag, verdicts in manifest["tags"].items() if tagged else ():
        rates[f"Tag: {tag}", False] = 1000 * _ratio(verdicts.get("fired", 0), counts["traces_converted"])
    return rates


def _names(now: Digest, earlier: Digest) -> dict[str, list[str]]:
    found = {}
    for what, own, other in (("agents", now.agents, earlier.agents), ("models", now.models, earlier.models)):
        if now.source and earlier.source and not (own.overflow.rows or other.overflow.rows):
            found[f"New {what}"] = [name for name, _ in own.ranked() if name and name not in other.named]
            found[f"Absent {what}"] = [name for name, _ in other.ranked() if name and name not in own.named]
    return {heading: names for heading, names in found.items() if names}


def _flat(options: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif prefix + name not in _PER_RUN:
            yield prefix + name, value


def _options(now: Json, earlier: Json) -> list[tuple[str, str, str]]:
    new, old = (dict(_flat(each["options"]), version=each["spanloom_version"]) for each in (now, earlier))
    changed = [name for name in new | old if (new.get(name) or None) != (old.get(name) or None)]
    return [(name, jsonio.as_text(old.get(name)), jsonio.as_text(new.get(name))) for name in changed]


def compare(now: Digest, earlier: Digest) -> Changes:
    formats = [name for name in now.manifest["options"]["to"] if name in earlier.manifest["options"]["to"]]
    new, old = _overall(now, formats), _overall(earlier, formats)
    overall = [
        Change(key[0], old[key], value, *key[1:]) for key, value in new.items() if key in old and (value or old[key])
    ]
    tagged = bool(now.manifest.get("tags") and earlier.manifest.get("tags"))
    rates, before = (_rates(each.manifest, formats, tagged=tagged) for each in (now, earlier))
    every = [Change(key[0], before.get(key, 0), rates.get(key, 0), "rate", key[1]) for key in rates | before]
    moved = sorted(filter(lambda each: each.is_notable, every), key=lambda each: (not each.bad, each.before - each.now))
    return Changes(earlier, overall, moved, _names(now, earlier), _options(now.manifest, earlier.manifest), formats)
