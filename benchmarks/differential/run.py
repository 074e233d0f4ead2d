"""Compare all twelve conversions with evaluatorq's on generated runs, and time them. Exits 1 on any difference."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.differential.generate import make_sources
from benchmarks.differential.views import VIEWS
from benchmarks.peer import add_peer_option, peer_python

ROUNDS = 3
"""The two tools are run in turn this many times, and the median time counts."""


def convert(python: Path | str, module: str, runs: Path) -> dict:
    command = [python, Path(__file__).with_name("convert.py"), module, runs]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def difference(ours: object, theirs: object, path: str = "") -> str | None:
    """Where two views first differ."""
    if ours == theirs:
        return None
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            if found := difference(ours.get(key), theirs.get(key), f"{path}/{key}"):
                return found
    return f"{path}: spanloom {ours!r:.150}, evaluatorq {theirs!r:.150}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_option(parser)
    parser.add_argument("--runs", type=int, default=200, help="how many runs to generate")
    parser.add_argument("--exchanges", type=int, default=2, help="user turns in each run")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first run")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    with TemporaryDirectory() as folder, peer_python(options) as python:
        runs = Path(folder, "runs.json")
        runs.write_text(json.dumps([make_sources(seed, options.exchanges) for seed in seeds]))
        rounds = [
            (convert(sys.executable, "spanloom", runs), convert(python, "evaluatorq.formats", runs))
            for _ in range(ROUNDS)
        ]
    ours, theirs = rounds[0]
    differing = 0
    print(f"{'edge':<20}{'agree':>10}{'spanloom':>14}{'evaluatorq':>14}{'ratio':>8}")
    for edge in ours:
        view = VIEWS[edge.split()[-1]]
        triples = zip(seeds, ours[edge]["documents"], theirs[edge]["documents"], strict=True)
        found = [
            f"seed {seed} {where}" for seed, one, other in triples if (where := difference(view(one), view(other)))
        ]
        own, peer = (1000 * median(each[side][edge]["seconds"] for each in rounds) / len(seeds) for side in (0, 1))
        agree = f"{len(seeds) - len(found)}/{len(seeds)}"
        print(f"{edge:<20}{agree:>10}{own:>11.3f} ms{peer:>11.3f} ms{peer / own:>7.1f}x")
        for line in found[:3]:
            print(f"    {line}")
        differing += len(found)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
