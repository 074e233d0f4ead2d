"""Tags as scorers for evaluatorq, which takes plain dicts and so need not be imported."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from spanloom.signals.report import compute_signals
from spanloom.signals.tags import TAG_NAMES
from spanloom.signals.thresholds import BUNDLED, Thresholds


class Score(dict[str, Any]):
    """A dict, as evaluatorq accepts from a scorer, that also reads like its `EvaluationResult`."""

    value = property(lambda self: self["value"])
    explanation = property(lambda self: self["explanation"])
    pass_ = property(lambda self: self["pass"])


def signal_evaluators(names: str | Iterable[str] = "tags", *, thresholds: Thresholds = BUNDLED) -> list[dict[str, Any]]:
    """One `{"name", "scorer"}` per tag, or per named tag, for the `evaluators` list of an evaluatorq run.

    A tag that fires fails. Output that is not a run, or lacks the evidence, neither passes nor fails.

    Raises:
        ValueError: A name is not a tag's.
    """
    chosen = TAG_NAMES if names == "tags" else (names,) if isinstance(names, str) else tuple(names)
    for name in chosen:
        if name not in TAG_NAMES:
            raise ValueError(f"there is no tag {name!r}; the tags are {', '.join(TAG_NAMES)}")
    return [{"name": name, "scorer": partial(_score, name, thresholds)} for name in chosen]


async def _score(name: str, thresholds: Thresholds, params: Mapping[str, Any]) -> Score:
    try:
        result = compute_signals(params.get("output"), thresholds).results[name]
    except ValueError as error:
        return _verdict(None, f"The output cannot be tagged: {error}")
    if result.value is None:
        return _verdict(None, f"{name} is inconclusive: {result.no_basis}")
    return _verdict(bool(result.value), f"{name} {'fired' if result.value else 'did not fire'}: {result.reason}")


def _verdict(fired: bool | None, explanation: str) -> Score:
    return Score({"value": fired, "explanation": explanation, "pass": None if fired is None else not fired})
