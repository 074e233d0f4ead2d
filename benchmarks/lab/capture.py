"""Run one installed recipe against the server, and keep what it exported and what crossed the wire.

    python -m benchmarks.lab.capture RECIPE OUT

It is a process of its own so that the server and the recipe can share a network namespace.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from benchmarks.lab.catalogue import CACHE, LAB, RECIPES, SETTINGS, Recipe
from benchmarks.lab.server import SIGNALS, Run, Server

# Attributes that describe the machine, and nothing of the conversation.
MACHINE_KEYS = ("host.", "os.", "process.", "vcs.", "mlflow.user", "mlflow.source.git", "user.")


def capture(recipe: Recipe, out: Path) -> None:
    with Server() as server, TemporaryDirectory() as home:
        Thread(target=server.serve_forever, daemon=True).start()
        # The recipe inherits nothing else, so it sees no real key, proxy or settings file.
        environment = {name: value.format(url=server.url) for name, value in (SETTINGS | recipe.settings).items()}
        environment |= {"PATH": os.environ["PATH"], "HOME": home, "LAB_RUNS": json.dumps(recipe.runs)}
        environment["LAB_CONVERSATION"] = str(LAB / "conversation.json")
        with (out / f"{recipe.name}.log").open("w") as log:
            subprocess.run(command(recipe), env=environment, cwd=home, stdout=log, stderr=log)
        server.shutdown()
    paths = {CACHE: "/opt/lab", LAB: "/app", home: "/home/app", sys.base_prefix + "/lib": "/usr/lib"}
    paths[platform.release()] = "6.1.0"  # Some agents tell the model which system they run on.
    for api in recipe.apis:
        write(out / f"{recipe.name}-{api}", [run for run in server.runs if run.api == api], paths)


def command(recipe: Recipe) -> list:
    script, *arguments = recipe.run.split()
    if script.endswith(".py"):
        return [recipe.folder / "bin" / "python", LAB / "recipes" / script, *arguments]
    # Node looks for packages beside the script.
    shutil.copy(LAB / "recipes" / "kit.mjs", recipe.folder)
    return ["node", shutil.copy(LAB / "recipes" / script, recipe.folder), *arguments]


def write(folder: Path, runs: list[Run], paths: dict) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "spans").mkdir(parents=True)
    for signal in SIGNALS:
        if lines := [without_machine(export, paths) for run in runs for export in run.exports[signal]]:
            (folder / "spans" / f"{signal}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    wire = [{"scenario": run.scenario, "traces": trace_ids(run), "exchanges": run.exchanges} for run in runs]
    (folder / "wire.json").write_text(without_machine(wire, paths), encoding="utf-8")


def without_machine(export: dict | list, paths: dict) -> str:
    def kept(value: dict) -> dict:
        if "attributes" in value:
            value["attributes"] = [each for each in value["attributes"] if not each["key"].startswith(MACHINE_KEYS)]
        return value

    text = json.dumps(json.loads(json.dumps(export), object_hook=kept), ensure_ascii=False, separators=(",", ":"))
    for path, neutral in paths.items():
        text = text.replace(str(path), neutral)
    return text


def trace_ids(run: Run) -> list[str]:
    """The run's traces, in the order in which they began."""
    resources = [resource for export in run.exports["traces"] for resource in export.get("resourceSpans", ())]
    spans = [span for resource in resources for scope in resource["scopeSpans"] for span in scope["spans"]]
    spans.sort(key=lambda span: int(span["startTimeUnixNano"]))
    return list(dict.fromkeys(span["traceId"] for span in spans))


if __name__ == "__main__":
    capture(RECIPES[sys.argv[1]], Path(sys.argv[2]))
