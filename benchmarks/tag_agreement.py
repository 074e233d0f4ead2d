"""Compare tags, measures and speed with evaluatorq's, on generated trajectories.

    python benchmarks/tag_agreement.py --peer-python PATH [--runs 1000] [--seed 0]

PATH is a Python that has evaluatorq. The exit status is 1 if any value differs, or if some tag was not seen firing,
not firing and inconclusive. The differences that docs/library.md lists are not generated.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

SPEED_CASES = {"small": (4, 200), "medium": (100, 20), "large": (2000, 1)}
"""Agent steps in a run, and how many such runs are timed."""
RESULTS = ["", " ", "[]", "{ }", "null", '""', "None", "[[]]", None, [], [{"type": "text", "text": ""}]]
IMAGE = {"type": "image", "source": {"media_type": "image/png", "path": "plot.png"}}
UNTYPED = [{"type": "mcp_call", "name": "search"}, {"type": "web_search_call"}, {"type": "reasoning"}]


class Generator:
    """One run. Its habits are drawn first, so that whole runs loop, fail, delegate or lack times."""

    def __init__(self, rng, *, plain=False):
        self.rng, self.clock, self.ids = rng, 1.7e9, 0

        def habit(*levels):
            return levels[0] if plain else rng.choice(levels)

        self.tools, self.arguments = habit(4, 1, 2, 12), habit(10**6, 10**6, 1, 2, 40)
        self.timed, self.pace = habit(1, 1, 0, 0.5), habit(2, 30, 900)
        self.has_status, self.fails = habit(1, 1, 1, 0, 0.7), habit(0.05, 0, 0.1, 0.6)
        self.answered, self.odd_result = habit(1, 1, 1, 0.9, 0), habit(0, 0, 0.2)
        self.result_size, self.delegates = habit(400, 20, 20, 20_000, 61_000), habit(0, 0, 0.1, 0.5)
        self.users, self.odd_step, self.untyped = habit(0.1, 0, 0, 0.3), habit(0, 0, 0.15), habit(*[0] * 15, 0.1)

    def chance(self, probability):
        return self.rng.random() < probability

    def new_id(self):
        self.ids += 1
        return f"id{self.ids}"

    def tick(self):
        self.clock += self.rng.random() * self.pace
        return round(self.clock, 3)

    def interval(self):
        return {end: self.tick() for end in ("start_timestamp", "end_timestamp") if self.chance(self.timed)}

    def step(self, source, message):
        step = {"source": source, "message": message, "extra": {}}
        if self.chance(self.timed):
            step["timestamp"] = datetime.fromtimestamp(self.tick(), UTC).isoformat()
        if self.chance(self.odd_step):
            step |= self.rng.choice([
                {"is_copied_context": True},
                {"extra": {"context_management": {"type": "compaction", "boundary": "replace"}}},
                {"llm_call_count": 0} if source == "agent" else {},
                {"message": self.rng.choice(["", " ", [IMAGE]])},
                {"extra": {"error_type": "timeout", "retried": False}},
            ])  # fmt: skip
        if source == "agent":
            step["extra"]["invocation"] = self.interval()
            if self.chance(self.untyped):
                step["extra"]["evaluatorq.responses_output_items"] = [self.rng.choice(UNTYPED)]
        return step

    def call(self):
        members = [("query", self.rng.randrange(self.arguments)), ("page", {"size": 10, "from": 0})]
        self.rng.shuffle(members)
        name = f"tool{self.rng.randrange(self.tools)}"
        call = {"tool_call_id": self.new_id(), "function_name": name, "arguments": dict(members)}
        if self.chance(self.odd_result / 2):
            call |= {"arguments": {}, "extra": {"evaluatorq.raw_arguments": self.rng.choice(['{"cut', "[1]"])}}
        return call

    def result(self, call_id):
        content = self.rng.choice("xxxé") * self.rng.randint(self.result_size // 2, self.result_size)
        if self.chance(self.odd_result):
            content = self.rng.choice([*RESULTS, [IMAGE, {"type": "text", "text": "a plot"}]])
        extra = self.interval()
        if self.chance(self.has_status):
            failures, others = [{"status": "error"}, {"error_type": "timeout"}], [{"status": "ok"}, {"status": "unset"}]
            extra |= self.rng.choice(failures if self.chance(self.fails) else others)
        return {"source_call_id": call_id, "content": content, "extra": extra}

    def tool_step(self, subagents, depth):
        step = self.step("agent", "")
        calls = [self.call() for _ in range(self.rng.choice([1, 1, 1, 3]))]
        results = [self.result(call["tool_call_id"]) for call in calls if self.chance(self.answered)]
        if self.chance(self.odd_result):
            results.append(self.result(self.rng.choice([None, calls[0]["tool_call_id"]])))
        if depth < 2 and len(subagents) < 3 and self.chance(self.delegates):
            subagents.append(self.trajectory(self.rng.choice([1, 5, 25]), depth + 1))
        if subagents and results and self.chance(0.7):
            results[-1]["subagent_trajectory_ref"] = [{"trajectory_id": subagents[-1]["trajectory_id"]}]
        return step | {"tool_calls": calls, "observation": {"results": results}}

    def trajectory(self, length, depth=0):
        steps, subagents = [self.step("system", "Be brief.")], []
        if self.chance(0.95):
            steps.append(self.step("user", "Look this up."))
        for _ in range(length):
            steps.append(self.tool_step(subagents, depth))
            if self.chance(self.users):
                steps += [self.step("agent", "So far, so good."), self.step("user", "Go on.")]
        if self.chance(0.6):
            steps.append(self.step("agent", "Done."))
        return {
            "schema_version": "ATIF-v1.7",
            "trajectory_id": self.new_id(),
            "agent": {"name": "generated", "version": "1"},
            "steps": [step | {"step_id": number} for number, step in enumerate(steps, 1)],
            "subagent_trajectories": subagents or None,
        }


def generate(runs, seed):
    rng = random.Random(seed)
    for _ in range(runs):
        yield "agreement", Generator(rng).trajectory(rng.choice([0, 1, 2, 3, 4, 6, 8, 12, 20, 40, 130]))
    for group, (length, count) in SPEED_CASES.items():
        for _ in range(count):
            yield group, Generator(rng, plain=True).trajectory(length)


def evaluate(path, trajectory_model, compute_signals):
    """The values of every run in the file, and the CPU seconds that each group's took, parsing aside."""
    values, seconds = [], Counter()
    with open(path) as lines:
        for line in lines:
            group, document = json.loads(line)
            trajectory = trajectory_model.from_json(document)
            start = time.process_time()
            values.append(compute_signals(trajectory).values())
            seconds[group] += time.process_time() - start
    return values, seconds


