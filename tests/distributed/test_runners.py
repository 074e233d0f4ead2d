"""What can be told about Flink, Dataflow and object stores without any of them."""

import json
import logging
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import Distribution, version
from pathlib import Path

import pytest
from apache_beam.runners.portability import portable_runner
from apache_beam.runners.portability.fn_api_runner import fn_runner

import spanloom
from spanloom_beam import Config, run_job
from spanloom_beam.config import load_config
from spanloom_beam.errors import UsageError
from spanloom_beam.monitoring import progress
from spanloom_beam.runners.options import for_workers
from spanloom_beam.runners.remote import cause_of, write_wheel
from tests.job import dumps

ROOT = Path(__file__).parents[2]
CLOUD = ["--project=my-project", "--region=europe-west4", "--temp_location=gs://bucket/temp"]


@pytest.mark.parametrize(
    ("runner", "options", "message"),
    [
        ("direct", ["--s3_endpont_url=http://user:secret@localhost"], "Beam has no option --s3_endpont_url$"),
        ("direct", ["--direct_num_workers=many"], "invalid int value: 'many'"),
        ("direct", ["--runner=FlinkRunner"], "spanloom's own --runner"),
        ("direct", ["--dry_run=true"], "are for --runner dataflow"),
        ("flink", ["--s3_endpont_url=x"], "Beam has no option --s3_endpont_url"),
        ("flink", ["--flink_version=1.2"], "invalid choice: '1.2'"),
        ("flink", ["--flink_job_server_jar=absent.jar"], "there is no file absent.jar"),
        ("flink", ["--job_server_java_launcher=absent-java"], "needs Java"),
        ("flink", ["--streaming"], "a batch job"),
        ("dataflow", [], "needs --project, --region, --temp_location:"),
        ("dataflow", CLOUD[::2], "needs --region:"),
        ("dataflow", [*CLOUD, "--temp_location=temp"], "must be like gs://bucket/folder"),
        ("dataflow", CLOUD, "in.jsonl is a local path"),
        ("dataflow", [*CLOUD, "--dry_run=false"], "in.jsonl is a local path"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_done(tmp_path, runner, options, message):
    dump = dumps.write(tmp_path / "in.jsonl", dumps.traces(1))
    with pytest.raises(UsageError, match=message):
        dumps.convert(dump, tmp_path / "out", runner=runner, beam_options=options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["s3://bucket/in"]}, r"s3:// needs the spanloom\[aws\] extra"),
        ({"out": "gs://bucket/out"}, r"gs:// needs the spanloom\[gcp\] extra"),
        ({"runner": "dataflow", "beam_options": [*CLOUD, "--dry_run=true"]}, r"dataflow needs the spanloom\[gcp\]"),
        ({"inputs": ["s3://logs-*/in"]}, "a bucket must be named in full"),
        ({"inputs": ["hdfs://cluster/in"]}, "only local paths, s3:// and gs://"),
    ],
)
def test_a_store_that_cannot_be_used_is_named(tmp_path, monkeypatch, options, message):
    for module in ("boto3", "google.cloud.storage"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=message):
        run_job(Config(**{"inputs": [str(tmp_path)], "out": str(tmp_path / "out")} | options))


def test_keys_are_kept_out_of_the_options_that_workers_log():
    keys = ["--s3_access_key_id=hidden", "--aws_secret_access_key", "hidden", "--s3_session_token=hidden"]
    logged = str(for_workers([*keys, "--s3_region_name=eu-west-1"]).get_all_options(retain_unknown_options=True))
    assert "eu-west-1" in logged
    assert "hidden" not in logged


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (
            "Pipeline j failed in state FAILED: java.lang.RuntimeException: Error received from SDK harness: Traceback"
            '\n  File "a.py", line 1\nOSError: first\n\nDuring handling, another exception occurred:\n'
            "OSError: s3://b/k: S3 answered SlowDown [while running 'Scan']\n\nCaused by: java.io.IOException: closed",
            "OSError: s3://b/k: S3 answered SlowDown",
        ),
        ("failed\nCaused by: java.net.ConnectException: Connection refused", "ConnectException: Connection refused"),
        ("Pipeline j failed in state FAILED: org.example.TransportException: Lost.", "TransportException: Lost."),
        ("the job ended\nas CANCELLED", "the job ended as CANCELLED"),
    ],
)
def test_the_cause_of_a_remote_failure_is_one_line(report, cause):
    assert cause_of(RuntimeError(report)) == cause


