"""Run the job over and over, sending it SIGKILL one file operation later each time, until a run finishes.

Usage: killer.py FOLDER CONFIG_JSON. Run N is left in FOLDER/killed-N, which starts as a copy of any FOLDER/template.
"""

import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from spanloom_beam import (
    Config,
    run_job,
    transforms,  # noqa: F401 - Imported once, not in every child.
)
from spanloom_beam.runners import direct  # noqa: F401 - Imported once, not in every child.

OPERATIONS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")


def run_until(moment, out, options):
    remaining = itertools.count(moment, -1)

    def watch(event, arguments):
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in OPERATIONS and not reads and str(out) in str(arguments[0]) and next(remaining) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    run_job(Config.model_validate(options | {"out": str(out)}))


def main(folder, options):
    for moment in range(500):
        out = folder / f"killed-{moment:03}"
        if (folder / "template").exists():
            shutil.copytree(folder / "template", out)
        if (child := os.fork()) == 0:
            run_until(moment, out, options)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            return code
    return "no run finished"


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), json.loads(sys.argv[2])))
