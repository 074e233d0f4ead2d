import os
import time
from contextlib import closing

import apache_beam as beam
import pytest
from apache_beam.runners.worker import statesampler
from apache_beam.testing.util import assert_that, equal_to

from spanloom_beam import Config, open_pipeline
from spanloom_beam.batches import Batch
from spanloom_beam.errors import RunFailed
from spanloom_beam.runners.pool import TaskQueue, WorkerPool
from spanloom_beam.shuffle import ScratchRef
from tests.job import dumps
from tests.job.dumps import traces, write


@pytest.fixture
def pool():
    with closing(WorkerPool(2)) as pool:
        yield pool


def test_large_tasks_and_results_come_back_in_order(pool):
    tasks, sent = TaskQueue(pool, list), [bytes([number]) * (1 << 20) for number in range(20)]
    assert [*(result for data in sent for result in tasks.submit([data])), *tasks.drain()] == sent


def test_an_error_keeps_its_type_and_the_worker_goes_on(pool):
    for _ in range(3):
        with pytest.raises(FileNotFoundError):
            pool.submit(os.listdir, ("",)).result(30)
    assert pool.submit(range, (2,)).result(30) == [0, 1]


@pytest.mark.parametrize("victim", [0, 1])
def test_a_death_ends_the_wait_for_any_worker(pool, victim):
    waiting = pool.submit(time.sleep, (600,))
    pool._processes[victim].kill()
    pool._processes[victim].join()
    for future in (waiting, pool.submit(list, ([bytes(1 << 22)],))):
        with pytest.raises(RunFailed, match="a worker process died"):
            future.result(30)


def test_a_large_batch_waits_on_disk_and_gives_the_same_rows(tmp_path, monkeypatch):
    source, stashed, stash = write(tmp_path / "in.jsonl", traces(5)), [], Batch.stashed
    dumps.convert(source, tmp_path / "direct", workers=1)
    monkeypatch.setattr("spanloom_beam.convert._LARGE_BYTES", 0)
    monkeypatch.setattr(Batch, "stashed", lambda *given: stashed.append(stash(*given)) or stashed[-1])
    dumps.convert(source, tmp_path / "aside", workers=1)
    assert {type(chunk.data) for batch in stashed for chunk in batch.chunks} == {ScratchRef}
    assert dumps.lines(tmp_path / "aside") == dumps.lines(tmp_path / "direct")


def test_beams_timing_thread_wakes_often_only_while_the_job_runs():
    with open_pipeline(Config()) as pipeline:
        period = pipeline | beam.Impulse() | beam.Map(lambda _: statesampler.get_current_tracker().sampling_period_ms)
        assert_that(period, equal_to([10]))
    assert statesampler.StateSampler("", None).sampling_period_ms == statesampler.DEFAULT_SAMPLING_PERIOD_MS
