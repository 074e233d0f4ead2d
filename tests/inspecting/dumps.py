"""The example dump's traces by name, and small dumps made on the spot."""

import json
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples" / "spans"
FORMATS = ["chat", "responses", "atif", "otel"]

MIRROR = "93bd04cf0fd630f1f29d0da9953f48f1"
RETRY = "cef8aa38922766581e27a1c08a6a63ec"
GUARDRAIL = "93f448b3a5aa3c814f426dcbb394fb36"
SUBAGENT = "d4c28c2e7c26847f0316909e3bbbe9ea"
WINDOW = "b53c631cdfd43f371200339d068739fa"
CUT = "dbd86d40fc891b4a6a50df4db4d66a3a"
NO_CONTENT = "85e999f3842e7fc229540a6eb12aa1f6"
TOOL_LOOP = "a49636a2fa7f0eab4c4f9b0687322e25"
FAILED = "e8e727891eb20109a91c2439d5ab8b4d"


def call(trace_id, question="Hello?", answer="Hello.", *, span_id="c1", second=0, attributes=(), **members):
    return {
        "trace_id": trace_id,
        "span_id": span_id,
        "name": "chat",
        "started_at": f"2026-03-12T10:00:{second:02}Z",
        "ended_at": f"2026-03-12T10:00:{second:02}.5Z",
        "attributes": {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": [{"role": "user", "content": question}],
            "gen_ai.output.messages": [{"role": "assistant", "content": answer}],
            **dict(attributes),
        },
    } | members


def write(path, spans):
    path.write_text("".join(json.dumps(span) + "\n" for span in spans))
    return path


def amended(run, folder, *, options=(), **members):
    """A copy of a run, with changes to its manifest."""
    shutil.copytree(run, folder)
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["options"] |= dict(options)
    (folder / "manifest.json").write_text(json.dumps(manifest | members))
    return folder


MARKUP = "\"'></title><script>alert(1)</script>{{7*7}}"
ESCAPES = "\x1b[31m\x1b]0;title\x07\x9b2J\r\u202e"
SHOWN = MARKUP + r"\x1b[31m\x1b]0;title\x07\x9b2J\r\u202e"
HOSTILE = MARKUP + ESCAPES
HOSTILE_SPANS = [
    call(
        f"id{HOSTILE}",
        f"question{HOSTILE}\nLosses\n  None.",
        span_id=f"span{HOSTILE}",
        name=f"name{HOSTILE}",
        attributes={
            "gen_ai.agent.name": f"agent{HOSTILE}",
            "gen_ai.request.model": f"model{HOSTILE}",
            "gen_ai.conversation.id": f"session{HOSTILE}",
            "gen_ai.response.finish_reasons": ["length"],
            "gen_ai.output.messages": [
                {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": f"tool{HOSTILE}"}]}
            ],
        },
    ),
    {"trace_id": f"rejected{HOSTILE}", "span_id": "s", "attributes": {"gen_ai.operation.name": "chat"}},
    {"not": "a span"},
]
