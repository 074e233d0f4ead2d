"""What the Python recipes share: the tools, an exporter, and the loop over the runs that the lab asks for."""

import faulthandler
import json
import os
import traceback
from pathlib import Path
from urllib.request import urlopen

from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

URL = os.environ["LAB_URL"]
SCRIPT = json.loads(Path(os.environ["LAB_CONVERSATION"]).read_bytes())
SYSTEM, EARLIER, QUESTION = SCRIPT["system"], SCRIPT["earlier"], SCRIPT["question"]
TEAM, ARCHIVIST = SCRIPT["team"], SCRIPT["archivist"]
TURNS = [*EARLIER, {"role": "user", "content": QUESTION}]
MODELS = {
    "chat": "gpt-4.1-mini",
    "responses": "gpt-5-mini",
    "anthropic": "claude-sonnet-4-5",
    "gemini": "gemini-2.5-flash",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
}


def find_book(title: str) -> dict:
    """Look a title up in the catalogue."""
    return SCRIPT["books"][title]


def reserve(shelf: str, days: int) -> str:
    """Hold a book for some days."""
    raise RuntimeError(SCRIPT["failure"])


def leave_note(note: str) -> str:
    """Leave a note for the front desk."""
    return SCRIPT["noted"]


TOOLS = [find_book, reserve, leave_note]


def export():
    """Send spans and log records to the lab, as an application that sets OpenTelemetry up by itself would."""
    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)


def request_span(name):
    return trace.get_tracer("front-desk").start_as_current_span(name)


def run(converse, *, root=request_span, flush=lambda: None):
    """Call `converse(api, scenario)` for each run, under one root span."""
    for each in json.loads(os.environ["LAB_RUNS"]):
        urlopen(f"{URL}/begin", json.dumps(each).encode()).close()
        print(each, flush=True)
        faulthandler.dump_traceback_later(90, exit=True)  # A run that hangs shows where, and ends the recipe.
        try:
            with root("POST /ask"):
                converse(**each)
        except Exception:  # noqa: BLE001 - Some frameworks raise on a cut answer. The wire shows how far a run got.
            traceback.print_exc()
        flush()
        for provider in trace.get_tracer_provider(), _logs.get_logger_provider():
            if hasattr(provider, "force_flush"):
                provider.force_flush()
