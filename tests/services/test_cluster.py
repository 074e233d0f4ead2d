"""A standalone Flink cluster that loses a task manager. Run it with `.ci/services cluster`.

The Python workers run from the built wheel in an environment of their own, and share only the object store with the
command. They are given no pipeline options, so the store's endpoint has to reach them inside the job.
"""

import json
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import pytest

from tests.job import dumps
from tests.services.conftest import FORMATS, KEY, SECRET
from tests.services.servers import assert_same_run, download, free_ports, installed, running, upload, wait_for

CONFIG = Path(__file__).parents[2] / "configs/flink.toml"
POOL = """
import sys
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool
Pool.start(use_process=True, port=int(sys.argv[1]), host="127.0.0.1")[1].wait_for_termination()
"""
SETTINGS = {
    **dict.fromkeys(("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address"), "127.0.0.1"),
    **dict.fromkeys(("rest.bind-address", "taskmanager.host", "taskmanager.bind-host"), "127.0.0.1"),
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 5,
    "restart-strategy.fixed-delay.delay": "10s",
    "heartbeat.interval": "2s",
    "heartbeat.timeout": "20s",
    "taskmanager.numberOfTaskSlots": 1,
    # Flink's start scripts would work these out, but its Python package does not have them.
    "taskmanager.cpu.cores": 1,
    **dict.fromkeys(("taskmanager.memory.task.heap.size", "taskmanager.memory.managed.size"), "512m"),
    **{
        f"taskmanager.memory.{name}": "128m"
        for name in (
            *("framework.heap.size", "framework.off-heap.size", "task.off-heap.size", "network.min", "network.max"),
            *("jvm-metaspace.size", "jvm-overhead.min", "jvm-overhead.max"),
        )
    },
}


class Cluster(NamedTuple):
    rest: str
    options: list[str]
    task_managers: dict[str, subprocess.Popen]
    logs: Path

    def ask(self, path):
        with urlopen(f"{self.rest}/{path}", timeout=30) as answer:
            return json.load(answer)

    def job(self, state):
        return next((job["jid"] for job in self.ask("jobs/overview")["jobs"] if job["state"] == state), None)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    flink, python = Path(installed("SPANLOOM_TEST_FLINK")), Path(installed("SPANLOOM_TEST_WORKER_PYTHON"))
    folder = tmp_path_factory.mktemp("cluster")
    rest, rpc, pool = free_ports(3)
    settings = SETTINGS | {"rest.port": rest, "jobmanager.rpc.port": rpc, "io.tmp.dirs": folder, "web.tmpdir": folder}
    (folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
    opened = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util", "nio", "net", "io")]
    java = ["java", "-Xmx1g", "-Dorg.apache.logging.log4j.level=INFO", *opened, "-cp", f"{flink}/lib/*"]
    with ExitStack() as held:

        def start(name, main, *options):
            command = [*java, f"org.apache.flink.runtime.{main}", "--configDir", folder, *options]
            return held.enter_context(running(command, folder / f"{name}.log"))

        start("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        managers = {
            name: start(name, "taskexecutor.TaskManagerRunner", f"-Dtaskmanager.resource-id={name}")
            for name in ("first", "second", "spare")
        }
        environment = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
        held.enter_context(running([python, "-c", POOL, pool], folder / "pool.log", cwd=folder, env=environment))
        options = [f"--flink_master=127.0.0.1:{rest}", f"--environment_config=127.0.0.1:{pool}"]
        options += [f"--flink_job_server_jar={installed('SPANLOOM_TEST_FLINK_JAR')}"]
        started = Cluster(f"http://127.0.0.1:{rest}", options, managers, folder)
        wait_for(lambda: started.ask("overview")["slots-total"] == 3)
        wait_for(lambda: socket.create_connection(("127.0.0.1", pool))).close()
        yield started


def convert(cluster, s3, folder, log):
    source = upload(s3, folder, f"{s3.url}/in")
    options = ["--config", CONFIG, "--out", f"{s3.url}/out", "--to", ",".join(FORMATS), "--shard-mb=1"]
    return running(dumps.command("convert", source, *options, "--", *cluster.options, *s3.options), log)


def has_shards(s3):
    return any("/chat/" in file.path for file in s3.store.walk(f"{s3.url}/out"))


def test_stopping_the_command_cancels_the_job(cluster, s3, tmp_path):
    dump = dumps.write(tmp_path / "in/a.jsonl", dumps.traces(100))
    with convert(cluster, s3, dump.parent, tmp_path / "log") as command:
        job = wait_for(lambda: cluster.job("RUNNING"), seconds=300)
        command.terminate()
        assert command.wait(60) == 1, (tmp_path / "log").read_text()
        with pytest.raises(ProcessLookupError):  # The job server has gone too.
            os.killpg(command.pid, 0)
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert wait_for(lambda: cluster.job("CANCELED")) == job
    assert list(s3.store.walk(f"{s3.url}/out")) == []


def test_a_lost_task_manager_changes_no_row_and_no_total(cluster, s3, corpus, tmp_path):
    with convert(cluster, s3, corpus.folder, tmp_path / "log") as command:
        job = wait_for(lambda: cluster.job("RUNNING"), seconds=300)
        wait_for(lambda: has_shards(s3), seconds=300)
        (vertex,) = (each for each in cluster.ask(f"jobs/{job}")["vertices"] if "ConvertTraces" in each["name"])
        tasks = cluster.ask(f"jobs/{job}/vertices/{vertex['id']}")["subtasks"]
        assert [task["status"] for task in tasks] == ["RUNNING", "RUNNING"]
        cluster.task_managers[tasks[0]["taskmanager-id"]].kill()
        assert command.wait(900) == 0, (tmp_path / "log").read_text()
    assert all(task["attempt"] for task in cluster.ask(f"jobs/{job}/vertices/{vertex['id']}")["subtasks"])
    assert_same_run(download(s3, f"{s3.url}/out", tmp_path / "out"), corpus.direct, but=["rejected"])
    logs = [path.read_text(errors="replace") for path in (tmp_path / "log", *cluster.logs.glob("*.log"))]
    shown = "".join(logs) + json.dumps(cluster.ask(f"jobs/{job}/config"))
    assert s3.options[0].partition("=")[2] in shown  # Flink shows the options, the endpoint among them.
    assert KEY not in shown
    assert SECRET not in shown
