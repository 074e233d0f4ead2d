"""What the Flex Template's launcher runs. It passes the template's parameters among Beam's own options."""

import argparse
import shlex
import sys

from spanloom_beam.cli import main


def command_line(argv: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("inputs", "out", "flags"):
        parser.add_argument(f"--{name}", default="")
    given, beam_options = parser.parse_known_args(argv)
    own = [*shlex.split(given.inputs), "--out", given.out, "--runner", "dataflow", *shlex.split(given.flags)]
    return ["convert", *own, "--", *beam_options]


if __name__ == "__main__":
    sys.exit(main(command_line(sys.argv[1:])))
