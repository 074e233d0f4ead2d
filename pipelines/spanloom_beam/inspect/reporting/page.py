"""A digest as one HTML page, with no script and nothing to fetch."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from spanloom.jsonio import Json
from spanloom.losses import Severity, describe_loss
from spanloom_beam.inspect.reporting.changes import Change, compare, content_loss_share
from spanloom_beam.inspect.reporting.digest import Breakdown, Digest, Totals
from spanloom_beam.inspect.reporting.training import training_paths
from spanloom_beam.inspect.reporting.trend import Trend
from spanloom_beam.storage.manifest import trace_outcomes, worst_losses
from spanloom_beam.terminal import plain
from spanloom_beam.wording import counted

_LISTED_NAMES = 15


class LossLine(NamedTuple):
    code: str
    meaning: str
    times: int
    by_format: dict[str, int]
    """Empty if every format has the same count."""


def _losses(manifest: Json) -> dict[Severity, list[LossLine]]:
    grouped: dict[Severity, list[LossLine]] = {severity: [] for severity in Severity}
    by_format = {name: manifest["losses"][name] for name in manifest["options"]["to"]}
    for code, times in sorted(worst_losses(manifest, by_format).items(), key=lambda pair: (-pair[1], pair[0])):
        counts = {name: losses[code] for name, losses in by_format.items() if code in losses}
        is_even = list(counts.values()) == [times] * len(by_format)
        severity, meaning = describe_loss(code)
        grouped[severity].append(LossLine(code, meaning, times, {} if is_even else counts))
    return grouped


def _leaders(breakdown: Breakdown) -> tuple[list[tuple[str | None, Totals]], Totals]:
    """The names with the most rows, and all the others together."""
    ranked = breakdown.ranked()
    return ranked[:_LISTED_NAMES], sum((totals for _, totals in ranked[_LISTED_NAMES:]), breakdown.overflow)


def _number(value: float) -> str:
    return f"{value:,.0f}"


def _short(value: float, units: tuple[str, ...] = ("", "k", "M", "B", "T")) -> str:
    power = max(power for power in range(len(units)) if not power or abs(value) >= 999.95 * 1000 ** (power - 1))
    return f"{value / 1000**power:,.{1 if power else 0}f}{units[power]}"


def _share(part: float, whole: float = 1) -> str:
    """Rounding never hides that there were some, or that some were missing."""
    share = part / whole if whole else 0
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _money(value: float) -> str:
    return f"${value:,.{4 if 0 < value < 0.01 else 2}f}"


def _figure(value: float, unit: str) -> str:
    if unit == "rate":
        return "<0.1" if 0 < value < 0.1 else f"{value:,.1f}"
    return _share(value) if unit == "share" else _money(value) if unit == "money" else _number(value)


def _difference(change: Change) -> str:
    before, now = change.before, change.now
    if now == before:
        return "same"
    if not (before and now):
        return "new" if now else "gone"
    if change.unit == "share":
        return f"{100 * (now - before):+.1f} points"
    return f"{now / before:,.1f} times as high" if now >= 2 * before > 0 else f"{now / before - 1:+.1%}"


def _width(part: float, whole: float) -> str:
    return f"{min(max(100 * part / whole, 0), 100) if whole > 0 else 0:.2f}%"


def _time(moment: str | int, pattern: str = "%Y-%m-%d %H:%M") -> str:
    time = datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment, UTC)
    return time.strftime(pattern)


def _period(seconds: int) -> str:
    size, unit = next(
        pair for pair in ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second")) if seconds >= pair[0]
    )
    return unit if seconds == size else f"{seconds // size} {unit}s"


def _as_text(value: Any) -> Any:
    """Escaping deals with markup. This deals with controls, and with marks that would reorder the text around them."""
    return plain(value) if type(value) is str else value


def render(digest: Digest, earlier: Digest | None = None, *, trend: Trend | None = None) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, short=_short, share=_share, money=_money, figure=_figure, width=_width)
    environment.filters.update(difference=_difference, time=_time, period=_period, leaders=_leaders, counted=counted)
    manifest = digest.manifest
    sizes: dict[str, int] = {}
    for entry in manifest["files"]:
        folder = entry["path"].partition("/")[0]
        sizes[folder] = sizes.get(folder, 0) + entry["bytes"]
    return environment.get_template("page.html").render(
        digest=digest,
        manifest=manifest,
        losses=_losses(manifest),
        most_losses=max(worst_losses(manifest, manifest["options"]["to"]).values(), default=0),
        lossy_share=content_loss_share(manifest, manifest["rows"]),
        sizes=sizes,
        trend=trend,
        training=training_paths(manifest),
        outcomes=trace_outcomes(manifest),
        changes=earlier and compare(digest, earlier),
    )
