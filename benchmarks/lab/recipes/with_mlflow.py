"""MLflow's autologging: `with_mlflow.py CLIENT FLAVOUR...`."""

import sys
from importlib import import_module

import kit
import mlflow
from mlflow.tracing.provider import provider

for flavour in sys.argv[2:]:
    import_module(f"mlflow.{flavour}").autolog()
provider.get_or_init_tracer("front-desk")
kit.run(import_module(sys.argv[1]).converse, root=mlflow.start_span, flush=provider.get().force_flush)
