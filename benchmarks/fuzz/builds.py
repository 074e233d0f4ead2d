"""Fuzz the compiled build against the pure one, with seeded damage to real and messy traces. Exits 1 on a finding.

    uv run --isolated --no-editable --reinstall-package spanloom python -m benchmarks.fuzz.builds FIRST_SEED COUNT

Any Python that has the compiled build will do. The pure build is a copy of that installation's source. Each seed gives
one input, which both builds take through `convert_trace` to every format, and through the public classes.

A finding is a crash, a hang, an `internal_error`, an exception other than `ValueError`, or results that differ. The
first of each kind is printed with its seed. A COUNT of 1 also prints what each build made of that input.
"""

import argparse
import faulthandler
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from loguru import logger

import spanloom
from benchmarks.fuzz.mutations import as_text, as_value, captured_traces, change_value
from spanloom import AtifTrajectory, ChatConversation, Options, OtelTrace, Reason, ResponsesConversation, convert_trace
from spanloom.compiled import is_compiled
from spanloom.errors import Rejected, where_raised
from spanloom.outputs import FORMATS
from tests import messy
from tests.producers import stored

SOURCES = ["spans"] * 7 + ["atif", "chat", "responses"]
EXTRAS = [{}, {}, {"tags": True}, {"redact": True}, {"sessions": "join", "dedup": "exact"}]
READERS = {
    "spans": {
        "from_json": lambda records: OtelTrace.from_json(map(as_text, records)),
        "from_orq": lambda records: OtelTrace.from_orq(as_value(records)),
        "from_otlp": lambda records: OtelTrace.from_otlp({"spans": as_value(records)}),
    },
    "atif": {
        "from_json": lambda records: AtifTrajectory.from_json(as_text(records[0])),
        "parse_atif": lambda records: spanloom.parse_atif(as_text(records[0])).to_trajectory(),
        "upgrade_atif": lambda records: spanloom.upgrade_atif(as_text(records[0])),
    },
    "chat": {"chat": lambda records: ChatConversation(**members(records[0], "messages", "tools"))},
    "responses": {"responses": lambda records: ResponsesConversation(**members(records[0], "items", "responses"))},
}
captures = cache(lambda: list(captured_traces([])))


def members(row: object, *names: str) -> dict:
    return {name: as_value(row.get(name)) for name in names} if type(row) is dict else {}


def damaged(rng: random.Random) -> tuple[str, list]:
    """What `--from` would call the input, and its records."""
    if rng.random() < 0.4:
        records = messy.trace(rng.getrandbits(32))[0]
    else:
        records, form = rng.choice(captures()), rng.choice([None, *stored.FORMS])
        records = [stored.stored(record, form) if form else record for record in records]
    source = rng.choice(SOURCES)
    if source != "spans" and not (converted := convert_trace(records, Options(to=[source]))).rejection:
        records = converted.rows(source)
    else:
        source, records = "spans", json.loads(json.dumps(records))
    for _ in range(rng.choice([1, 2, 4, 8, 16])):
        at = rng.choices(range(len(records)), [len(repr(record)) for record in records])[0]
        records[at] = change_value(records[at], rng)
    return source, records


def rows(records: list, options: Options) -> object:
    result = convert_trace(map(as_text, records), options)
    if result.rejection and result.rejection.reason is Reason.INTERNAL_ERROR:
        raise RuntimeError(result.rejection.detail)
    return result.rejection, result.lines(), result.records.faults


def written(document: object, method: str) -> object:
    made = getattr(document, method)()
    return made if type(made) is dict else (made.model_dump_json(), made.losses.entries())


