import pytest
from pydantic import ValidationError

from spanloom import Options, Score, convert_trace
from tests.outputs.dumps import ANSWER, ASK, conversation

SCORES = [Score("correctness", 0.8), Score("thumb", "down"), Score("safe", True), Score("on-topic", 0)]
ATTRIBUTES = {"customer": {"id": "acme"}, "retries": "3", "beta": "true", "labels": ["a", "b"]}
(SPAN,) = conversation("t", ASK, ANSWER, attributes=ATTRIBUTES)
RESOURCE = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
REQUEST = {"resourceSpans": [{"resource": RESOURCE, "scopeSpans": [{"spans": [SPAN]}]}]}

TRUE = [
    "",
    "scores.correctness >= 0.8",
    "0.5 < scores.correctness <= 1",
    "scores.thumb == 'down' and scores[\"on-topic\"] == 0",
    "scores.safe",
    "scores.safe == true",
    "scores.thumb in ['down', 'meh']",
    "scores.thumb not in ('up',)",
    "not scores.absent >= 0.8",
    "not has(scores.absent)",
    "scores.absent == null",
    "scores.absent > 1 or status == 'ok'",
    "attributes.customer.id == 'acme'",
    "attributes['service.name'] != 'lab'",
    "attributes.retries > 2 and attributes.retries in [3]",
    "attributes.beta",
    "'a' in attributes.labels",
    "usage.prompt_tokens + usage.completion_tokens == 12",
    "model.startswith('sm') and 'mal' in model",
    "started_at >= '2026-03-12T10:00'",
    "'answer_cut' not in losses",
    "not tags.tool_loop",
    "",
][1:-1]
FALSE = [
    "",
    "scores.correctness > 0.8",
    "scores.absent >= 0",
    "scores.absent < 1",
    "scores.absent != 1",
    "scores.absent != null",
    "scores.absent not in ['down']",
    "scores.absent == scores.lacking",
    "scores.absent + 1 > 0",
    "-scores.absent < 1",
    "scores.absent",
    "scores.thumb",
    "scores.thumb > 0.5",
    "scores.correctness / scores['on-topic'] > 0",
    "usage.cost_usd < 1",
    "agent.startswith('a')",
    "attributes.customer.id * 1000000000 == 'x'",
    "attributes.__class__.__name__ == 'dict'",
    "",
][1:-1]


def convert(*where):
    return convert_trace(REQUEST, Options(filter={"where": list(where)}), scores=SCORES)


@pytest.mark.parametrize("expression", TRUE + FALSE)
def test_an_expression_keeps_or_drops_the_trace(expression):
    converted = convert(expression)
    assert (len(converted.rows()), converted.verdict.failed) == ((1, None) if expression in TRUE else (0, "where"))


def test_every_expression_is_required_and_every_name_is_looked_for():
    verdict = convert("scores.absent > 0", "scores.safe").verdict
    assert (verdict.kept, verdict.found) == ([], ["scores.safe"])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "cannot read"),
        ("scores.x = 1", "compare with =="),
        ("scores.x > 1 && scores.y > 1", "join with and"),
        ("score.x > 1", "did you mean scores.x"),
        ("usage.tokens > 1", "not a name that a row has"),
        ("tags.stuck", "not a name that a row has"),
        ("scores.answer-relevance > 1", "relevance is not a name"),
        ("scores.thumb == up", "text needs quotes"),
        ("resource.service.name == 'a'", "did you mean attributes.service.name"),
        ("status == 'okay'", "one of ok, incomplete, failed"),
        ("agent == 'a' or 'b'", "neither true nor false"),
        ("'scores.x' > 1", "must read a name"),
        ("started_at > 2026", "is text in UTC"),
        ("scores.x ** 9 > 1", "arithmetic with"),
        ("open('x')", "the only calls are"),
        ("[each for each in losses] == []", "is not a name"),
        ("not " * 200 + "scores.x", "nested too deeply"),
    ],
)
def test_a_bad_expression_is_refused_with_the_options(expression, message):
    with pytest.raises(ValidationError, match=message):
        Options(filter={"where": [expression]})


@pytest.mark.filterwarnings("error")
def test_a_backslash_that_starts_no_escape_is_kept_without_a_warning():
    (span,) = conversation("t", ASK, ANSWER, attributes={"folder": r"C:\data"})
    assert convert_trace(span, Options(filter={"where": [r"attributes.folder == 'C:\data'"]})).rows()
