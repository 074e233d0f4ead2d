"""Make the inputs, install evaluatorq apart, run both sides in turn, and print ratios and peak memory."""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peer import add_peer_option, peer_python
from benchmarks.speed.suites import SCRIPTS, SUITES, TRACES, Bench


def main() -> None:
    names = [*SUITES, *SCRIPTS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the suites to run (default: all)")
    parser.add_argument("--share", type=float, default=1, help="scale every input; 0.05 gives a quick look")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep the generated inputs here, for the next run")
    for mix in TRACES:
        parser.add_argument(f"--{mix}", type=Path, metavar="DIR", help=f"span JSONL to use as the {mix} input")
    add_peer_option(parser)
    options = parser.parse_args()
    given = {mix: path.resolve() for mix in TRACES if (path := getattr(options, mix))}
    with TemporaryDirectory() as scratch, peer_python(options) as peer:
        (inputs := options.inputs or Path(scratch)).mkdir(parents=True, exist_ok=True)
        bench = Bench(Path(scratch), inputs, peer, share=options.share, seed=options.seed, given=given)
        for name in options.only:
            print(f"\n## {name}\n", flush=True)
            for script, *flags in SCRIPTS.get(name, ()):
                flags += ["--peer-python", peer] if name in ("edges", "tags") else []
                subprocess.run([sys.executable, "-m", f"benchmarks.{script}", *flags], check=True)
            if suite := SUITES.get(name):
                print(f"{suite.__doc__}\n\n| What | spanloom | Compared with | Ratio |\n|---|---|---|---|")
                for what, ours, other, ratio in suite(bench):
                    print(f"| {what} | {ours} | {other} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
