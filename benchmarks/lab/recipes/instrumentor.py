"""OpenTelemetry instrumentors around a client: `instrumentor.py CLIENT MODULE:CLASS...`."""

import sys
from importlib import import_module
from pkgutil import resolve_name

import kit

kit.export()
client = import_module(sys.argv[1])
for name in sys.argv[2:]:
    resolve_name(name)().instrument()
kit.run(client.converse)
