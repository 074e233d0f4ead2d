"""Tests against real servers. `.ci/services` installs them; without it these tests skip."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from spanloom_beam.storage import Storage
from tests.job import dumps
from tests.services.servers import free_ports, installed, running, wait_for

KEY, SECRET = "dummy-key-id", "dummy-secret-key"
FORMATS = ["chat", "responses", "atif", "otel"]


class Bucket(NamedTuple):
    url: str
    """An empty prefix."""
    options: list[str]

    @property
    def store(self):
        return Storage(self.options)


class Corpus(NamedTuple):
    folder: Path
    direct: Path
    """Its run on the direct runner, in every one of `FORMATS`."""


@pytest.fixture(autouse=True, scope="package")
def _no_real_cloud():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        yield


@pytest.fixture(scope="package")
def s3_server(tmp_path_factory):
    """SeaweedFS. Its value is the Beam options that reach it."""
    weed, folder = installed("SPANLOOM_TEST_WEED"), tmp_path_factory.mktemp("weed")
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    actions = ["Admin", "Read", "Write", "List"]
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": actions}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [weed, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=1024", "-volume.max=50", "-volume.minFreeSpace=0", "-master.peers=none"]
    command += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with running([*command, *(f"-{name}={port}" for name, port in ports.items())], folder / "log", cwd=folder):
        client = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id=KEY, aws_secret_access_key=SECRET)
        wait_for(lambda: client.create_bucket(Bucket="traces"), retrying=(BotoCoreError, ClientError))
        yield [f"--s3_endpoint_url={endpoint}", f"--s3_access_key_id={KEY}", f"--s3_secret_access_key={SECRET}"]
    shutil.rmtree(folder)


@pytest.fixture(scope="package")
def gs_server(tmp_path_factory):
    """An emulator of Cloud Storage. Its value is the Beam options that reach it."""
    emulator, folder = installed("SPANLOOM_TEST_GCS"), tmp_path_factory.mktemp("gcs")
    (port,) = free_ports(1)
    command = [emulator, "start", "--host=127.0.0.1", f"--port={port}", "--default-bucket=traces", "--in-memory"]
    with running(command, folder / "log", cwd=folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        wait_for(lambda: socket.create_connection(("127.0.0.1", port))).close()
        yield ["--no_auth"]


def _bucket(request, scheme):
    options = request.getfixturevalue(f"{scheme}_server")
    return Bucket(f"{scheme}://traces/{secrets.token_hex(4)}", options)


@pytest.fixture
def s3(request):
    return _bucket(request, "s3")


@pytest.fixture
def gs(request):
    return _bucket(request, "gs")


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return _bucket(request, request.param)


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    """Generated traces and the production faults from the shared data folder, or without it plain traces."""
    count = int(installed("SPANLOOM_TEST_TRACES"))
    root, shared = tmp_path_factory.mktemp("corpus"), Path(__file__).parents[3] / "shared"
    if shared.is_dir():
        subprocess.run([sys.executable, shared / "tools/make_dump.py", root, f"--traces={count}"], check=True)
        shutil.copytree(shared / "cases/inputs", root / "spans/cases", copy_function=shutil.copyfile)
    else:
        spans = dumps.traces(count, turns=6)
        for part in range(4):
            dumps.write(root / f"spans/{part}.jsonl", spans[part::4])
    orphan = [{"role": "user", "content": "Why?"}, {"role": "tool", "tool_call_id": "gone", "content": "Because."}]
    dumps.write(root / "spans/lossy.jsonl", dumps.jsonl([dumps.call("lossy", 1, orphan, "So.")]) + b"{broken\n")
    done = dumps.spanloom("convert", root / "spans", "--out", root / "direct", "--to", ",".join(FORMATS))
    assert done.returncode == 0, done.stderr
    return Corpus(root / "spans", root / "direct")
