"""The shuffle interface, with items that are not spans."""

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from spanloom_beam import Config, open_pipeline
from spanloom_beam.shuffle import LocalShuffle, Payload, fetch, shuffle_for, unpack

Row = tuple[str, Payload]
"""A conversation's id and a line."""


def keyed(shuffle, task, count):
    names = [f"c{number}" for number in range(count)]
    lines = shuffle.stash([f"{name} turn {task}".encode() for name in names])
    return list(shuffle.pack((name, (name, line)) for name, line in zip(names, lines, strict=True)))


@pytest.mark.parametrize("is_local", [True, False])
def test_rows_meet_under_their_key(tmp_path, is_local):
    shuffle = shuffle_for(str(tmp_path) if is_local else None)

    def conversations(values):
        lines = {}
        for name, line in unpack(values, Row):
            lines.setdefault(name, []).append(fetch(line).decode())
        return [sorted(each) for each in lines.values()]

    with open_pipeline(Config()) as pipeline:
        elements = pipeline | beam.Create([element for task in range(3) for element in keyed(shuffle, task, 300)])
        found = elements | beam.GroupByKey() | beam.Values() | beam.FlatMap(conversations)
        assert_that(found, equal_to([[f"c{number} turn {task}" for task in range(3)] for number in range(300)]))


def test_what_the_local_runner_holds_does_not_grow_with_a_tasks_keys(tmp_path):
    elements = keyed(LocalShuffle(str(tmp_path)), 0, 20_000)
    assert len(elements) == 128
    assert max(len(value) for _, value in elements) < len(str(tmp_path)) + 40
