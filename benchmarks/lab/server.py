"""The scripted model and the OTLP receiver, on one loopback port."""

import base64
import gzip
import json
import re
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.lab.apis import APIS
from benchmarks.lab.script import reply_to

ROUTES = {
    "chat": r"/chat/completions$",
    "responses": r"/responses$",
    "anthropic": r"/v1/messages$",
    "gemini": r"/models/(?P<model>.+):(generateContent|(?P<stream>streamGenerateContent))$",
    "bedrock": r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$",
}
SIGNALS = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}


@dataclass
class Run:
    """One scenario through one API: what crossed the wire, and what the producer exported meanwhile."""

    api: str
    scenario: str
    exchanges: list[dict] = field(default_factory=list)
    exports: dict[str, list[dict]] = field(default_factory=lambda: {signal: [] for signal in SIGNALS})


class Server(ThreadingHTTPServer):
    """A recipe posts `{api, scenario}` to /begin, holds its conversation, and flushes before it begins the next."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs: list[Run] = []


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        path, data = unquote(urlsplit(self.path).path), self.read_body()
        if path == "/begin":
            self.server.runs.append(Run(**json.loads(data)))
            return self.send(b"{}")
        if (signal := path.rpartition("/v1/")[2]) in (*SIGNALS, "metrics"):
            return self.receive(signal, data)
        for api, route in ROUTES.items():
            if match := re.search(route, path):
                return self.answer(api, json.loads(data) | match.groupdict())
        return self.send_error(404)

    def read_body(self) -> bytes:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                data += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        return gzip.decompress(data) if self.headers.get("Content-Encoding") == "gzip" else data

    def receive(self, signal: str, data: bytes) -> None:
        is_json = "json" in self.headers["Content-Type"]
        if signal in SIGNALS and self.server.runs:
            export = json.loads(data) if is_json else otlp_json(SIGNALS[signal].FromString(data))
            self.server.runs[-1].exports[signal].append(export)
        self.send(b"{}" if is_json else b"", self.headers["Content-Type"])

    def answer(self, api: str, body: dict) -> None:
        run, request = self.server.runs[-1], APIS[api].read(body)
        turn = sum(exchange["agent"] == request.agent for exchange in run.exchanges)
        name = f"Kq{len(self.server.runs):02}x{len(run.exchanges)}Tz8"
        reply = reply_to(request, scenario=run.scenario, turn=turn, name=name)
        run.exchanges.append({"agent": request.agent, "request": asdict(request), "reply": asdict(reply)})
        if body.get("stream"):
            kind = "application/vnd.amazon.eventstream" if api == "bedrock" else "text/event-stream"
            self.send(b"".join(APIS[api].stream(reply, body)), kind)
        else:
            self.send(json.dumps(APIS[api].whole(reply, body)).encode())

    def send(self, data: bytes, kind: str = "application/json") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are kept in the runs, and not printed."""


def otlp_json(message) -> dict:
    """OTLP/JSON is protobuf's JSON, but with numbers for enums and hexadecimal ids."""

    def with_hex_ids(value: dict) -> dict:
        ids = value.keys() & {"traceId", "spanId", "parentSpanId"}
        return value | {key: base64.b64decode(value[key]).hex() for key in ids}

    return json.loads(json.dumps(MessageToDict(message, use_integers_for_enums=True)), object_hook=with_hex_ids)
