"""What a pull does when the server misbehaves, and where the key can go."""

import errno
from datetime import UTC, datetime
from itertools import count, pairwise

import pytest

from spanloom_beam.errors import UsageError
from spanloom_beam.pull import client, day, dump
from spanloom_beam.pull.options import load_options
from spanloom_beam.storage import compression
from tests.job import dumps
from tests.pull.orq_server import KEY, OrqServer, error
from tests.pull.pulled import ids_of, snapshot, spans_in, visible_files

SPANS = dumps.traces(3)


@pytest.fixture(autouse=True)
def _traces(orq):
    orq.add(SPANS)


@pytest.mark.parametrize(
    ("key", "message"),
    [("", "set ORQ_API_KEY"), ("wrong-key", "refused the key"), ("wrong-key\nmore", "the key alone")],
)
def test_a_wrong_key_is_refused_and_never_shown(orq, pull, monkeypatch, key, message):
    monkeypatch.setenv("ORQ_API_KEY", key)
    result = pull()
    assert result.code == 2
    assert message in result.text
    assert "wrong-key" not in result.text
    assert orq.calls.total() <= 1


def test_the_key_is_written_nowhere_even_if_the_server_sends_it_back(orq, pull, out):
    orq.add(dumps.trace("leaky", authorization=f"Bearer {KEY}"))
    orq.fault = lambda call, answer: error(500, "x" * 165 + KEY) if call.trace_id == "t0001" else None
    result = pull()
    written = [data for _, data in snapshot(out).values()] + [result.text.encode()]
    written += [compression.zstd.decompress(path.read_bytes()) for path in visible_files(out)]
    assert result.code == 3
    assert b"Bearer [key]" in written[-1]
    assert not any(KEY[:8].encode() in data for data in written)


@pytest.mark.parametrize("route", ["search", "list", "span"])
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_to_another_host_is_not_followed(orq, pull, route, status):
    with OrqServer(SPANS) as other:
        orq.fault = lambda call, _: (
            error(status, Location=other.url + call.request.path) if call.route == route else None
        )
        result = pull()
        assert (result.code, other.calls) == (1, {})
    assert "redirect to another host" in result.text


def test_a_redirect_within_the_host_is_followed(orq, pull, out):
    orq.fault = lambda call, _: None if "moved" in call.request.query else error(307, Location="?moved=1")
    assert pull().code == 0
    assert spans_in(out) == ids_of(SPANS)


@pytest.mark.parametrize("host", ["http://orq.invalid", "orq.invalid", "https://user:secret@orq.invalid"])
def test_a_host_that_would_expose_a_secret_is_refused(host):
    with pytest.raises(UsageError, match="host") as raised:
        load_options(None, {"date": "today", "out": "dump", "host": host})
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("route", ["search", "list"])
@pytest.mark.parametrize(
    ("tokens", "message"),
    [(lambda n: n % 2, "repeated a page token"), (lambda n: None, "no page token"), (lambda n: n, "same page")],
)
def test_a_list_that_never_ends_is_an_error(orq, pull, out, route, tokens, message):
    numbers = count()

    def endless(call, answer):
        token = tokens(next(numbers))
        more = {"has_more": True, "next_page_token": "" if token is None else f"a+b/={token}"}
        return answer | more if call.route == route else None

    orq.fault = endless
    result = pull("--concurrency", 1)
    assert (result.code, spans_in(out)) == (1, [])
    assert message in result.text


@pytest.mark.parametrize(
    "spoil",
    [
        lambda call, answer: error(500) if call.span_id == "c2" else None,
        lambda call, answer: error(404) if call.span_id == "c2" else None,
        lambda call, answer: {"span": {}} if call.span_id == "c2" else None,
        lambda call, answer: {"span": {"summary": {"span_id": "c1"}}} if call.span_id == "c2" else None,
        lambda call, answer: error(404),
        lambda call, answer: answer | {"data": []},
        lambda call, answer: answer | {"data": [{"name": "no id"}]},
    ],
)
def test_a_failed_trace_is_named_and_left_out_whole_until_a_pull_gets_it(orq, pull, out, spoil):
    orq.fault = lambda call, answer: spoil(call, answer) if call.trace_id == "t0001" else None
    result = pull()
    assert (result.code, spans_in(out)) == (3, ids_of(SPANS[:3] + SPANS[6:]))
    assert "1 failed (first t0001: " in result.text
    orq.fault = lambda call, answer: None
    assert (pull().code, spans_in(out)) == (0, ids_of(SPANS))


