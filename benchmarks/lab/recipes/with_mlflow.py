"""MLflow's autologging: `with_mlflow.py CLIENT FLAVOUR...`."""

import sys
import time
from importlib import import_module

import kit
import mlflow

for flavour in sys.argv[2:]:
    import_module(f"mlflow.{flavour}").autolog()
# Its exporter has no public flush.
kit.run(import_module(sys.argv[1]).converse, root=mlflow.start_span, flush=lambda: time.sleep(0.5))
