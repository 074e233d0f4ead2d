"""A real collector with the configs that are shipped: what it writes converts to the same rows as what it was sent."""

import json
import shutil
import socket
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from spanloom_beam import run_job
from spanloom_beam.config import load_config
from tests.job import dumps
from tests.services.conftest import KEY, SECRET
from tests.services.servers import download, free_ports, installed, running, wait_for

ROOT = Path(__file__).parents[2]
TOKEN = "dummy-export-token"
ROUTES = {"resourceSpans": "traces", "resourceLogs": "logs"}
FORMATS = ["chat", "responses", "atif"]


def requests_in(capture):
    """The route and body of each OTLP/JSON request in a capture. None at all if the capture is in another form."""
    files = [capture] if capture.is_file() else sorted(capture.glob("*.jsonl"))
    lines = [line for path in files for line in path.read_bytes().splitlines()]
    routes = [ROUTES.get(next(iter(json.loads(line)))) for line in lines]
    return list(zip(routes, lines, strict=True)) if all(routes) else []


CAPTURES = [folder for folder in sorted(ROOT.parent.glob("shared/producers/*/spans")) if requests_in(folder)]
CAPTURES = [folder for folder in CAPTURES if folder.parent.name != "orq-langchain"]  # Its span ids are too long.
CAPTURES.append(ROOT / "examples/spans/warehouse.otlp.jsonl")
each_capture = pytest.mark.parametrize("capture", CAPTURES, ids=lambda folder: folder.parent.name)


@contextmanager
def collector(folder, *configs, **environment):
    """Its value sends one request."""
    binary, (port,) = installed("SPANLOOM_TEST_COLLECTOR"), free_ports(1)
    environment |= {"TZ": "UTC", "LISTEN_ON": f"127.0.0.1:{port}", "EXPORT_TOKEN": TOKEN}
    flags = [f"--config={ROOT / 'configs/collector' / name}" for name in ("receive.yaml", *configs)]

    def send(route, body, token=TOKEN):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        build_opener(ProxyHandler({})).open(Request(f"http://127.0.0.1:{port}/v1/{route}", body, headers)).close()

    with running([binary, *flags], folder / "collector.log", cwd=folder, env=environment) as process:
        wait_for(lambda: process.poll() is not None or socket.create_connection(("127.0.0.1", port)).close() is None)
        assert process.poll() is None, (folder / "collector.log").read_text()
        yield send
        time.sleep(0.3)  # It opens its port a moment before it starts to handle SIGTERM.
        process.terminate()
        assert process.wait(30) == 0


def convert_with(name, **flags):
    """A shipped config's inputs for the day of arrival. The captures are older than that, so there is no window."""
    path, today = str(ROOT / "configs" / name), datetime.now(UTC).date()
    config = load_config(path, flags | {"date": today, "to": FORMATS, "workers": 1})
    run_job(config.model_copy(update={"since": None, "until": None}))


def assert_same_rows(out, capture):
    direct = dumps.convert(capture, out.parent / "direct", to=FORMATS)
    found = json.loads((out / "manifest.json").read_bytes())
    assert direct["counts"]["traces"]
    for name in ("spans_read", "records_rejected", "traces", "traces_converted"):
        assert found["counts"][name] == direct["counts"][name], name
    for name in FORMATS:
        assert dumps.rows(out, name) == dumps.rows(out.parent / "direct", name), name


@each_capture
def test_files(capture, tmp_path, monkeypatch):
    requests = requests_in(capture)
    for half in (requests[::2], requests[1::2]):  # A restart must add to the hour's files.
        with collector(tmp_path, "to-files.yaml") as send:
            for route, body in half:
                send(route, body)
    written = {path.name.split(".")[1] for path in tmp_path.glob("dumps/????-??-??/??.*.jsonl")}
    assert written == {route for route, _ in requests}
    monkeypatch.chdir(tmp_path)
    convert_with("collector-files.toml", out="out")
    assert_same_rows(tmp_path / "out", capture)


@each_capture
def test_s3(capture, s3, tmp_path):
    bucket, _, prefix = s3.url.removeprefix("s3://").partition("/")
    endpoint = s3.options[0].partition("=")[2]
    uploader = {"endpoint": endpoint, "s3_force_path_style": True, "s3_base_prefix": prefix}
    local = dumps.write(tmp_path / "s3.yaml", json.dumps({"exporters": {"awss3": {"s3uploader": uploader}}}).encode())
    aws = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}
    aws |= {"AWS_REGION": "us-east-1", "HOME": str(tmp_path)}
    with collector(tmp_path, "to-s3.yaml", local, DUMP_BUCKET=bucket, **aws) as send:
        for route, body in requests_in(capture):
            send(route, body)
    config = Path(shutil.copy(ROOT / "configs/collector-s3.toml", tmp_path))
    config.write_text(config.read_text().replace("s3://my-bucket", s3.url))
    convert_with(config, out=f"{s3.url}/out", beam_options=s3.options)
    assert_same_rows(download(s3, f"{s3.url}/out", tmp_path / "out"), capture)


def test_a_sender_without_the_token_is_refused(tmp_path):
    with collector(tmp_path, "to-files.yaml") as send, pytest.raises(HTTPError, match="401"):
        send("traces", b"{}", token="another")


def test_a_span_id_that_otlp_does_not_allow_is_refused(tmp_path):
    """Orq's LangChain callback sends ids of 16 bytes."""
    span = {"traceId": "ab" * 16, "spanId": "cd" * 16}
    with collector(tmp_path, "to-files.yaml") as send, pytest.raises(HTTPError, match="400"):
        send("traces", json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode())


def test_the_day_that_is_still_being_written_is_not_read(tmp_path):
    today = datetime.now(UTC)
    spans = dumps.trace("t", start=today - timedelta(days=2))
    for back, content in ((2, spans[:2]), (1, spans[2:]), (0, b'{"resourceSpans": [')):
        dumps.write(tmp_path / f"dumps/{today.date() - timedelta(days=back)}/23.traces.jsonl", content)
    done = dumps.spanloom("convert", "--config", ROOT / "configs/collector-files.toml", cwd=tmp_path)
    (night,) = (tmp_path / "datasets").iterdir()
    assert f"{night.name}  exit 0" in done.stdout
    assert dumps.conversations(night) == {"t": dumps.said("t")}
