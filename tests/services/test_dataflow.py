"""Dataflow's job as it is built. Nothing here reaches the service."""

import base64
import bz2
import json
import runpy
import socket
import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import distributions
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from spanloom_beam import Run, open_pipeline, run_job
from spanloom_beam.config import load_config
from spanloom_beam.errors import UsageError
from spanloom_beam.job import build
from spanloom_beam.runners import remote
from tests.job import dumps
from tests.services.servers import download

pytest.importorskip("google.cloud.dataflow", reason="needs the gcp extra")

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def offline(monkeypatch):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("a dry run must not use the network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert attempts == []


def dry_run(*options, **flags):
    config = load_config(str(CONFIGS / "dataflow.toml"), {"beam_options": ["--dry_run=true", *options], **flags})
    with open_pipeline(config) as pipeline:
        build(pipeline, Run(config))
    return pipeline.result.job


def staged(job):
    (environment,) = job.proto_pipeline.components.environments.values()
    payload = beam_runner_api_pb2.ArtifactStagingToRolePayload
    return [payload.FromString(artifact.role_payload).staged_name for artifact in environment.dependencies]


def test_a_dry_run_reads_and_writes_nothing(offline, tmp_path):
    arguments = ["--config", CONFIGS / "dataflow.toml", "--out", tmp_path / "out", "--", "--dry_run=true"]
    config = load_config(str(arguments[1]), {"out": str(tmp_path / "out"), "beam_options": arguments[-1:]})
    assert run_job(config) is None
    done = dumps.spanloom("convert", *arguments)
    assert (done.returncode, done.stdout) == (0, "The Dataflow job was built, and was not run from here.\n")
    assert not (tmp_path / "out").exists()


def test_a_shuffle_parts_listing_from_reading_and_reading_from_converting(offline):
    steps = dry_run().proto_pipeline.components.transforms.values()
    leaves = [step for step in steps if not step.subtransforms]
    maker = {output: step for step in leaves for output in step.outputs.values()}

    def fused_with(step):
        if step.spec.urn == common_urns.primitives.GROUP_BY_KEY.urn:
            return set()
        return {step.unique_name}.union(*(fused_with(maker[given]) for given in step.inputs.values()))

    def named(name):
        (step,) = (step for step in leaves if step.unique_name.startswith(name))
        return step

    order = ["ReadSpans/List", "ReadSpans/Divide", "ReadSpans/KeyRecords", "ConvertTraces/Convert", "WriteRows/Record"]
    for earlier, later in pairwise(order):
        assert named(earlier).unique_name not in fused_with(named(later))
    assert named("ConvertTraces/Convert").unique_name in fused_with(named("WriteRows/Write0"))


def test_the_job_does_not_grow_with_the_input_files(offline, tmp_path):
    for number in range(500):
        dumps.write(tmp_path / f"all/{number}.jsonl", b"")
    dumps.write(tmp_path / "one/0.jsonl", b"")
    one, many = (dry_run(inputs=[str(tmp_path / name)]).proto_pipeline.ByteSize() for name in ("one", "all"))
    assert many == pytest.approx(one, abs=500)
    assert many < 200_000


def test_workers_get_the_package_unless_their_image_has_it(offline):
    job = dry_run("--s3_secret_access_key=hidden", workers=5)
    assert [name for name in staged(job) if name.startswith("spanloom-") and name.endswith(".whl")]
    options = job.options.get_all_options()
    assert (options["max_num_workers"], options["s3_secret_access_key"]) == (5, None)
    assert not [name for name in staged(dry_run("--sdk_container_image=example.test/spanloom")) if "spanloom" in name]


def test_workers_that_read_s3_install_its_client(offline, monkeypatch):
    requirements = []

    def write_wheel(folder, **options):
        wheel = original(folder, **options)
        (installed,) = distributions(path=[str(wheel)])
        requirements.append("apache-beam[aws]" in installed.requires)
        return wheel

    original = remote.write_wheel
    monkeypatch.setattr(remote, "write_wheel", write_wheel)
    dry_run()
    dry_run(inputs=["s3://traces/dumps"])
    assert requirements == [False, True]


@pytest.mark.parametrize("flags", [["--impersonate_service_account=x"], ["--impersonate_service_account", "x"]])
def test_only_the_submitter_impersonates(offline, flags):
    config = load_config(str(CONFIGS / "dataflow.toml"), {"beam_options": ["--dry_run=true", *flags]})
    run = Run(config)
    run.detached = True
    with open_pipeline(config) as pipeline:
        build(pipeline, run)
    steps = pipeline.result.job.proto_pipeline.components.transforms.values()
    payloads = [
        beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload).do_fn
        for step in steps
        if step.spec.urn == common_urns.primitives.PAR_DO.urn
    ]
    pickles = [each.payload for each in payloads if each.urn == python_urns.PICKLED_DOFN_INFO]
    code = b"".join(bz2.decompress(base64.b64decode(each)) for each in pickles)
    assert (b"--project=my-project" in code, b"impersonate" in code) == (True, False)


