"""The recipes in recipes.toml, and the installing of their packages."""

import json
import os
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

LAB = Path(__file__).resolve().parent
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("SPANLOOM_CACHE") or USER_CACHE / "spanloom") / "lab"
TABLES = tomllib.loads((LAB / "recipes.toml").read_text(encoding="utf-8"))
GAPS: dict[str, dict] = tomllib.loads((LAB / "gaps.toml").read_text(encoding="utf-8"))
SETTINGS: dict[str, str] = TABLES["settings"]


@dataclass
class Recipe:
    """A table of recipes.toml, which explains the fields."""

    name: str
    environment: str
    run: str
    packages: list[str]
    apis: list[str]
    team: bool = False
    scenarios: list[str] = field(default_factory=lambda: ["tools", "stream", "cutoff", "thinking", "cached"])
    settings: dict[str, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return CACHE / self.environment

    @property
    def runs(self) -> list[dict]:
        scenarios = self.scenarios + ["team"] * self.team
        runs = [{"api": api, "scenario": scenario} for api in self.apis for scenario in scenarios]
        return [run for run in runs if not any(gap.get("skip") for gap in self.gaps_in(**run))]

    def gaps_in(self, api: str, scenario: str) -> list[dict]:
        gaps = (GAPS[name] for name in self.gaps)
        return [gap for gap in gaps if api in gap.get("apis", [api]) and scenario in gap.get("scenarios", [scenario])]

    def versions(self) -> str:
        return ", ".join(f"{package} {self._version(package)}" for package in self.packages)

    def _version(self, package: str) -> str:
        if self.environment in TABLES["npm"]:
            return json.loads((self.folder / "node_modules" / package / "package.json").read_bytes())["version"]
        (found,) = self.folder.glob(f"lib/*/site-packages/{package.replace('-', '_')}-*.dist-info")
        return found.stem.partition("-")[2]


RECIPES = {name: Recipe(name, **table) for name, table in TABLES["recipes"].items()}


def install(environment: str) -> None:
    """Bring an environment up to the newest releases that its requirements allow."""
    folder = CACHE / environment
    folder.mkdir(parents=True, exist_ok=True)
    if environment in TABLES["npm"]:
        (folder / "package-lock.json").unlink(missing_ok=True)
        npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", folder]
        commands = [[*npm, *TABLES["npm"]["all"], *TABLES["npm"][environment]]]
    else:
        pip = ["uv", "pip", "install", "-q", "--upgrade", "--no-compile-bytecode", "-p", folder]
        commands = [
            ["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, folder],
            [*pip, *TABLES["pypi"]["all"], *TABLES["pypi"][environment]],
        ]
    for command in commands:
        subprocess.run(["nice", "-n", "15", *command], cwd=folder, check=True)
