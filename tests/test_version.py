"""`--refresh` compares versions, so a release that writes other rows needs a number of its own."""

import json
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_version_is_the_changelogs_and_not_the_earlier_releases():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == version
    assert json.loads((ROOT / "tests/released/run/manifest.json").read_text())["spanloom_version"] != version
