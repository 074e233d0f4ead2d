"""A wheel can be built where nothing can be compiled. `.ci/run` builds and tests the compiled one."""

import shutil
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(("compiler", "warning"), [("absent-cc", "no C compiler"), ("false", "compiling failed")])
def test_without_a_working_compiler_the_wheel_is_pure(tmp_path, monkeypatch, capsys, compiler, warning):
    (tmp_path / "converters/spanloom").mkdir(parents=True)
    for name in ("pyproject.toml", "README.md", "converters/build_hook.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    for name in ("__init__.py", "ids.py"):
        (tmp_path / "converters/spanloom" / name).touch()
    monkeypatch.setenv("CC", compiler)
    monkeypatch.delenv("SPANLOOM_PURE", raising=False)
    (path,) = WheelBuilder(str(tmp_path)).build(versions=["standard"])
    assert path.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        assert [name for name in wheel.namelist() if "/ids." in name] == ["spanloom/ids.py"]
    assert warning in "".join(capsys.readouterr())
