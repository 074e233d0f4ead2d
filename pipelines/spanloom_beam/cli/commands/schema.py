"""Print the JSON Schema of a kind of row."""

import argparse
import json

from spanloom_beam.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="the kind of row, such as chat or trl; leave it out to list the kinds"
    )


def run(arguments: argparse.Namespace) -> int:
    from spanloom.outputs.schemas import row_schemas

    schemas = row_schemas()
    if arguments.name is None:
        print("\n".join(schemas))
    elif arguments.name in schemas:
        print(json.dumps(schemas[arguments.name], indent=2))
    else:
        raise UsageError(f"{arguments.name} is not one of {', '.join(schemas)}")
    return 0
