"""Stores that refuse, throttle or lack a feature, played by a proxy in front of the real servers. And the lock."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from spanloom_beam import Run, run_job
from spanloom_beam.errors import UsageError
from spanloom_beam.storage import Storage, lock
from tests.job import dumps
from tests.services.conftest import KEY, SECRET
from tests.services.test_stores import config_for, published, put


class Proxy(BaseHTTPRequestHandler):
    """Answers with what `server.fault(request)` returns, and passes on the request if that is None."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := self.server.fault(self):
            (status, data), headers = answer, [("Content-Length", len(answer[1]))]
        else:
            connection = HTTPConnection(self.server.upstream)
            connection.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            response = connection.getresponse()
            status, data, headers = response.status, response.read(), response.getheaders()
            connection.close()
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    protocol_version = "HTTP/1.1"
    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def through(monkeypatch):
    """`through(bucket, fault)` is the same bucket, reached by way of a proxy."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"

    def connect(bucket, fault):
        server.fault = fault
        if bucket.url.startswith("s3"):
            server.upstream = bucket.options[0].partition("//")[2]
            return bucket._replace(options=[*bucket.options, f"--s3_endpoint_url={address}"])
        server.upstream = os.environ["STORAGE_EMULATOR_HOST"].partition("//")[2]
        bucket.store.find(f"{bucket.url}/absent")  # Its own client is made while the emulator is still the endpoint.
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", address)
        return bucket._replace(options=[*bucket.options, f"--job_name=port-{server.server_port}"])

    yield connect
    server.shutdown()
    server.server_close()


def refusal(bucket, status, code, text):
    if bucket.url.startswith("s3"):
        return status, f"<Error><Code>{code}</Code><Message>{text}</Message></Error>".encode()
    return status, json.dumps({"error": {"code": status, "message": text}}).encode()


def test_a_403_fails_the_run_unless_other_objects_can_be_read(bucket, through, tmp_path):
    for name in "abc":
        put(bucket, f"{name}.jsonl", dumps.trace(name))
    denied, refused = "abc", refusal(bucket, 403, "AccessDenied", "No grant for kms:Decrypt")

    def fault(request):
        return refused if request.headers["Range"] and any(f"{name}.jsonl" in request.path for name in denied) else None

    config = config_for(through(bucket, fault))
    with pytest.raises(OSError, match=r"No grant for kms:Decrypt.*no other object"):
        run_job(config)
    assert list(bucket.store.walk(f"{bucket.url}/out")) == []
    denied = "ab"
    assert run_job(config)["rejected"] == {"file_unreadable": 2}
    assert published(bucket, tmp_path) == ["c"]


def test_s3_is_asked_again_after_more_than_three_slow_downs(s3, through, monkeypatch):
    put(s3, "a.jsonl", b"{}")
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    answers = [refusal(s3, 503, "SlowDown", "Reduce your request rate")] * 6
    assert through(s3, lambda _: answers and answers.pop()).store.read(f"{s3.url}/in/a.jsonl") == b"{}"


@pytest.mark.parametrize("request_of", [Storage.read, lambda store, url: list(store.walk(url))])
def test_a_stores_own_explanation_is_shown(bucket, through, request_of):
    store = through(bucket, lambda _: refusal(bucket, 400, "BadRequest", "Bucket is a requester pays bucket")).store
    with pytest.raises(OSError, match="BadRequest: Bucket is a requester pays bucket"):
        request_of(store, f"{bucket.url}/in")


def test_an_error_about_credentials_is_not_quoted(s3, through):
    store = through(s3, lambda _: refusal(s3, 400, "AuthorizationHeaderMalformed", f"Bad credential {KEY}")).store
    with pytest.raises(OSError, match=r"S3 answered AuthorizationHeaderMalformed$"):
        store.read(f"{s3.url}/in")


def test_a_directory_bucket_is_asked_only_for_prefixes_that_end_in_a_slash(s3, through, monkeypatch):
    asked = []

    def listing(request):
        asked.extend(parse_qs(urlsplit(request.path).query).get("prefix", []))
        keys = "".join(f"<Contents><Key>out/{name}/a</Key><Size>1</Size><ETag>1</ETag></Contents>" for name in "yx")
        return 200, f"<ListBucketResult>{keys}</ListBucketResult>".encode()

    monkeypatch.setenv("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true")
    url = "s3://traces--use1-az4--x-s3/out"
    assert (through(s3, listing).store.folders_in(url, "x"), asked) == ([f"{url}/x"], ["out/"])


@pytest.fixture
def quick_lock(monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 3)


def test_of_runs_that_start_together_exactly_one_gets_the_folder(s3, quick_lock):
    runs, start = [Run(config_for(s3)) for _ in range(4)], threading.Barrier(4)

    def enter(run):
        start.wait()
        try:
            return run.__enter__()
        except UsageError as error:
            assert "another run is writing" in str(error)

    with ThreadPoolExecutor(4) as threads:
        (winner,) = filter(None, threads.map(enter, runs))
    winner._check_lease()
    winner.__exit__(None, None, None)
    assert list(s3.store.walk(f"{s3.url}/out")) == []


def test_a_killed_run_does_not_keep_the_next_one_out(s3, tmp_path, monkeypatch):
    put(s3, "a.jsonl", dumps.trace("next"))
    script = "import os, sys; from spanloom_beam import Config, Run; "
    script += "run = Run(Config(out=sys.argv[1], beam_options=sys.argv[2:])).__enter__(); os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script, f"{s3.url}/out", *s3.options]).returncode == -signal.SIGKILL
    assert s3.store.find(f"{s3.url}/out/{lock.NAME}")
    monkeypatch.setattr(lock, "time", None)  # On the same machine there is no waiting.
    run_job(config_for(s3))
    assert published(s3, tmp_path) == ["next"]


def test_a_lock_that_another_machine_no_longer_renews_expires(s3, tmp_path, quick_lock):
    put(s3, "a.jsonl", dumps.trace("next"))
    s3.store.write(f"{s3.url}/out/{lock.NAME}", b"elsewhere 1 token 0")
    run_job(config_for(s3))
    assert published(s3, tmp_path) == ["next"]


def test_a_server_without_conditional_writes_still_publishes(s3, through, tmp_path):
    put(s3, "a.jsonl", dumps.trace("plain"))
    refused = refusal(s3, 501, "NotImplemented", "No such header")
    run_job(config_for(through(s3, lambda request: request.headers["If-None-Match"] and refused)))
    assert published(s3, tmp_path) == ["plain"]


def test_cloud_storage_is_sent_the_condition_and_may_refuse_it(gs, through):
    """The emulator ignores conditions, so the proxy applies this one."""
    refused = refusal(gs, 412, "", "Precondition failed")
    store = through(gs, lambda request: "ifGenerationMatch=0" in request.path and refused).store
    assert [store.write_if(f"{gs.url}/lock", b"mine", tag) for tag in (None, "7")] == [False, True]
    assert (store.read_tagged(f"{gs.url}/lock")[0], store.read_tagged(f"{gs.url}/none")) == (b"mine", None)


def test_an_unchanged_night_in_s3_is_checked_without_beam(s3):
    put(s3, "a.jsonl", dumps.trace("once"))
    run_job(config_for(s3))
    script = "import sys; from spanloom_beam.cli import main; print(main(sys.argv[1:]), 'apache_beam' in sys.modules)"
    call = [sys.executable, "-c", script, "convert", f"{s3.url}/in", "--out", f"{s3.url}/out", "--refresh"]
    settings = {"ENDPOINT_URL": s3.options[0].partition("=")[2], "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    environment = os.environ | {f"AWS_{name}": value for name, value in settings.items()}
    assert subprocess.run(call, env=environment, capture_output=True, text=True).stdout.endswith("\n0 False\n")
