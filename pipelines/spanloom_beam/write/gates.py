"""Gates: limits on damage and loss. A run that exceeds one is still published, but exits with 3."""

from spanloom.errors import Reason
from spanloom.jsonio import Json
from spanloom_beam.config import Gates
from spanloom_beam.wording import counted


def failed_gates(manifest: Json, gates: Gates) -> list[dict[str, str]]:
    """Each gate that fails, by its name in the config, with what was found."""
    counts, reasons = manifest["counts"], manifest["rejected"]
    failed = []

    def check(gate: str, found: int, noun: str, what: str = "", *, among: int | None = None) -> bool:
        limit: float = getattr(gates, gate)
        if fails := found > (limit if among is None else limit * among):
            amount = counted(found, noun) if among is None else f"{found:,} of {counted(among, noun)}"
            failed.append({"gate": gate, "detail": f"{amount} {what}".rstrip()})
        return fails

    check("max_damaged_files", counts["files_damaged"], "file", "cut, changed or unreadable")
    unreadable = counts["records_rejected"] - counts["scores_rejected"]
    read = counts["spans_read"] + counts["log_records_read"]
    lost = counts["bytes_rejected"]
    if not check("max_unreadable_records", unreadable, "record", "unreadable", among=unreadable + read):
        check("max_unreadable_records", lost, "byte", "of records unreadable", among=lost + counts["bytes_read"])
    bad_scores = counts["scores_rejected"]
    check("max_unreadable_records", bad_scores, "score", "unreadable", among=bad_scores + counts["scores_read"])
    rejected = counts["model_traces_rejected"]
    check("max_rejected_traces", rejected, "trace", "with a model call rejected", among=counts["model_traces"])
    for name, lossy in manifest["rows_with_content_loss"].items():
        check("max_content_loss", lossy, f"{name} row", "lost content", among=manifest["rows"][name])
    check("max_internal_errors", reasons.get(Reason.INTERNAL_ERROR, 0), "internal error")
    if counts["traces_converted"] < gates.min_traces:
        failed.append({"gate": "min_traces", "detail": f"{counted(counts['traces_converted'], 'trace')} converted"})
    return failed
