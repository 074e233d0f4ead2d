"""Gates: limits on damage and loss. A run that exceeds one is still published, but exits with 3."""

from spanloom.errors import Reason
from spanloom.jsonio import Json
from spanloom_beam.config import Gates


def failed_gates(manifest: Json, gates: Gates) -> list[dict[str, str]]:
    """Each gate that fails, by its name in the config, with what was found."""
    counts, reasons = manifest["counts"], manifest["rejected"]
    failed = []

    def check(gate: str, found: int, what: str, *, among: int | None = None) -> bool:
        limit: float = getattr(gates, gate)
        if fails := found > (limit if among is None else limit * among):
            share = "" if among is None else f" of {among:,}"
            failed.append({"gate": gate, "detail": f"{found:,}{share} {what}"})
        return fails

    check("max_damaged_files", counts["files_damaged"], "file(s) cut, changed or unreadable")
    unreadable = counts["records_rejected"] - counts["scores_rejected"]
    read = counts["spans_read"] + counts["log_records_read"]
    lost = counts["bytes_rejected"]
    if not check("max_unreadable_records", unreadable, "records unreadable", among=unreadable + read):
        check("max_unreadable_records", lost, "bytes of records unreadable", among=lost + counts["bytes_read"])
    bad_scores = counts["scores_rejected"]
    check("max_unreadable_records", bad_scores, "scores unreadable", among=bad_scores + counts["scores_read"])
    rejected = counts["model_traces_rejected"]
    check("max_rejected_traces", rejected, "traces with a model call rejected", among=counts["model_traces"])
    for name, lossy in manifest["rows_with_content_loss"].items():
        check("max_content_loss", lossy, f"{name} rows lost content", among=manifest["rows"][name])
    check("max_internal_errors", reasons.get(Reason.INTERNAL_ERROR, 0), "internal error(s)")
    if counts["traces_converted"] < gates.min_traces:
        failed.append({"gate": "min_traces", "detail": f"{counts['traces_converted']:,} traces converted"})
    return failed