def routes(seed: int) -> Iterator[tuple[str, Callable[[], object]]]:
    rng = random.Random(seed)
    source, records = damaged(rng)
    copied = ["gen_ai.input"] if source == "spans" else []
    options = Options(to=list(FORMATS), source=source, attributes=copied, **rng.choice(EXTRAS))
    yield f"convert_trace from {source}", partial(rows, records, options)
    name, reader = rng.choice(list(READERS[source].items()))
    read: list[object] = []
    yield name, lambda: read.append(reader(records))
    for document in read:
        methods = [
            each for each in ("to_chat", "to_responses", "to_atif", "to_otel", "to_otlp") if hasattr(document, each)
        ]
        for method in rng.sample(methods, 2):
            yield f"{name}.{method}", partial(written, document, method)


def outcome(run: Callable[[], object], *, in_full: bool) -> str:
    try:
        made = run()
    except ValueError as error:
        return f"refused: {error.reason if isinstance(error, Rejected) else type(error).__name__}"
    except Exception as error:  # noqa: BLE001 - Any other exception is a finding.
        return f"raised: {error if type(error) is RuntimeError else where_raised(error)}"
    with suppress(RecursionError, ValueError):  # Too deep or too long to print.
        return ascii(made) if in_full else sha256(ascii(made).encode()).hexdigest()
    return "unprintable"


def serve(*, in_full: bool) -> None:
    """Answer each seed on standard input with a line of outcomes."""
    assert is_compiled() != bool(os.environ["PYTHONPATH"]), "this is the wrong build"
    logger.disable("spanloom")
    faulthandler.enable()
    for line in sys.stdin:
        faulthandler.dump_traceback_later(120, exit=True)
        print(json.dumps({name: outcome(run, in_full=in_full) for name, run in routes(int(line))}), flush=True)


class Build:
    """A process that runs one build, and is started again if it dies."""

    def __init__(self, folder: str, *, in_full: bool) -> None:
        command = [sys.executable, "-c", f"from {__spec__.name} import serve; serve(in_full={in_full})"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._start = partial(subprocess.Popen, command, env=os.environ | {"PYTHONPATH": folder}, **pipes)
        self.process = self._start()

    def ask(self, seed: int) -> None:
        print(seed, file=self.process.stdin, flush=True)

    def answer(self) -> dict[str, str]:
        if line := self.process.stdout.readline():
            return json.loads(line)
        status, self.process = self.process.wait(), self._start()
        return {"the process": f"raised: exit status {status}"}


def findings(compiled: dict[str, str], pure: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each as its kind, and a description."""
    for route in compiled | pure:
        both = compiled.get(route, "not reached"), pure.get(route, "not reached")
        raised = [each for each in both if each.startswith("raised: ")]
        if not raised and f"refused: {Reason.NESTING_TOO_DEEP}" in both:
            return  # The classes take a caller's values as deep as the stack allows, and compiled code uses less of it.
        if raised or both[0] != both[1]:
            kind = f"{raised[0].split()[1]} at {raised[0].split(' > ')[-1]}" if raised else f"{route} differs"
            yield kind, f"{route}\n  compiled {both[0][-400:]}\n  pure     {both[1][-400:]}"
            return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    if not is_compiled():
        parser.error("this Python has the pure build")
    kinds: dict[str, list[int]] = {}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(spanloom.__path__[0], Path(folder, "spanloom"), ignore=shutil.ignore_patterns("*.so"))
        builds = [Build(path, in_full=arguments.count == 1) for path in ("", folder)]
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
            for build in builds:
                build.ask(seed)
            answers = [build.answer() for build in builds]
            if arguments.count == 1:
                print(*map(json.dumps, answers), sep="\n")
            for kind, description in findings(*answers):
                if kind not in kinds:
                    print(f"FINDING seed {seed}: {description}", flush=True)
                kinds.setdefault(kind, []).append(seed)
        for build in builds:
            build.process.communicate()
    print(f"{arguments.count} inputs, {sum(map(len, kinds.values()))} with a finding")
    for kind, seeds in kinds.items():
        print(f"{len(seeds)} of {kind}: seeds", *seeds[:8])
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
