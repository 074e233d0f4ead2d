"""Run all twelve conversions with one library: `convert.py MODULE RUNS.json`, printing JSON.

It runs in either library's environment, so it uses only the names that the two share.
"""

import gc
import json
import sys
from importlib import import_module
from itertools import permutations
from pathlib import Path
from time import process_time

from loguru import logger

REPEATS = 3


def main(module: str, path: str) -> None:
    library = import_module(module)
    logger.remove()
    loaders = {
        "chat": library.ChatConversation.model_validate,
        "responses": library.ResponsesConversation.model_validate,
        "atif": library.AtifTrajectory.from_json,
        "otel": library.OtelTrace.from_orq,
    }
    runs = json.loads(Path(path).read_text())
    edges = {}
    for source, target in permutations(loaders, 2):
        times = []
        for _ in range(REPEATS):
            documents = [loaders[source](run[source]) for run in runs]  # Afresh, so that no pass finds a cache.
            gc.collect()
            gc.freeze()  # Otherwise the collector's walks over the inputs are charged to the conversion.
            start = process_time()
            converted = [getattr(document, f"to_{target}")() for document in documents]
            times.append(process_time() - start)
            gc.unfreeze()
        dumps = [document.model_dump(mode="json", exclude_none=True) for document in converted]
        edges[f"{source} -> {target}"] = {"seconds": min(times), "documents": dumps}
    json.dump(edges, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
