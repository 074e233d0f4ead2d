"""A run's output is whole or absent, whatever happens to the run."""

import hashlib
import json
import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from spanloom_beam import Config, Run
from spanloom_beam.errors import UsageError
from tests.job import dumps
from tests.job.dumps import conversations, files_in, listed, said, trace, traces, write


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.jsonl", dumps.jsonl(traces(40)) + b"bad\n")


@pytest.mark.parametrize(("compress", "suffix"), [(None, ".jsonl"), ("gzip", ".jsonl.gz"), ("zstd", ".jsonl.zst")])
def test_the_manifest_describes_each_shard(source, tmp_path, compress, suffix):
    out = tmp_path / "out"
    manifest = dumps.convert(source, out, shard_mb=0.004, compress=compress)
    assert json.loads((out / "manifest.json").read_bytes()) == manifest
    assert files_in(out) == listed(manifest)
    shards = [entry for entry in manifest["files"] if entry["path"].startswith("chat/part-")]
    assert (len(shards) > 2, sum(entry["rows"] for entry in shards), len(dumps.rows(out))) == (True, 40, 40)
    for entry in manifest["files"]:
        data = (out / entry["path"]).read_bytes()
        assert (entry["bytes"], entry["sha256"]) == (len(data), hashlib.sha256(data).hexdigest())
        assert entry["path"].endswith(suffix) and 0 < entry["bytes"] <= 4000


def test_a_finished_run_is_replaced_only_on_request_and_leaves_nothing_stale(source, tmp_path):
    out = tmp_path / "out"
    first = dumps.convert(source, out, to=["chat", "atif"], shard_mb=0.004)
    with pytest.raises(UsageError, match="--overwrite"):
        dumps.convert(source, out)
    assert files_in(out) == listed(first)
    foreign = ["_notes.txt", "chat/part-00000.jsonl", "_spanloom-mine/keep"]
    for name in foreign:
        write(out / name, b"mine")
    second = dumps.convert(write(tmp_path / "next.jsonl", trace("new")), out, overwrite=True, force=True)
    assert files_in(out) == sorted(listed(second) + foreign)
    assert not (out / "rejected").exists()


def test_shards_whose_manifest_was_removed_never_stay_beside_new_ones(source, tmp_path):
    out = tmp_path / "out"
    dumps.convert(source, out, to=["chat", "parquet", "atif-files"], compress="gzip")
    (out / "manifest.json").unlink()
    with pytest.raises(UsageError, match="whose manifest is gone"):
        dumps.convert(source, out)
    assert listed(dumps.convert(source, out, overwrite=True)) == files_in(out)


def test_a_rerun_of_the_same_size_has_the_new_content(tmp_path):
    for trace_id in ("old", "new"):
        dumps.convert(write(tmp_path / "a.jsonl", trace(trace_id)), tmp_path / "out", overwrite=True)
    assert conversations(tmp_path / "out") == {"new": said("new")}


@pytest.mark.parametrize("files", [None, [{"path": "../precious"}], [{"path": "chat/../../precious"}]])
def test_a_manifest_that_is_not_ours_is_left_alone(source, tmp_path, files):
    precious = write(tmp_path / "precious", b"x")
    text = json.dumps({"format_version": 1, "counts": {}, "files": files} if files else {"name": "an app"}).encode()
    write(tmp_path / "out" / "manifest.json", text)
    with pytest.raises(UsageError, match="not the manifest of a spanloom run"):
        dumps.convert(source, tmp_path / "out", overwrite=True)
    assert (precious.exists(), (tmp_path / "out" / "manifest.json").read_bytes()) == (True, text)


def test_two_runs_cannot_share_a_folder_and_scratch_is_private(source, tmp_path):
    with Run(Config(out=str(tmp_path / "out"))) as run:
        assert stat.S_IMODE(os.stat(run.scratch).st_mode) == 0o700
        with pytest.raises(UsageError, match="another run is writing"):
            dumps.convert(source, tmp_path / "out")
        assert os.path.isdir(run.work)
    assert not (tmp_path / "out").exists()


def test_a_full_disk_fails_the_run_and_keeps_the_earlier_one(source, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    out = tmp_path / "out"
    earlier = dumps.convert(write(tmp_path / "old.jsonl", trace("old")), out)
    result = dumps.spanloom("convert", source, "--out", out, "--overwrite", preexec_fn=limit_file_size)
    assert (result.returncode, "File too large" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert (files_in(out), conversations(out)) == (listed(earlier), {"old": said("old")})


@pytest.mark.slow
@pytest.mark.parametrize("earlier", [False, True])
def test_a_run_killed_at_any_moment_is_simply_run_again(source, tmp_path, earlier):
    """The job is killed before each of its file operations in turn, the commit's among them."""
    options = {"to": ["chat", "atif"], "shard_mb": 0.03, "overwrite": earlier}
    dumps.convert(source, tmp_path / "clean", **options)
    if earlier:
        dumps.convert(write(tmp_path / "old.jsonl", trace("old")), tmp_path / "template")
    script = Path(__file__).with_name("killer.py")
    settings = json.dumps({"inputs": [str(source)], "workers": 1, **options})
    subprocess.run([sys.executable, script, tmp_path, settings], check=True, timeout=300)
    killed = sorted(tmp_path.glob("killed-*"))
    assert len(killed) >= 20
    committed = 0
    for out in killed:
        finished = (out / "manifest.json").exists()
        is_new = finished and "old" not in conversations(out)
        committed += is_new
        assert finished or not earlier
        if finished:  # Whichever run the manifest names is whole.
            assert dumps.lines(out) == dumps.lines(tmp_path / ("clean" if is_new else "template"))
        manifest = dumps.convert(source, out, **options | {"overwrite": earlier or is_new})
        assert files_in(out) == listed(manifest)
        for name in ("chat", "atif", "rejected"):
            assert dumps.lines(out, name) == dumps.lines(tmp_path / "clean", name)
    assert 0 < committed < len(killed) - 12
