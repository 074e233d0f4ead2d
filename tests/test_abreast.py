import gc
import json

import pytest

from spanloom import Options, convert_trace
from spanloom.abreast import abreast, alone
from spanloom.convert import convert_in_stages
from tests import messy


def test_each_stage_is_taken_by_all_before_the_next_begins():
    taken = []

    def work(name, stages):
        for stage in range(stages):
            taken.append(f"{name}{stage}")
            yield

    abreast([work("a", 3), work("b", 1), work("c", 3)])
    assert taken == ["a0", "b0", "c0", "a1", "c1", "a2", "c2"]


def test_an_error_in_a_stage_reaches_the_caller():
    def work():
        yield
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        abreast([work()])
    with pytest.raises(OSError, match="full"):
        alone(work())


def records_of(seed):
    return [json.dumps(span).encode() for span in messy.trace(seed)[0]]


def test_traces_get_the_same_rows_abreast_as_alone():
    options, together = Options(to=["chat", "atif"]), {}
    traces = [*map(records_of, range(40)), [b"{"], [b'{"trace_id": "t", "span_id": "s"}']]

    def work(number):
        together[number] = yield from convert_in_stages(traces[number], options, None, (), ())

    abreast(map(work, range(len(traces))))
    for number, records in enumerate(traces):
        own = convert_trace(records, options)
        assert (together[number].lines(), str(together[number].rejection)) == (own.lines(), str(own.rejection))


def test_a_conversion_leaves_nothing_for_the_cycle_collector():
    """Workers collect rarely, and one cycle holds a whole trace. Compiled, each named inner function makes one."""
    traces, options = list(map(records_of, range(150))), Options()
    for _ in range(2):  # The first round fills caches, and imports what is loaded late.
        gc.collect()
        gc.disable()
        try:
            for records in traces:
                convert_trace(records, options)
            unreachable = gc.collect()
        finally:
            gc.enable()
    assert unreachable == 0
