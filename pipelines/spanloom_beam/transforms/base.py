"""The base class of the transforms that take or give several collections."""

from typing import Any

import apache_beam as beam


class Composite(beam.PTransform):
    """Beam cannot use an annotation that names several collections, and would warn of it each time."""

    def default_type_hints(self) -> Any:
        return beam.typehints.decorators.IOTypeHints.empty()
