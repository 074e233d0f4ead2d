"""Convert many generated messy traces, and count those that come out wrong.

    python -m benchmarks.messy_sweep FIRST_SEED COUNT [--tangled]

Prints each wrong trace's seed and verdict, then the totals. Exits 1 if a wrong row would be trained on.
"""

import argparse
import sys
from collections import Counter

from tests import messy
from tests.cases.checking import compared, converted, differences

RIGHT, KEPT_OUT, TRAINED = "right", "wrong, and kept out of the training set", "wrong in the training set"


def verdict(seed: int, *, tangled: bool) -> str:
    records, expected = messy.trace(seed, tangled=tangled)
    rows = converted(records, "chat").rows()
    if not differences(rows, expected):
        return RIGHT
    fit = {row["id"] for row in converted(records, "openai-sft").rows("openai-sft-index")}
    for row in rows:
        pairs = [compared(row, wanted) for wanted in (expected, *expected["others"])]
        if row["id"] in fit and not any(got == wanted for got, wanted in pairs):
            return TRAINED
    return KEPT_OUT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--tangled", action="store_true", help="crowd each trace with the faults that hinder linking")
    options = parser.parse_args()
    totals = Counter(dict.fromkeys((RIGHT, KEPT_OUT, TRAINED), 0))
    for seed in range(options.first, options.first + options.count):
        found = verdict(seed, tangled=options.tangled)
        totals[found] += 1
        if found != RIGHT:
            print(f"{seed}: {found}", flush=True)
    print("; ".join(f"{number:,} {name}" for name, number in totals.items()))
    return int(totals[TRAINED] > 0)


if __name__ == "__main__":
    sys.exit(main())
