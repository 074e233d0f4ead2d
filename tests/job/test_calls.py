"""Calls that an operator may well make: odd orders, names and times, and folders that were used before."""

import os
from datetime import UTC, datetime

import pytest

from spanloom_beam.config import load_config
from spanloom_beam.errors import UsageError
from tests.job import dumps
from tests.job.dumps import conversations, spanloom, trace, write


def test_inputs_stand_on_both_sides_of_a_flag(tmp_path):
    first, second = (write(tmp_path / f"{name}.jsonl", trace(name)) for name in "ab")
    assert spanloom("convert", first, "--out", tmp_path / "out", second).returncode == 0
    assert sorted(conversations(tmp_path / "out")) == ["a", "b"]


def test_an_input_named_in_another_encoding_is_published(tmp_path):
    source = write(tmp_path / os.fsdecode(b"caf\xe9.jsonl"), trace("t"))
    assert dumps.convert(source, tmp_path / "out")["options"]["inputs"] == [f"{tmp_path}/caf\ufffd.jsonl"]


@pytest.mark.parametrize("out", ["a.jsonl", "a.jsonl/out", os.fsdecode(b"caf\xe9")])
def test_an_impossible_output_folder_is_a_wrong_call(tmp_path, out):
    with pytest.raises(UsageError):
        dumps.convert(write(tmp_path / "a.jsonl", trace("t")), tmp_path / out)
    assert os.listdir(tmp_path) == ["a.jsonl"]


@pytest.mark.parametrize("flags", [{"since": "20261201"}, {"since": 20261201}, {"date": "20261201"}])
def test_a_day_without_dashes_is_not_seconds_since_1970(flags):
    assert load_config(None, flags).since == datetime(2026, 12, 1, tzinfo=UTC)


@pytest.mark.parametrize("flags", [{"until": "2026"}, {"date": "9999-12-31"}, {"since": "0001-01-01T00:00+02:00"}])
def test_a_time_that_cannot_be_meant_is_a_wrong_call(flags):
    with pytest.raises(UsageError):
        load_config(None, flags)


def test_a_dump_in_a_folder_named_like_a_format_is_read(tmp_path):
    write(tmp_path / "chat" / "spans.jsonl", trace("a"))
    write(tmp_path / "b.jsonl", trace("b"))
    for _ in range(2):
        manifest = dumps.convert(tmp_path, tmp_path, to=["chat", "atif-files", "parquet"], overwrite=True)
        assert (manifest["counts"]["files_read"], manifest["counts"]["files_skipped"]) == (2, 0)
        assert sorted(conversations(tmp_path)) == ["a", "b"]