@pytest.mark.parametrize("end", ["DONE", "FAILED"])
def test_a_429_on_a_status_poll_does_not_end_the_wait(offline, monkeypatch, end):
    """Beam's own result and polling, on a client that plays the service."""
    from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult
    from google.api_core.exceptions import TooManyRequests
    from google.cloud.dataflow import Job, JobMessage

    from spanloom_beam.runners import dataflow

    states = ["RUNNING", "RUNNING", None, "RUNNING", None, end]

    def get_job(_):
        if (state := states.pop(0) if len(states) > 1 else states[0]) is None:
            raise TooManyRequests("quota")
        return Job(id="job", current_state=f"JOB_STATE_{state}")

    def list_messages(*_, **__):
        fault = JobMessage(message_importance="JOB_MESSAGE_ERROR", message_text="Out of disk", time={"seconds": 1})
        return [fault] * (states == ["FAILED"]), None

    monkeypatch.setattr("time.sleep", lambda _: None)
    runner = SimpleNamespace(dataflow_client=SimpleNamespace(get_job=get_job, list_messages=list_messages))
    result = DataflowPipelineResult(Job(id="job", current_state="JOB_STATE_PENDING"), runner)
    with pytest.raises(RuntimeError, match="Out of disk") if end == "FAILED" else nullcontext():
        dataflow._wait(runner, result)
    assert result.state == end


def test_what_beam_refuses_is_a_usage_error(offline):
    with pytest.raises(UsageError, match="Invalid Project ID"):
        dry_run("--project=Not Valid")


def test_the_flex_templates_job_publishes_without_its_launcher(gs, tmp_path):
    """The launcher writes the job to the store and exits. The graph that it left is then run in this process."""
    gs.store.write(f"{gs.url}/in/a.jsonl", dumps.jsonl(dumps.traces(3)))
    given = {"inputs": f"{gs.url}/in", "out": f"{gs.url}/out", "flags": "--to chat,atif"}
    spec = json.loads((CONFIGS / "dataflow/flex-template.json").read_text())
    assert [parameter["name"] for parameter in spec["metadata"]["parameters"]] == list(given)
    given |= {"runner": "DataflowRunner", "project": "my-project", "region": "europe-west4", "job_name": "night"}
    given |= {"temp_location": f"{gs.url}/temp", "template_location": f"{gs.url}/job.json"}
    command_line = runpy.run_path(str(CONFIGS / "dataflow/launch.py"))["command_line"]
    launch = command_line([*(f"--{name}={value}" for name, value in given.items()), *gs.options])
    # Beam looks for Google's credentials for half a minute, whatever `--no_auth` says.
    script = "from apache_beam.internal.gcp import auth; auth.get_service_credentials = lambda _: None; "
    subprocess.run([sys.executable, "-c", script + "from spanloom_beam.cli import run; run()", *launch], check=True)
    assert json.loads(gs.store.read(f"{gs.url}/job.json"))["name"] == "night"
    assert gs.store.find(f"{gs.url}/out/manifest.json") is None

    (graph,) = (file.path for file in gs.store.walk(f"{gs.url}/temp") if file.path.endswith("pipeline.pb"))
    pipeline = beam_runner_api_pb2.Pipeline.FromString(gs.store.read(graph))
    for environment in pipeline.components.environments.values():
        environment.CopyFrom(beam_runner_api_pb2.Environment(urn=python_urns.EMBEDDED_PYTHON))
    FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([]))
    out = download(gs, f"{gs.url}/out", tmp_path)
    assert dumps.files_in(out) == dumps.listed(json.loads((out / "manifest.json").read_bytes()))
    assert len(dumps.rows(out, "chat")) == len(dumps.rows(out, "atif")) == 3
