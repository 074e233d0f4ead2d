import gzip
import json
from collections import Counter
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

from spanloom_beam import Config, ReadSpans, Run, open_pipeline, run_job
from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.job import build
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.records import key_records
from spanloom_beam.shuffle import ClusterShuffle
from spanloom_beam.storage import Storage, cloud, lock
from tests.job import dumps
from tests.scores.test_files import SCORED, scored_night, scores_in
from tests.services.conftest import FORMATS, KEY, SECRET
from tests.services.servers import assert_same_run, download, upload


def config_for(bucket, **options):
    places = {"inputs": [f"{bucket.url}/in"], "out": f"{bucket.url}/out"}
    return Config(**places | {"workers": 1, "beam_options": bucket.options} | options)


def put(bucket, name, spans):
    bucket.store.write(f"{bucket.url}/in/{name}", spans if isinstance(spans, bytes) else dumps.jsonl(spans))


def published(bucket, folder):
    """The run's conversations, after checking that the store holds its files and no others."""
    out = download(bucket, f"{bucket.url}/out", folder)
    assert dumps.files_in(out) == dumps.listed(json.loads((out / "manifest.json").read_bytes()))
    return sorted(dumps.conversations(out))


def test_s3_to_s3_gives_the_local_rows_and_shows_no_key(s3, corpus, tmp_path):
    source, out = upload(s3, corpus.folder, f"{s3.url}/in"), f"{s3.url}/out"
    done = dumps.spanloom("convert", source, "--out", out, "--to", ",".join(FORMATS), "--workers=2", "--", *s3.options)
    assert done.returncode == 0, done.stderr
    assert_same_run(download(s3, out, tmp_path), corpus.direct, but=["rejected"])
    moved = [line.replace(source.encode(), bytes(corpus.folder)) for line in dumps.lines(tmp_path, "rejected")]
    assert moved == dumps.lines(corpus.direct, "rejected")
    shown = done.stdout + done.stderr + (tmp_path / "manifest.json").read_text()
    assert KEY not in shown
    assert SECRET not in shown


def test_scores_in_a_store_reach_local_spans(bucket, tmp_path):
    dump, files = scored_night(tmp_path)
    for path in map(Path, files):
        bucket.store.write(f"{bucket.url}/scores/{path.name}", gzip.compress(path.read_bytes()))
    dumps.convert(dump, tmp_path / "out", scores=[f"{bucket.url}/scores"], beam_options=bucket.options)
    assert scores_in(tmp_path / "out") == SCORED


def test_objects_as_they_come(bucket, tmp_path):
    put(bucket, "a [1]+%20.jsonl", dumps.trace("odd name"))
    put(bucket, "deep/er/b.jsonl.gz", gzip.compress(dumps.jsonl(dumps.trace("packed"))))
    put(bucket, "cut.jsonl.gz", gzip.compress(dumps.jsonl(dumps.trace("cut")))[:-4])
    put(bucket, "empty.jsonl", b"")
    bucket.store.write(f"{bucket.url}/input-of-another.jsonl", dumps.jsonl(dumps.trace("other")))
    manifest = run_job(config_for(bucket, to=["chat", "parquet", "atif-files"]))
    assert published(bucket, tmp_path) == ["cut", "odd name", "packed"]
    assert manifest["rejected"] == {"file_cut": 1}


def test_names_globs_and_prefixes(bucket):
    for name in ("a[1].jsonl", "a1.jsonl", "day/b.jsonl", "day/c.txt"):
        put(bucket, name, b"{}")

    def matched(pattern):
        splits, _ = match_inputs(config_for(bucket, inputs=[f"{bucket.url}/in/{pattern}"]))
        return [split.file.path.rpartition("/in/")[2] for split in splits]

    assert matched("a[1].jsonl") == ["a[1].jsonl"]
    assert matched("*.jsonl") == ["a1.jsonl", "a[1].jsonl"]
    assert matched("**/b.*") == ["day/b.jsonl"]
    assert matched("day/") == ["day/b.jsonl", "day/c.txt"]
    with pytest.raises(UsageError, match="no input matches"):
        matched("da")
    with pytest.raises(UsageError, match="no such bucket"):
        match_inputs(config_for(bucket, inputs=[bucket.url.replace("//traces", "//absent")]))