def test_the_wheel_for_workers_holds_the_code_and_its_requirements(tmp_path):
    with zipfile.ZipFile(write_wheel(tmp_path)) as wheel:
        wheel.extractall(tmp_path / "site")
    (packed,) = Distribution.discover(path=[str(tmp_path / "site")])
    assert f"apache-beam=={version('apache-beam')}" in packed.requires
    assert sorted(map(str, packed.files)) == dumps.files_in(tmp_path / "site")
    where = [sys.executable, "-Bc", "import spanloom_beam.convert as module; print(module.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path / "site", text=True).startswith(str(tmp_path))


@pytest.mark.parametrize(
    ("needed", "is_sent"), [("2.2.5", True), ("2.41", True), ("2.42", False), ("2.100", False), ("ABI_GNU2_TLS", False)]
)
def test_compiled_modules_are_sent_only_if_the_images_glibc_can_load_them_all(tmp_path, monkeypatch, needed, is_sent):
    (package := tmp_path / "spanloom").mkdir()
    (package / "jsonio.py").touch()
    (package / "jsonio.so").write_bytes(b"\0libc.so.6\0GLIBC_2.14\0")
    (package / "shared.so").write_bytes(f"\0libc.so.6\0GLIBC_2.14\0GLIBC_{needed}\0".encode())
    monkeypatch.setattr(spanloom, "__path__", [str(package)])
    with zipfile.ZipFile(write_wheel(tmp_path)) as wheel:
        sent = [name.removeprefix("spanloom/") for name in wheel.namelist() if name.startswith("spanloom/")]
    assert sent == (["jsonio.py", "jsonio.so", "shared.so"] if is_sent else ["jsonio.py"])


@pytest.mark.parametrize("is_like_the_submitter", [True, False])
def test_a_worker_runs_the_compiled_modules_only_if_they_are_for_its_kind_of_machine(tmp_path, is_like_the_submitter):
    with zipfile.ZipFile(write_wheel(tmp_path)) as wheel:
        wheel.extractall(site := tmp_path / "site")
    modules = list(site.rglob("*.so"))
    for module in () if is_like_the_submitter else modules:
        module.rename(module.with_name(module.name.replace(".cpython-", ".other-")))
    script = (
        "import sys, spanloom.compiled, spanloom.jsonio\n"
        "print(spanloom.compiled.is_compiled(), spanloom.jsonio.__file__.endswith('.so'))\n"
        "print(len(spanloom.convert_trace(sys.stdin.read()).rows()))"
    )
    spans = json.dumps(dumps.trace("t", turns=1))
    said = subprocess.check_output([sys.executable, "-Bc", script], input=spans, cwd=site, text=True)
    assert said.split() == [str(bool(modules) and is_like_the_submitter)] * 2 + ["1"]


@pytest.mark.parametrize("runner", ["flink", "dataflow"])
def test_the_shipped_configs_load(runner):
    assert load_config(str(ROOT / f"configs/{runner}.toml"), {}).runner == runner


def test_the_image_has_the_projects_beam_and_copies_what_exists():
    dockerfile = (ROOT / "configs/dataflow/Dockerfile").read_text()
    (beam,) = re.findall(r"^FROM apache/beam_python3\.\d+_sdk:(\S+)", dockerfile, re.MULTILINE)
    assert f"apache-beam=={beam}" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    copied = " ".join(re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE)).split()
    assert copied
    assert [path for path in copied if not (ROOT / path).exists()] == []


def test_a_clusters_messages_reach_the_log_and_the_rest_of_beams_do_not(monkeypatch, warnings):
    monkeypatch.setattr(logging.root, "handlers", [progress._RunnerMessages()])
    for module in (portable_runner, fn_runner):
        logging.root.handle(logging.root.makeRecord("root", logging.ERROR, module.__file__, 1, "No slots", (), None))
    assert warnings == ["runner"]
