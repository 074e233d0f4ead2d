"""Tags as scorers for evaluatorq, which takes plain dicts and so need not be imported."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, cast

from spanloom.signals.report import compute_signals
from spanloom.signals.tags import TAG_NAMES
from spanloom.signals.thresholds import BUNDLED, Thresholds


class Score(dict[str, Any]):
    """A scorer's result: the dict that evaluatorq expects, with the attributes of its `EvaluationResult` as well."""

    @property
    def value(self) -> bool | None:
        return cast(bool | None, self["value"])

    @property
    def explanation(self) -> str:
        return cast(str, self["explanation"])

    @property
    def pass_(self) -> bool | None:
        return cast(bool | None, self["pass"])


def signal_evaluators(names: str | Iterable[str] = "tags", *, thresholds: Thresholds = BUNDLED) -> list[dict[str, Any]]:
    """One `{"name", "scorer"}` per tag, or per named tag, for the `evaluators` list of an evaluatorq run.

    An evaluator fails when its tag fires. It gives no verdict if the tag is inconclusive or the output is not a run.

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
