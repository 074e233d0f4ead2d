"""HTTP to one Orq host: the key, the request rate, retries and redirects."""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from loguru import logger
from yarl import URL

from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.wording import counted

KEY_VARIABLE = "ORQ_API_KEY"
MAX_ANSWER_BYTES = 128_000_000
_MAX_WAIT_SECONDS = 900
_MAX_RATE_LIMITS = 20
"""How often one request may be answered with 429. These do not use up its retries."""
_MAX_REDIRECTS = 5
_MAX_FAILURES_IN_A_ROW = 20
"""After this many requests have used up their retries, with no success between them, the host is taken to be down."""
_SHORTEST_REAL_KEY = 16


class RequestFailed(RunFailed):
    """One request failed for good. Others may still succeed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class BadAnswer(Exception):
    """A 200 whose body is not what the route returns. The request is tried again."""


class Pace:
    """Spaces requests evenly, and holds all of them back while the server has asked for a pause."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_turn = 0.0
        self._paused_until = 0.0

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def wait_for_turn(self) -> None:
        while True:
            now = time.monotonic()
            if (pause := self._paused_until - now) > _MAX_WAIT_SECONDS:
                raise RunFailed(f"Orq asks for no requests in the next {pause / 60:.0f} minutes; run this again then")
            turn = max(self._next_turn, self._paused_until, now)
            self._next_turn = turn + self._interval
            if turn > now:
                await asyncio.sleep(turn - now)
            if self._paused_until <= turn:  # Otherwise a pause began while this request waited.
                return


class _Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds to wait, from `retry-after-ms`, or from `Retry-After` as seconds or as a date."""
    for name, per_second in (("retry-after-ms", 1000), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second):
                return max(seconds, 0)
    with suppress(KeyError, ValueError):
        now = parsedate_to_datetime(headers["Date"]).timestamp() if "Date" in headers else time.time()
        return max(parsedate_to_datetime(headers["Retry-After"]).timestamp() - now, 0)
    return None


def _backoff(failures: int) -> float:
    return min(2.0 ** (failures - 1), 60) * random.uniform(0.5, 1)


class Client:
    def __init__(
        self, session: aiohttp.ClientSession, host: str, key: str, pace: Pace, *, concurrency: int, retries: int
    ) -> None:
        self._session, self._host, self._key, self._pace, self._retries = session, host, key.encode(), pace, retries
        self._slots = asyncio.Semaphore(concurrency)
        self._failures_in_a_row = 0
        self.requests = 0

    async def request[T](
        self, path: str, parse: Callable[[bytes], T], *, body: Mapping[str, object] | None = None
    ) -> T:
        """GET an escaped path, or POST `body` to it, and return what `parse` makes of the answer.

        Raises:
            RequestFailed: This request cannot be answered.
            UsageError: The key is refused.
            RunFailed: No request can be answered for now.
        """
        url = URL(self._host + path, encoded=True)
        failures = rate_limits = redirects = 0
        while True:
            asked_wait = None
            try:
                answer = await self._send(url, body)
                if answer.status == 200:
                    result = parse(answer.body)
                    self._failures_in_a_row = 0
                    return result
            except (aiohttp.ClientError, TimeoutError, BadAnswer) as error:
                cause = self._describe_error(error)
            else:
                if answer.status in (301, 302, 307, 308) and redirects < _MAX_REDIRECTS:
                    url, redirects = self._redirected(url, answer), redirects + 1
                    continue
                cause, asked_wait = self._describe_answer(answer), retry_after(answer.headers)
                if answer.status == 429:
                    rate_limits += 1
                    self._pause(_backoff(rate_limits) if asked_wait is None else asked_wait)
                    if rate_limits == _MAX_RATE_LIMITS:
                        raise RunFailed(f"Orq's rate limit does not lift ({cause}); try later, with a lower --rate")
                    continue
                if answer.status in (401, 403):
                    raise UsageError(f"{self._host} refused the key in {KEY_VARIABLE} ({cause})")
                if answer.status < 500 and answer.status not in (408, 499):
                    raise RequestFailed(cause, answer.status)
            failures += 1
            if asked_wait is not None:
                self._pause(asked_wait)
            if failures > self._retries:
                raise self._given_up(f"{cause}, after {counted(failures, 'attempt')}")
            if asked_wait is None:
                await asyncio.sleep(_backoff(failures))

    async def _send(self, url: URL, body: Mapping[str, object] | None) -> _Answer:
        async with self._slots:
            await self._pace.wait_for_turn()
            self.requests += 1
            method = "GET" if body is None else "POST"
            async with self._session.request(method, url, json=body, allow_redirects=False) as response:
                chunks, size = [], 0
                while chunk := await response.content.readany():
                    chunks.append(chunk)
                    size += len(chunk)
                    if size > MAX_ANSWER_BYTES:
                        raise RequestFailed(f"the answer is larger than {MAX_ANSWER_BYTES // 10**6} MB")
        data = b"".join(chunks)
        # A trace can hold the key, in a recorded header. A short stand-in for a key could match ordinary text.
        if response.status != 200 or len(self._key) >= _SHORTEST_REAL_KEY:
            data = self._without_key(data)
        return _Answer(response.status, response.headers, data)

    def _pause(self, seconds: float) -> None:
        if seconds >= 10:
            logger.warning("Orq asked for a pause", seconds=round(seconds))
        self._pace.pause(seconds)

    def _redirected(self, url: URL, answer: _Answer) -> URL:
        location = answer.headers.get("Location", "")
        with suppress(ValueError):
            target = url.join(URL(location))
            if (target.scheme, target.host, target.port, target.user) == (url.scheme, url.host, url.port, None):
                return target
        shown = self._excerpt(location.partition("?")[0].encode(errors="replace"))
        raise RequestFailed(f"a redirect to another host ({shown}) was not followed, since the key would go with it")

    def _given_up(self, cause: str) -> RunFailed:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
            return RunFailed(f"{self._host} has stopped answering ({cause})")
        return RequestFailed(cause)

    def _describe_error(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "no answer in time"
        if isinstance(error, BadAnswer | aiohttp.ClientOSError):
            return self._excerpt(str(error).encode(errors="replace"))
        return f"the answer broke off ({type(error).__name__})"  # The text of these errors can quote the answer.

    def _describe_answer(self, answer: _Answer) -> str:
        return f"HTTP {answer.status} {self._excerpt(answer.body)}".rstrip()

    def _excerpt(self, data: bytes) -> str:
        return " ".join(self._without_key(data)[:200].decode(errors="replace").split())

    def _without_key(self, data: bytes) -> bytes:
        return data.replace(self._key, b"[key]")


@asynccontextmanager
async def connect(
    host: str, key: str, pace: Pace, *, concurrency: int, retries: int, timeout: float
) -> AsyncIterator[Client]:
    # aiohttp's own `trust_env` would look the proxy up for each request, and would send what ~/.netrc holds.
    url = URL(host)
    proxy = getproxies().get("https") if url.scheme == "https" and not proxy_bypass(url.host or "") else None
    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {key}", "Accept": "application/json", "User-Agent": "spanloom"},
        connector=aiohttp.TCPConnector(limit=concurrency),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=timeout),
        proxy=proxy,
    ) as session:
        yield Client(session, host, key, pace, concurrency=concurrency, retries=retries)
