"""The three routes of Orq's trace API that a pull needs. Orq's schema makes every member of an answer optional."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from spanloom.jsonio import Json
from spanloom_beam.pull.client import BadAnswer, Client, RequestFailed

PAGE_SIZE = 200
_MAX_REPEATED_PAGES = 100
_ONLY_IN_LISTS = ("level", "has_children")
"""Members of a span's summary that the detail route leaves at zero. spanloom reads neither."""


class Page(NamedTuple):
    rows: list[Json]
    has_more: bool
    token: str


class _Span(msgspec.Struct):
    summary: dict[str, Any]


class _Detail(msgspec.Struct):
    """A span's detail, less its attributes, which are checked to be JSON but are not decoded."""

    span: _Span


_decode_detail = msgspec.json.Decoder(_Detail).decode


def _object(body: bytes) -> Json:
    try:
        answer = json.loads(body)  # It accepts NaN and lone surrogates, which `convert` repairs.
    except ValueError, RecursionError:
        raise BadAnswer("the answer is not JSON") from None
    if not isinstance(answer, dict):
        raise BadAnswer("the answer is not a JSON object")
    return answer


def _page(body: bytes, id_name: str) -> Page:
    answer = _object(body)
    rows, token = answer.get("data") or [], answer.get("next_page_token") or ""
    is_list = "data" in answer or answer.get("object") == "list"
    if not (is_list and isinstance(rows, list) and isinstance(token, str)):
        raise BadAnswer("the answer is not a page of a list")
    if not all(isinstance(row, dict) and isinstance(row.get(id_name), str) and row[id_name] for row in rows):
        raise BadAnswer(f"a row of the list has no {id_name}")
    return Page(rows, bool(answer.get("has_more", token)), token)


async def _pages(get_page: Callable[[str], Awaitable[Page]], id_name: str) -> AsyncIterator[Page]:
    """Every page of a list. One that would never end is an error."""
    token, count = "", 0
    tokens: set[str] = set()
    contents: set[int] = set()
    while True:
        page = await get_page(token)
        yield page
        if not page.has_more:
            return
        token, count = page.token, count + 1
        if not token:
            raise RequestFailed("the list has more pages, but Orq gave no page token")
        if token in tokens:
            raise RequestFailed("Orq repeated a page token, so the list would never end")
        tokens.add(token)
        contents.add(hash(tuple(row[id_name] for row in page.rows)))
        if count - len(contents) > _MAX_REPEATED_PAGES:
            raise RequestFailed("Orq repeats the same page under new page tokens, so the list would never end")


def search_traces(client: Client, since: datetime, until: datetime) -> AsyncIterator[Page]:
    query = {
        "from": f"{since:%Y-%m-%dT%H:%M:%SZ}",
        "to": f"{until:%Y-%m-%dT%H:%M:%SZ}",
        "limit": PAGE_SIZE,
        "sort": [{"field": "end_time", "order": "desc"}],  # The only order there is. Without it, pages can overlap.
    }

    async def get_page(token: str) -> Page:
        body = query | {"page_token": token} if token else query
        return await client.request("/v3/traces/search", lambda answer: _page(answer, "trace_id"), body=body)

    return _pages(get_page, "trace_id")


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="replace")


async def list_spans(client: Client, trace_id: str) -> list[Json]:
    """The summaries of a trace's spans. They have no attributes, and one span can be listed twice."""
    path = f"/v3/traces/{_escaped(trace_id)}/spans?limit={PAGE_SIZE}"

    async def get_page(token: str) -> Page:
        paged = f"{path}&page_token={_escaped(token)}" if token else path
        return await client.request(paged, lambda answer: _page(answer, "span_id"))

    return [row async for page in _pages(get_page, "span_id") for row in page.rows]


async def get_span(client: Client, trace_id: str, listed: Json) -> bytes:
    """The line of the dump for one span of `list_spans`."""
    listed = listed | {"trace_id": trace_id}
    path = f"/v3/traces/{_escaped(trace_id)}/spans/{_escaped(listed['span_id'])}"
    try:
        return await client.request(path, lambda answer: _span_line(answer, listed))
    except RequestFailed as error:
        if error.status == 404 and listed.get("has_detail") is False:
            return json.dumps(listed).encode() + b"\n"
        raise


def _only_listed(listed: Json, summary: Json) -> Json:
    if (summary.get("span_id") or listed["span_id"]) != listed["span_id"]:
        raise BadAnswer("the answer is about another span")
    return {
        name: value for name, value in listed.items() if value and not summary.get(name) and name not in _ONLY_IN_LISTS
    }


def _span_line(body: bytes, listed: Json) -> bytes:
    """The answer as it came, on one line. If its summary lacks something that the list had, that is filled in."""
    try:
        if not _only_listed(listed, _decode_detail(body).span.summary):
            return body.strip().replace(b"\n", b" ") + b"\n"  # JSON has a line feed only between values.
    except ValueError, RecursionError:
        pass  # The more lenient reader below decides.
    answer = _object(body)
    span = answer.get("span")
    if not (span and isinstance(span, dict) and isinstance(summary := span.get("summary") or {}, dict)):
        raise BadAnswer("the answer holds no span")
    span["summary"] = summary | _only_listed(listed, summary)
    return json.dumps(answer).encode() + b"\n"
