"""A stand-in for Orq's trace API on loopback, into which tests put faults.

Its routes and shapes are checked with Orq's SDK in tests/services/test_orq_sdk.py. What Orq does not document, such as
which of a trace's times a search compares, is an attribute that tests set both ways.
"""

import asyncio
import json
import random
import threading
import time
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from aiohttp import web

KEY = "dummy-orq-key-0123456789abcdef"


class Call(NamedTuple):
    route: str
    """`search`, `list` or `span`."""
    trace_id: str | None
    span_id: str | None
    request: web.Request


def error(status, message="injected", **headers):
    return web.json_response({"code": status, "message": message}, status=status, headers=headers)


def summary_of(span):
    return {"object": "span", "has_detail": True} | {name: span[name] for name in span if name != "attributes"}


class OrqServer:
    def __init__(self, spans=()):
        self.traces = {}
        self.window_on = "ended_at"
        self.page_size = 200
        self.retained_from = None
        self.fault = lambda call, answer: None
        """Given each call and its right answer, it returns None, or a JSON value or response to send instead."""
        self.delay = 0
        self.calls = Counter()
        self.times = []
        self.most_at_once = self._at_once = 0
        self.add(spans)

    def add(self, spans):
        for span in spans:
            self.traces.setdefault(span["trace_id"], {})[span["span_id"]] = span
        self._rows = sorted(map(self._trace_row, self.traces), key=lambda row: row["ended_at"], reverse=True)
        self._windows = {}

    def _trace_row(self, trace_id):
        spans = self.traces[trace_id].values()
        started = min(datetime.fromisoformat(span["started_at"]) for span in spans)
        ended = max(datetime.fromisoformat(span.get("ended_at") or span["started_at"]) for span in spans)
        return {"object": "trace", "id": f"row-{trace_id}", "trace_id": trace_id, "status": "ok"} | {
            "started_at": started,
            "ended_at": ended,
        }

    def _page(self, rows, limit, token):
        start = int(token.removeprefix("a+b/=")) if token else 0  # The prefix survives only if it is escaped.
        stop = start + min(int(limit or 20), self.page_size)
        more = stop < len(rows)
        token = f"a+b/={stop}" if more else ""
        return {"object": "list", "data": rows[start:stop], "has_more": more, "next_page_token": token}

    def _search(self, query):
        if not {"from", "to"} <= query.keys() or query.get("sort") != [{"field": "end_time", "order": "desc"}]:
            return error(400, "from, to and the sort by end_time desc are required")
        since, until = window = datetime.fromisoformat(query["from"]), datetime.fromisoformat(query["to"])
        if self.retained_from and since < self.retained_from:
            return error(400, "range outside retention")
        if window not in self._windows:
            self._windows[window] = [row for row in self._rows if since <= row[self.window_on] < until]
        page = self._page(self._windows[window], query.get("limit"), query.get("page_token"))
        return page | {"meta": {"request_id": "r", "from": since, "to": until, "row_count": len(page["data"])}}

    async def _right_answer(self, call):
        if call.request.headers.get("Authorization") != f"Bearer {KEY}":
            return error(401, f"invalid key: {call.request.headers.get('Authorization')}")
        if call.route == "search":
            return self._search(await call.request.json())
        spans, query = self.traces.get(call.trace_id), call.request.query
        if spans is None or (call.route == "span" and call.span_id not in spans):
            return error(404, "not found")
        if call.route == "list":
            return self._page(
                [summary_of(span) for span in spans.values()], query.get("limit"), query.get("page_token")
            )
        span = spans[call.span_id]
        return {"span": {"summary": summary_of(span), "attributes": span.get("attributes", {})}}

    async def _handle(self, request):
        match = request.match_info
        call = Call(match.route.name, match.get("trace_id"), match.get("span_id"), request)
        self.calls[call.route] += 1
        self.times.append(time.monotonic())
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            if self.delay:
                await asyncio.sleep(self.delay)
            answer = await self._right_answer(call)
        finally:
            self._at_once -= 1
        if isinstance(answer, dict) and (faulty := self.fault(call, answer)) is not None:
            answer = faulty
        if isinstance(answer, web.Response):
            return answer
        return web.json_response(text=json.dumps(answer, default=datetime.isoformat))

    def __enter__(self):
        app = web.Application()
        app.router.add_post("/v3/traces/search", self._handle, name="search")
        app.router.add_get("/v3/traces/{trace_id}/spans", self._handle, name="list")
        app.router.add_get("/v3/traces/{trace_id}/spans/{span_id}", self._handle, name="span")
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def passing_faults(share, seed=1):
    """A `fault` that spoils a share of the answers, in each way that a further attempt can get past."""
    chance = random.Random(seed)

    def cut(call, answer):
        call.request.transport.write(b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"span":')
        call.request.transport.close()

    def repeat_rows(call, answer):
        return answer | {"data": answer["data"] + answer["data"][:2]} if "data" in answer else None

    faults = [
        lambda call, answer: error(429, **{"Retry-After": "0"}),
        lambda call, answer: error(429, **{"retry-after-ms": "5"}),
        lambda call, answer: error(chance.choice([499, 500, 502, 503, 504])),
        lambda call, answer: web.Response(text="<html>Back soon</html>"),
        lambda call, answer: {"error": "upstream timed out"},
        lambda call, answer: call.request.transport.abort(),
        lambda call, answer: web.json_response(text=json.dumps(answer, indent=2, default=datetime.isoformat)),
        cut,
        repeat_rows,
    ]
    return lambda call, answer: chance.choice(faults)(call, answer) if chance.random() < share else None
