"""Beam counters, for dashboards. Their names are a closed set; the manifest's totals do not depend on them."""

from collections import Counter
from typing import Any

from apache_beam.metrics import Metrics, MetricsFilter

from spanloom_beam.batches import Counts

NAMESPACE = "spanloom"


def report(counts: Counts, *, losses_of: str) -> None:
    """Count `<count>`, `rejected_<reason>` and `loss_<code>`.

    Losses are those of one format, because Cloud Monitoring takes only 100 custom metrics.
    """
    for (section, *rest), amount in counts.items():
        if not amount:
            continue
        if section == "counts":
            Metrics.counter(NAMESPACE, rest[0]).inc(amount)
        elif section == "rejected":
            Metrics.counter(NAMESPACE, f"rejected_{rest[0]}").inc(amount)
        elif section == "losses" and rest[0] == losses_of:
            Metrics.counter(NAMESPACE, f"loss_{rest[1]}").inc(amount)


def counters(result: Any) -> dict[str, int]:
    """A finished pipeline's counters, each summed over its steps.

    Flink has only attempted values, which may include work that was done twice.
    """
    totals = Counter[str]()
    for counter in result.metrics().query(MetricsFilter().with_namespace(NAMESPACE))["counters"]:
        totals[counter.key.metric.name] += counter.attempted if counter.committed is None else counter.committed
    return dict(sorted(totals.items()))