@pytest.mark.parametrize("size", [0, 99, 100, 101, 300])
def test_an_object_reads_like_a_file(bucket, monkeypatch, size):
    monkeypatch.setattr(cloud, "_BYTES_PER_REQUEST", 100)
    data = bytes(number % 251 for number in range(size))
    put(bucket, "object", data)
    assert bucket.store.read(f"{bucket.url}/in/object") == data
    with bucket.store.open_file(f"{bucket.url}/in/object") as stream:
        assert stream.read(size + 1) == data
        stream.seek(size // 3)
        assert b"".join(stream) == data[size // 3 :]


def test_an_object_that_changes_or_goes_after_the_listing_is_rejected(bucket):
    for name in ("changed", "gone"):
        put(bucket, f"{name}.jsonl", dumps.trace("one"))
    config = config_for(bucket)
    splits, _ = match_inputs(config)
    put(bucket, "changed.jsonl", dumps.trace("two"))
    bucket.store.delete([f"{bucket.url}/in/gone.jsonl"])
    *_, notes = key_records(splits, config, ClusterShuffle())
    assert notes.counts.nested()["rejected"] == {"file_changed": 1, "file_unreadable": 1}


def test_requests_grow_with_files_and_not_with_spans(s3):
    counted = Counter()
    events = s3.store._locate(s3.url)[0]._client.meta.events
    events.register("before-call.s3", lambda model, **_: counted.update([model.name]), unique_id="count")

    def requests(name, *, files, traces):
        spans = dumps.traces(traces)
        for part in range(files):
            put(s3, f"{name}/{part}.jsonl", spans[part::files])
        counted.clear()
        run_job(config_for(s3, inputs=[f"{s3.url}/in/{name}"], out=f"{s3.url}/{name}"))
        return counted.total()

    try:
        few = requests("few", files=1, traces=2)
        assert requests("spans", files=1, traces=500) == few < 60
        assert requests("files", files=11, traces=20) == few + 2 * 10
    finally:
        events.unregister("before-call.s3", unique_id="count")


def test_overwriting_leaves_no_stale_shard_and_a_failure_leaves_the_earlier_run(bucket, tmp_path, monkeypatch):
    put(bucket, "a.jsonl", dumps.trace("first"))
    run_job(config_for(bucket, to=["chat", "atif"]))
    with pytest.raises(UsageError, match="holds a finished run"):
        run_job(config_for(bucket))
    put(bucket, "a.jsonl", dumps.trace("second"))
    move = Storage.move

    def fail_to_commit(store, sources, targets):
        if targets[0].endswith("manifest.json"):
            raise ConnectionError
        move(store, sources, targets)

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(Storage, "move", fail_to_commit)
        run_job(config_for(bucket, overwrite=True))
    assert published(bucket, tmp_path / "failed") == ["first"]
    run_job(config_for(bucket, overwrite=True))
    assert published(bucket, tmp_path / "replaced") == ["second"]


@pytest.mark.parametrize("moment", ["converting", "copying shards", "committing"])
def test_a_run_that_lost_its_lock_cannot_publish_and_nothing_mixes(bucket, tmp_path, monkeypatch, moment):
    put(bucket, "a.jsonl", dumps.trace("earlier"))
    move = Storage.move

    def later():
        monkeypatch.undo()
        bucket.store.delete([f"{bucket.url}/out/{lock.NAME}"])
        put(bucket, "a.jsonl", dumps.trace("later"))
        run_job(config_for(bucket))

    def overtaken_move(store, sources, targets):
        if targets[0].endswith("manifest.json") == (moment == "committing"):
            later()
        move(store, sources, targets)

    with pytest.raises((RunFailed, FileNotFoundError)), Run(config_for(bucket)) as run:
        with open_pipeline(run.config) as pipeline:
            build(pipeline, run)
        if moment == "converting":
            later()
        monkeypatch.setattr(Storage, "move", overtaken_move)
        run.publish()
    assert published(bucket, tmp_path) == ["later"]


def test_what_a_failed_attempt_or_a_killed_run_wrote_is_not_published(bucket, tmp_path):
    put(bucket, "a.jsonl", dumps.trace("once"))
    bucket.store.write(f"{bucket.url}/out/_spanloom-{'0' * 16}/chat/part-00000-killed.jsonl", b"{}\n")
    with Run(config_for(bucket)) as run:
        for _ in range(2):
            with open_pipeline(run.config) as pipeline:
                build(pipeline, run)
        assert run.publish()["rows"] == {"chat": 1}
    assert published(bucket, tmp_path) == ["once"]


def test_replaying_rejected_traces_uses_the_endpoint(s3, tmp_path):
    put(s3, "a.jsonl", [*dumps.trace("small"), *dumps.trace("large", turns=20)])
    run_job(config_for(s3, limits={"trace_mb": 0.01}))
    replay = ["--rejected-in", f"{s3.url}/out", "--out", tmp_path]
    done = dumps.spanloom("convert", f"{s3.url}/in", *replay, "--", *s3.options)
    assert (done.returncode, list(dumps.conversations(tmp_path))) == (0, ["large"])


def test_a_trajectory_takes_in_the_object_that_it_names(bucket, tmp_path):
    def document(message, **fields):
        steps = [{"step_id": 1, "source": "user", "message": message}]
        agent = {"name": "clerk", "version": "1"}
        return json.dumps({"schema_version": "ATIF-v1.6", "session_id": "s", "agent": agent, "steps": steps} | fields)

    put(bucket, "trajectory.json", document("First.", continued_trajectory_ref="trajectory.cont-1.json").encode())
    put(bucket, "trajectory.cont-1.json", document("Second.").encode())
    run_job(config_for(bucket, source="atif", out=str(tmp_path)))
    assert list(dumps.conversations(tmp_path).values()) == [["First.", "Second."]]


def test_a_wrong_key_fails_the_run_with_its_cause_and_without_the_key(s3, tmp_path):
    wrong = [*s3.options, "--s3_secret_access_key=mistyped-secret"]
    done = dumps.spanloom("convert", f"{s3.url}/in", "--out", tmp_path / "out", "--", *wrong)
    assert done.returncode == 1
    assert "S3 answered SignatureDoesNotMatch" in done.stderr
    assert "mistyped" not in done.stderr


def test_reading_takes_the_endpoint_from_a_users_own_pipeline(s3):
    put(s3, "a.jsonl", dumps.trace("own"))
    with beam.Pipeline("FnApiRunner", PipelineOptions(s3.options)) as pipeline:
        read = pipeline | ReadSpans(Config(inputs=[f"{s3.url}/in"]))
        assert_that(read.parcels | beam.Keys(), equal_to(["own"]))
