"""Invented conversations, recorded as spans under random production faults, with the rows they must give back.

    for spans, expected in traces(1000, seed=1): ...

Standard library only. The same seed gives the same trace. Combinations that the rules leave ambiguous are not made;
docs/reconstruction.md lists them.
"""

import random
from collections.abc import Iterator

from .conversations import Json
from .faults import FAULTS, TANGLES
from .layouts import lay_out
from .recording import Recorder

__all__ = ["FAULTS", "trace", "traces"]


def trace(seed: int, *, faults: set[str] | None = None, tangled: bool = False) -> tuple[list[Json], Json]:
    """One trace's records, shuffled, and what is expected of it.

    A record is a span, or under the fault `otlp` an export request that holds one. Expected are the `trace_id`, the
    faults as `why`, the main row's `messages`, `status`, `prompt_tokens` and `completion_tokens`, the number of
    `other_rows`, and as `others` the same facts for each of those. Where text is lost for good there are no
    `messages`, only the assistant's `replies`. A `tangled` trace is long, and has many of the faults that make one call
    hard to link to another, and few of the rest.
    """
    rng = random.Random(seed)
    if tangled:
        faults = {fault for fault in FAULTS if rng.random() < TANGLES.get(fault, 0.03)}
    elif faults is None:
        share = rng.choice((0.05, 0.15, 0.3, 0.5))
        faults = {fault for fault in FAULTS if rng.random() < share}
    trace_id = f"{rng.getrandbits(128):032x}"
    recorder = Recorder(rng, faults)
    main = recorder.record(rng.randint(5, 10) if tangled else None)
    others = {"other_rows": len(recorder.others), "others": recorder.others}
    expected = {"trace_id": trace_id, "why": " ".join(sorted(recorder.faults))} | main | others
    return lay_out(rng, trace_id, recorder.spans, recorder.faults), expected


def traces(count: int, *, seed: int = 0) -> Iterator[tuple[list[Json], Json]]:
    for n in range(count):
        yield trace(seed * 1_000_000 + n)