def serve_as_peer(path):
    from evaluatorq.formats import AtifTrajectory
    from evaluatorq.signals import compute_signals
    from loguru import logger

    logger.remove()
    json.dump(evaluate(path, AtifTrajectory, compute_signals), sys.stdout)


def compare(peer_python, runs, seed):
    from spanloom import AtifTrajectory
    from spanloom.signals import MEASURE_NAMES, TAG_NAMES, compute_signals

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.jsonl")
        with path.open("w") as file:
            file.writelines(json.dumps(entry) + "\n" for entry in generate(runs, seed))
        peer = subprocess.run([peer_python, __file__, "--as-peer", path], stdout=subprocess.PIPE, check=True)
        theirs, their_seconds = json.loads(peer.stdout)
        ours, our_seconds = evaluate(path, AtifTrajectory, compute_signals)

    differences = [
        f"run {number}: {name} is {mine.get(name)}, and evaluatorq's is {other.get(name)}"
        for number, (mine, other) in enumerate(zip(ours, theirs, strict=True))
        for name in (*MEASURE_NAMES, *TAG_NAMES)
        if mine.get(name) != other.get(name)
    ]
    print(f"{len(ours)} runs, {len(differences)} values differ", *differences[:20], sep="\n")
    print(f"\n{'tag':24}{'fired':>8}{'did not':>9}{'inconclusive':>14}")
    verdicts = {name: Counter(values.get(name) for values in ours) for name in TAG_NAMES}
    for name, seen in verdicts.items():
        print(f"{name:24}{seen[True]:8}{seen[False]:9}{seen[None]:14}")
    print(f"\n{'agent steps':>11}{'spanloom ms':>13}{'evaluatorq ms':>15}{'ratio':>7}")
    for group, (length, count) in SPEED_CASES.items():
        mine, other = our_seconds[group] / count * 1000, their_seconds[group] / count * 1000
        print(f"{length:11}{mine:13.2f}{other:15.2f}{other / mine:7.1f}")
    return bool(differences) or any(len(seen) < 3 for seen in verdicts.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    role = parser.add_mutually_exclusive_group(required=True)
    role.add_argument("--peer-python", metavar="PATH")
    role.add_argument("--as-peer", metavar="FILE", help="used by this script, to run itself under the other Python")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.as_peer:
        return serve_as_peer(options.as_peer)
    return int(compare(options.peer_python, options.runs, options.seed))


if __name__ == "__main__":
    sys.exit(main())
