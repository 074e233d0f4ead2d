import pytest

from spanloom_beam import Config, run_job
from spanloom_beam.cli import main
from tests.inspecting.dumps import EXAMPLES, FORMATS, HOSTILE_SPANS, write


@pytest.fixture
def spanloom(capsys):
    """Run the command: its exit code, and what it printed on either stream."""

    def call(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return call


@pytest.fixture(scope="session")
def example_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("example") / "out"
    run_job(Config(inputs=[str(EXAMPLES)], out=str(out), to=FORMATS))
    return out


@pytest.fixture(scope="session")
def training_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("training") / "out"
    run_job(Config(inputs=[str(EXAMPLES)], out=str(out), to=["openai-sft", "trl", "parquet", "atif-files"], tags=True))
    return out


@pytest.fixture(scope="session")
def hostile_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    dump = write(folder / "<img src=x>\x1b[2J.jsonl", HOSTILE_SPANS)
    run_job(Config(inputs=[str(dump)], out=str(folder / "out"), to=FORMATS, compress="zstd"))
    return folder / "out"
