"""Invented conversations come back whole from traces with random faults."""

import json
import random

import pytest

from benchmarks.messy_sweep import TRAINED, verdict
from tests import messy
from tests.cases.checking import all_lines, chat_rows, differences


@pytest.mark.parametrize("batch", range(6))
def test_the_conversation_comes_back(batch):
    for seed in range(50 * batch, 50 * batch + 50):
        records, expected = messy.trace(seed)
        assert differences(chat_rows(records), expected) == [], f"seed {seed}: {expected['why']}"


@pytest.mark.parametrize(
    "seed",
    [
        11172,
        11619,
        12801,
        13712,
        21219,
        21604,
        33133,
        43580,
        43986,
        77000,
        81745,
        1452,
        500003075,
        500039480,
        90417023774,
        90417028800,
        920134269,
        640081685,
        640123373,
    ],
)
def test_rare_combinations(seed):
    records, expected = messy.trace(seed)
    assert differences(chat_rows(records), expected) == [], expected["why"]


@pytest.mark.parametrize("seed", [4377, 11691, 15451, 17482, 22162, 1011485, 2067471])
def test_tangled_histories(seed):
    records, expected = messy.trace(seed, tangled=True)
    assert differences(chat_rows(records), expected) == [], expected["why"]


@pytest.mark.parametrize("seed", [530047474, 640147491, 770188533, 800004605, 900009246, 910119080])
def test_a_row_that_is_read_wrongly_is_not_trained_on(seed):
    assert verdict(seed, tangled=False) != TRAINED


@pytest.mark.parametrize("seed", [15668, 2086299, 3018090])
def test_a_tangled_row_that_is_read_wrongly_is_not_trained_on(seed):
    assert verdict(seed, tangled=True) != TRAINED


@pytest.mark.parametrize("fault", messy.FAULTS)
def test_each_fault_alone(fault):
    for seed in range(4):
        records, expected = messy.trace(seed, faults={fault})
        assert differences(chat_rows(records), expected) == [], f"seed {seed}"


def test_no_byte_depends_on_the_order_of_spans_and_the_input_is_left_alone():
    for records, expected in messy.traces(40, seed=1):
        before = json.dumps(records)
        shuffled = random.Random(0).sample(records, len(records))
        assert all_lines(shuffled) == all_lines(records), expected["why"]
        assert json.dumps(records) == before
