"""OpenLIT, with an empty price list in place of the one that it downloads."""

from pathlib import Path

import clients
import kit
import openlit

Path("prices.json").write_text("{}")
kit.export()
openlit.init(otlp_endpoint=kit.URL, pricing_json="prices.json", disable_metrics=True, disabled_instrumentors=["urllib"])
kit.run(clients.converse)
