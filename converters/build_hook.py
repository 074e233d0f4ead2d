"""Compile the library's hot modules with mypyc while a wheel is built.

The wheel holds the Python source too, so where the modules cannot be compiled, the same code simply runs more slowly.
Set `SPANLOOM_PURE=1` to skip compiling. An editable install is never compiled.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SETUP = """
import sys
from mypyc.build import mypycify
from setuptools import setup

modules = mypycify(["--follow-imports=silent", *sys.argv[1:]], opt_level="2", debug_level="0", group_name="spanloom._")
for module in modules:  # mypyc makes warnings errors, and each release of a compiler brings new ones.
    module.extra_compile_args = [flag for flag in module.extra_compile_args if flag != "-Werror"]
setup(name="spanloom", packages=[], ext_modules=modules, script_args=["build_ext", "--inplace"])
"""


class CompileHook(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters differ between releases.
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable" or os.environ.get("SPANLOOM_PURE") == "1":
            return
        compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc").split()[0]
        if not shutil.which(compiler):
            self.app.display_warning("spanloom: there is no C compiler, so the pure Python build is made.")
            return
        folder = Path(self._folder.name)
        shutil.copytree(Path(self.root, "converters/spanloom"), folder / "spanloom")
        chosen, left = (
            {path for pattern in self.config[key] for path in folder.glob(f"spanloom/{pattern}.py")}
            for key in ("modules", "but")
        )
        names = sorted(str(path.relative_to(folder)) for path in chosen - left if path.stem != "__init__")
        done = subprocess.run([sys.executable, "-c", _SETUP, *names], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            output = (done.stdout + done.stderr)[-4000:]
            self.app.display_warning(f"spanloom: compiling failed, so the pure Python build is made.\n{output}")
            return
        built = {str(path): path.relative_to(folder).as_posix() for path in folder.glob("spanloom/**/*.so")}
        build_data.update(infer_tag=True, pure_python=False, force_include=build_data["force_include"] | built)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
