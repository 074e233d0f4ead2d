"""Orq's evaluator spans, and the list of `evaluations` that it keeps on the span that was judged."""

from typing import Any

from spanloom.jsonio import Json
from spanloom.spans.dialects.evaluations import NAME, entry_in
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.scores import add_scores, score_entry
from spanloom.spans.values import as_name, first_of, listed, parsed

_LIST, _KEY, _ID = "orq.evaluations", "orq.evaluator.key", "orq.evaluator.id"
_NAMES = ("name", "key", "evaluator_key", "evaluator_name", "display_name")
_TIMES = ("finished_at", "reviewed_at", "created_at", "started_at")


def _name(span: Recorded) -> Any:
    return span.found.get(NAME) or span.found.get(_KEY)


def _listed_entry(entry: Json, around: Around) -> Json | None:
    """An entry has the ids of its evaluator and of that one's span. Only the span has the evaluator's name."""
    evaluator = as_name(first_of(entry, "evaluator_id", "human_review_id"))
    own = around.find(as_name(entry.get("id")))
    if own and NAME in own.found and (recorded := entry_in(own.attributes, first_of(entry, *_TIMES))):
        return recorded  # In the list, a label may have become a number.
    judge = own or around.first_with(_ID, evaluator)
    name = (judge and _name(judge)) or first_of(entry, *_NAMES) or evaluator
    return score_entry(name, map(entry.get, ("value", "values", "passed")), first_of(entry, *_TIMES))


def _normalise(span: Recorded, around: Around) -> None:
    if _KEY in span.found and not span.found.get("scores"):
        values = map(span.get, ("orq.evaluator.score.value", "orq.evaluator.passed"))
        add_scores(span, [score_entry(_name(span), values)])
    if not (recorded := span.found.get(_LIST) or span.raw.get("evaluations")):
        return
    entries = [entry for entry in listed(parsed(recorded)) if type(entry) is dict]
    add_scores(span, [_listed_entry(entry, around) for entry in entries])


DIALECT = Dialect(
    spellings={"judged_span": ("orq.evaluation.target_span_id",)},
    marks=(_LIST, _KEY, _ID),
    members=("evaluations",),
    normalise=_normalise,
)
