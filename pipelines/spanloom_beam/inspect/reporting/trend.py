"""How a folder's nights differ from one another. It is drawn from their manifests alone, so a year is quick."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from spanloom.jsonio import Json
from spanloom_beam.inspect.nights import Night
from spanloom_beam.inspect.reporting.changes import Unit, content_loss_share
from spanloom_beam.storage.manifest import worst_losses

_MOST_NIGHTS = 90
_MOST_OF_A_KIND = 3


class Series(NamedTuple):
    title: str
    note: str
    unit: Unit
    colour: str
    """A class in the page's style sheet."""
    values: list[float | None]
    """One for each of the trend's slots. None where there is no run, or the run did not measure it."""

    @property
    def peak(self) -> float:
        return max(value or 0 for value in self.values)


class Trend(NamedTuple):
    folder: str
    nights: int
    slots: list[tuple[str, Night | None]]
    """The latest nights, each under its name. A day that lacks a run has an empty slot."""
    series: list[Series]


def trend_of(folder: str, nights: list[Night]) -> Trend:
    slots = _slots(nights)[-_MOST_NIGHTS:]
    manifests = [night.manifest for _, night in slots if night]

    def series(title: str, note: str, unit: Unit, colour: str, measure: Callable[[Json], float | None]) -> Series:
        return Series(title, note, unit, colour, [measure(night.manifest) if night else None for _, night in slots])

    def commonest(note: str, unit: Unit, colour: str, rates: Callable[[Json], dict[str, float] | None]) -> list[Series]:
        names = {name for each in manifests for name in rates(each) or ()}
        drawn = [series(name, note, unit, colour, _rate_of(name, rates)) for name in sorted(names)]
        return sorted((each for each in drawn if each.peak), key=lambda each: -each.peak)[:_MOST_OF_A_KIND]

    drawn = [
        series("Traces converted", "", "count", "converted", lambda each: each["counts"]["traces_converted"]),
        series("Traces rejected", "share", "share", "rejected", _rejected_share),
        series(
            "Rows that lost content", "share", "share", "content", lambda each: content_loss_share(each, each["rows"])
        ),
        *commonest("per 1,000 traces", "rate", "repair", _loss_rates),
        *commonest("tag, share of traces", "share", "fired", _tag_shares),
    ]
    return Trend(folder, len(nights), slots, drawn)


def _slots(nights: list[Night]) -> list[tuple[str, Night | None]]:
    by_day = {date.fromisoformat(night.day): night for night in nights if night.day}
    if len(by_day) < len(nights):  # Some have no date, or share one.
        return [(night.name, night) for night in nights]
    first, last = min(by_day), max(by_day)
    days = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
    return [(day.isoformat(), by_day.get(day)) for day in days]


def _rate_of(name: str, rates: Callable[[Json], dict[str, float] | None]) -> Callable[[Json], float | None]:
    return lambda manifest: None if (found := rates(manifest)) is None else found.get(name, 0)


def _rejected_share(manifest: Json) -> float:
    """Filtered traces are left out: they include the neighbouring days', whose number says nothing of this one."""
    counts = manifest["counts"]
    return float(counts["traces_rejected"] / max(counts["traces_rejected"] + counts["traces_converted"], 1))


def _loss_rates(manifest: Json) -> dict[str, float]:
    traces = max(manifest["counts"]["traces_converted"], 1)
    return {code: 1000 * count / traces for code, count in worst_losses(manifest, manifest["options"]["to"]).items()}


def _tag_shares(manifest: Json) -> dict[str, float] | None:
    if "tags" not in manifest:
        return None
    return {tag: verdicts["fired"] / max(sum(verdicts.values()), 1) for tag, verdicts in manifest["tags"].items()}
