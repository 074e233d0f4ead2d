"""Orq's own SDK against the server that the tests of `spanloom pull` use, to check its routes and shapes."""

import json
from datetime import UTC, datetime

import pytest

from tests.pull.orq_server import KEY, OrqServer, error, summary_of

sdk = pytest.importorskip("orq_ai_sdk", reason="run .ci/services orq")

WINDOW = {"from_": datetime(2026, 1, 1, tzinfo=UTC), "to": datetime(2027, 1, 1, tzinfo=UTC)}
SORT = [{"field": "end_time", "order": "desc"}]
SPANS = [
    {
        "trace_id": f"t{trace}",
        "span_id": f"s{span}",
        "parent_span_id": "s0" if span else "",
        "type": "span.chat_completion",
        "started_at": f"2026-12-01T12:0{trace}:0{span}Z",
        "ended_at": f"2026-12-01T12:0{trace}:09Z",
        "usage": {"prompt_tokens": 9},
        "attributes": {"gen_ai.input.messages": [{"role": "user", "content": "Ping"}]},
    }
    for trace in range(5)
    for span in range(3)
]


@pytest.fixture
def server():
    with OrqServer(SPANS) as server:
        server.page_size = 2
        yield server


@pytest.fixture
def traces(server):
    with sdk.Orq(api_key=KEY, server_url=server.url) as client:
        yield client.traces


def every_row(route, **arguments):
    pages = [route(limit=200, **arguments)]
    while pages[-1].has_more:
        pages.append(route(limit=200, page_token=pages[-1].next_page_token, **arguments))
    assert len(pages) > 1
    return [row for page in pages for row in page.data]


def members(value, path=()):
    if isinstance(value, list):
        return {found for item in value for found in members(item, path)}
    if isinstance(value, dict) and path[-1:] != ("attributes",):
        return {found for name, item in value.items() for found in members(item, (*path, name))}
    return {path}


def test_the_sdk_pages_through_the_search(traces):
    rows = every_row(traces.search, sort=SORT, **WINDOW)
    assert [(row.trace_id, row.started_at.minute) for row in rows] == [(f"t{n}", n) for n in (4, 3, 2, 1, 0)]


def test_the_sdk_pages_through_a_traces_spans(traces):
    rows = every_row(traces.list_spans, trace_id="t0")
    assert [row.model_dump(mode="json", exclude_unset=True) for row in rows] == list(map(summary_of, SPANS[:3]))


def test_the_sdks_models_know_every_member_that_the_server_sends(server, traces):
    sent = []
    server.fault = lambda call, answer: sent.append(answer)
    parsed = [
        traces.search(sort=SORT, **WINDOW),
        traces.list_spans(trace_id="t0"),
        traces.get_span(trace_id="t0", span_id="s1"),
    ]
    for answer, model in zip(sent, parsed, strict=True):
        assert members(answer) == members(model.model_dump(by_alias=True, exclude_unset=True))


def test_the_sdk_drops_the_messages(traces):
    """This is why a pull does not use it."""
    span = traces.get_span(trace_id="t0", span_id="s1").span
    assert span.summary.span_id == "s1"
    assert "Ping" not in json.dumps(span.model_dump(mode="json"))


def test_the_sdk_takes_the_servers_429_as_a_reason_to_wait(server, traces):
    server.fault = lambda call, answer: error(429, **{"Retry-After": "1"}) if server.calls.total() == 1 else None
    retries = sdk.utils.RetryConfig("backoff", sdk.utils.BackoffStrategy(1, 5000, 1.1, 10_000), False)
    assert traces.get_span(trace_id="t0", span_id="s1", retries=retries).span
    assert server.times[1] - server.times[0] >= 1
