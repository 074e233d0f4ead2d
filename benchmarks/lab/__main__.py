"""Install current releases of real producers, capture their spans, and score spanloom against the wire."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.lab.catalogue import CACHE, LAB, RECIPES, install
from benchmarks.lab.truth import write_expected
from tests.producers.scoring import faults_of_folder

STEPS = ["install", "capture", "score"]
LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lab", description=__doc__)
    only = "the recipes to run (default: all): %(choices)s"
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES), metavar="RECIPE", help=only)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="steps to take (default: all)")
    parser.add_argument("--out", type=Path, default=CACHE / "captures", help="for the captures (default: %(default)s)")
    options = parser.parse_args()
    recipes, out = [RECIPES[name] for name in options.only], options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    if "install" in options.steps:
        for environment in dict.fromkeys(recipe.environment for recipe in recipes):
            print(f"Installing {environment}", flush=True)
            install(environment)
    if options.steps == ["install"]:
        return 0
    isolated = isolation() if "capture" in options.steps else []
    failed = False
    for recipe in recipes:
        if not recipe.folder.exists():
            parser.error(f"{recipe.name} is not installed: add the step install")
        if "capture" not in options.steps and not (out / f"{recipe.name}.log").exists():
            parser.error(f"{out} has no capture of {recipe.name}: add the step capture")
        print(f"{recipe.name}: {recipe.versions()}", flush=True)
        if "capture" in options.steps:
            command = [sys.executable, "-m", "benchmarks.lab.capture", recipe.name, out]
            subprocess.run(["nice", "-n", "15", *isolated, *command], cwd=LAB.parents[1], check=True)
        for api in recipe.apis:
            folder = out / f"{recipe.name}-{api}"
            faults = [f"{name} was not captured: see {recipe.name}.log" for name in write_expected(recipe, api, folder)]
            if "score" in options.steps:
                faults += faults_of_folder(folder)
            print(f"  {api}: {len(faults)} faults", *(f"    {fault:.240}" for fault in faults), sep="\n", flush=True)
            failed |= bool(faults)
    return int(failed)


def isolation() -> list[str]:
    if subprocess.run(["env", *LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0:
        return LOOPBACK_ONLY
    print("This system gives no network namespace, so only the recipes' settings keep producers on loopback.")
    return []


if __name__ == "__main__":
    sys.exit(main())