@pytest.mark.parametrize(("module", "limit"), [(client, "MAX_ANSWER_BYTES"), (day, "MAX_TRACE_BYTES")])
def test_a_trace_past_a_size_limit_fails_alone(orq, pull, out, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10_000)
    orq.add(dumps.trace("large", padding="x" * 10_000))
    result = pull()
    assert (result.code, spans_in(out)) == (3, ids_of(SPANS))
    assert "larger than" in result.text


def test_a_server_that_goes_down_ends_the_day_with_nothing_published(orq, pull, out):
    orq.add(dumps.traces(200))
    orq.fault = lambda call, answer: error(503) if orq.calls["span"] > 60 else None
    result = pull("--retries", 1)
    assert (result.code, spans_in(out)) == (1, [])
    assert "stopped answering" in result.text
    assert orq.calls["list"] < 100


def test_what_an_unfinished_pull_fetched_is_published_once_the_day_has_expired(orq, pull, out):
    orq.fault = lambda call, answer: error(401) if call.trace_id == "t0002" else None
    assert (pull("--concurrency", 1).code, spans_in(out)) == (2, [])
    orq.retained_from = datetime(2026, 12, 2, tzinfo=UTC)
    result = pull()
    assert (result.code, spans_in(out)) == (2, ids_of(SPANS[:6]))
    assert "outside the workspace's retention" in result.text


def test_a_slow_server_times_out(orq, pull):
    orq.delay = 5
    result = pull("--timeout", 0.05, "--retries", 1)
    assert result.code == 1
    assert "no answer in time, after 2 attempts" in result.text


def test_a_full_disk_fails_the_day_and_the_next_pull_recovers(pull, out, monkeypatch):
    monkeypatch.setattr(dump, "_BUFFER_BYTES", 1)
    syncs = count()

    def fsync(descriptor):
        if next(syncs) == 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(dump.os, "fsync", fsync)
    result = pull()
    assert (result.code, spans_in(out)) == (1, [])
    assert "No space left" in result.text
    assert (pull().code, spans_in(out)) == (0, ids_of(SPANS))


def test_retry_after_holds_back_every_request(orq, pull):
    orq.fault = lambda call, answer: error(429, **{"Retry-After": "0.5"}) if orq.calls.total() == 8 else None
    assert pull("--rate", 50, "--retries", 0).code == 0
    assert max(later - earlier for earlier, later in pairwise(orq.times)) >= 0.25


def test_a_very_long_retry_after_ends_the_pull_of_every_day(orq, pull):
    orq.fault = lambda call, answer: error(429, **{"Retry-After": "7200"})
    result = pull(date="2026-12-01..2026-12-02")
    assert (result.code, orq.calls.total()) == (1, 1)
    assert result.text.count("no requests in the next 120 minutes") == 2


def test_a_rate_limit_that_never_lifts_is_an_error(orq, pull):
    orq.fault = lambda call, answer: error(429)
    result = pull()
    assert result.code == 1
    assert "lower --rate" in result.text


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Tue, 01 Dec 2026 00:00:30 GMT", "Date": "Tue, 01 Dec 2026 00:00:00 GMT"}, 30),
        ({"Retry-After": "Thu, 01 Jan 1970 00:00:30 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "nan"}, None),
        ({}, None),
    ],
)
def test_the_spellings_of_retry_after(headers, seconds):
    assert client.retry_after(headers) == seconds


def test_the_rate_is_kept(orq, pull):
    started = client.time.monotonic()
    pull("--rate", 40)
    assert orq.times[-1] - started >= (len(orq.times) - 1) / 40


def test_spans_are_fetched_concurrently_up_to_the_limit(orq, pull):
    orq.delay = 0.05
    pull("--concurrency", 5)
    assert 3 < orq.most_at_once <= 5
