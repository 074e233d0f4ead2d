"""Apache Flink, through Beam's job server, a Java process that lives as long as the job."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.request import Request, urlopen

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import FlinkRunnerOptions, GoogleCloudOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability import flink_runner
from apache_beam.runners.portability.job_server import StopOnExitJobServer
from loguru import logger

from spanloom import jsonio
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.monitoring import metrics
from spanloom_beam.runners.options import for_workers, parse, refuse_unknown
from spanloom_beam.runners.remote import cause_of, new_pipeline, shipping_package

_DEFAULTS = (
    "--flink_version=1.20",
    # When Flink runs a batch job as a stream, it ends a bundle every ten seconds, and each bundle makes its own shards.
    "--max_bundle_time_mills=3600000",
    # In that mode its serializer also needs access to classes that Java 17 closes by default.
    *(f"--job_server_jvm_properties=--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util")),
)


class _Runner(flink_runner.FlinkRunner):
    def __init__(self, held: ExitStack, unknown: list[str]) -> None:
        super().__init__()
        self._held, self._unknown = held, unknown

    def default_job_server(self, options: Any) -> Any:
        """Beam would stop the server only at the interpreter's teardown, and would take over SIGINT."""
        server = super().default_job_server(options)
        if isinstance(server, StopOnExitJobServer):
            server = server._job_server
            self._held.callback(lambda: server._server and server.stop())
        return server

    def create_job_service_handle(self, job_service: Any, options: Any) -> Any:
        if not options.view_as(FlinkRunnerOptions).flink_submit_uber_jar:
            described = job_service.DescribePipelineOptions(beam_job_api_pb2.DescribePipelineOptionsRequest()).options
            refuse_unknown(sorted(set(self._unknown) - {f"--{option.name}" for option in described}))
        return super().create_job_service_handle(job_service, options)


@contextmanager
def open_pipeline(config: Config) -> Iterator[beam.Pipeline]:
    flags = [*_DEFAULTS, *config.beam_options, *([f"--parallelism={config.workers}"] if config.workers else [])]
    known, unknown = parse(flags)
    jar, master = known.flink_job_server_jar, flink_runner.FlinkRunner.add_http_scheme(known.flink_master)
    if jar and not storage.is_url(jar) and not os.path.isfile(jar):
        raise UsageError(f"--flink_job_server_jar: there is no file {jar}")
    if not (known.job_endpoint or known.flink_submit_uber_jar or shutil.which(known.job_server_java_launcher)):
        raise UsageError(f"--runner flink needs Java, and {known.job_server_java_launcher} was not found")
    is_cluster = master not in flink_runner.MAGIC_HOST_NAMES
    options = for_workers(flags)
    with _quiet_disconnects(), ExitStack() as held:
        environment = known.environment_type or ("DOCKER" if is_cluster else "LOOPBACK")
        if environment == "DOCKER" and not (known.environment_config or known.environment_options):
            held.enter_context(shipping_package(options, config))
        pipeline = new_pipeline(_Runner(held, unknown), options)
        name = options.view_as(GoogleCloudOptions).job_name
        yield pipeline
        if is_cluster:
            held.callback(_cancel_if_running, master, name)
        try:
            pipeline.result = pipeline.run()
            logger.info("submitted", job=name)
            pipeline.result.wait_until_finish()
            # The result keeps them, so they can still be read when the job server has gone.
            logger.info("finished", counters=metrics.counters(pipeline.result))
        except (RuntimeError, grpc.RpcError) as error:
            raise RunFailed(f"Flink: {cause_of(error)}") from error


@contextmanager
def _quiet_disconnects() -> Iterator[None]:
    """Each of Beam's threads would print a traceback when the job server is stopped early."""
    report = threading.excepthook
    threading.excepthook = lambda failure: None if isinstance(failure.exc_value, grpc.RpcError) else report(failure)
    try:
        yield
    finally:
        threading.excepthook = report


def _cancel_if_running(master: str, name: str) -> None:
    """Asks Flink itself: Ctrl-C stops the job server too, and a job outlives its server."""
    with suppress(OSError, *jsonio.DECODE_ERRORS):
        with urlopen(f"{master}/jobs/overview", timeout=10) as answer:
            jobs = jsonio.decode(answer.read())["jobs"]
        for job in jobs:
            if job["name"] == name and job["state"] not in ("FINISHED", "FAILED", "CANCELED"):
                urlopen(Request(f"{master}/jobs/{job['jid']}?mode=cancel", method="PATCH"), timeout=10).close()
