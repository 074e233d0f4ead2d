"""`atif-files`: the documents of `atif`, each in a file of its own, for tools that do not read JSONL.

Harbor takes an image or a sound only as a file or as a URL with `://`, so inline ones become files too.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from hashlib import sha256

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.outputs import MEDIA, atif
from spanloom.outputs.base import Output, Trace, Written, file_stem

_INLINE = re.compile(r"data:[^,]*;base64,")


def _write(trace: Trace) -> Written:
    written = atif.OUTPUT.write(trace)
    if b'"path":"data:' not in written.lines[0]:
        return written
    document, trace_id = jsonio.decode(written.lines[0]), trace.conversations[0].row.trace_id
    files: dict[str, str] = {}
    for source in _media_sources(document):
        if data := _base64_in(source["path"]):
            digest = sha256(jsonio.dumps([trace_id, data])).hexdigest()[:16]  # So that no two traces share a file.
            name = f"{file_stem(trace_id)}-{digest}.{source['media_type'].partition('/')[2]}"
            files[name], source["path"] = data, f"../{MEDIA}/{name}"
    if files:
        written.lines = [jsonio.dumps(document)]
        written.other_lines[MEDIA] = [f"{name} {data}".encode() for name, data in files.items()]
    return written


def _media_sources(document: Json) -> Iterator[Json]:
    for step in document["steps"]:
        results = (step.get("observation") or {}).get("results", ())
        for content in (step.get("message"), *(result.get("content") for result in results)):
            if isinstance(content, list):
                yield from (part["source"] for part in content if part.get("source"))
    for child in document.get("subagent_trajectories") or ():
        yield from _media_sources(child)


def _base64_in(path: str) -> str | None:
    """None for any other path, and for data that was cut or masked. Those stay as they were recorded."""
    if not (start := _INLINE.match(path)):
        return None
    data = "".join(path[start.end() :].split())
    try:
        b64decode(data, validate=True)
    except ValueError:
        return None
    return data


OUTPUT = Output(_write, reader=atif.OUTPUT.reader)
