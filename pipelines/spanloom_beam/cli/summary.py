"""The few lines that end a run: content losses first."""

from spanloom.joining.splits import TRAIN
from spanloom.jsonio import Json
from spanloom.losses import Severity, describe_loss
from spanloom.rows.models import ExclusionReason
from spanloom_beam.config import Config
from spanloom_beam.days import dated
from spanloom_beam.storage.manifest import own_traces, trace_outcomes, worst_losses
from spanloom_beam.terminal import plain
from spanloom_beam.wording import counted

_NO_WEIGHTS = (
    "has no weights, so its rows stop before any turn that may not be taught. With --where, that includes few-shot "
    "examples and turns whose trace is not in the input. openai-sft keeps such turns as context."
)


def _listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{plain(name)} {count:,}" for name, count in sorted(counts.items(), key=lambda pair: -pair[1]))


def _empty_splits(rows: dict[str, int], shares: dict[str, float]) -> list[str]:
    """Those that have a share and no row. What the others leave is the share of `train`."""
    shares = shares | {TRAIN: 1 - sum(share for split, share in shares.items() if split != TRAIN)}
    return [split for split, share in shares.items() if share > 1e-9 and not rows.get(split)]


def summary(manifest: Json, config: Config) -> str:
    counts, losses = manifest["counts"], worst_losses(manifest, manifest["losses"])
    lines = []
    for severity, label in zip(Severity, ("Content lost", "Metadata lost", "Repaired"), strict=True):
        worst = {code: count for code, count in losses.items() if describe_loss(code)[0] is severity}
        if worst or severity is Severity.CONTENT:
            lines.append((label, _listing(worst) or "none"))
    if manifest["rejected"]:
        lines.append(("Rejected", f"{_listing(manifest['rejected'])} (see rejected/)"))
    for name, reasons in manifest["excluded"].items():
        lines.append(("Left out", f"of {name}: {_listing(reasons)} (see excluded/)"))
        if reasons.get(ExclusionReason.FOLLOWS_CONTEXT, 0) > manifest["rows"].get(name, 0):
            lines.append(("Note", f"{name} {_NO_WEIGHTS}"))
    for name, totals in manifest.get("training", {}).items():
        tokens = f", {counted(totals['tokens'], 'token')}" if "tokens" in totals else ""
        taught, context = totals.get("turns_taught", 0), totals.get("turns_as_context", 0)
        lines.append(("Teaches", f"{name}: {counted(taught, 'turn')}, with {context:,} as context{tokens}"))
    for name, rows in manifest.get("splits", {}).items():
        lines.append(("Splits", f"of {name}: {_listing(rows)}"))
        for split in _empty_splits(rows, manifest["options"]["split"]):
            lines.append(("Note", f"no {name} row fell in the split {split}, so there is no folder {name}/{split}"))
    if "tags" in manifest:
        fired = {tag: verdicts["fired"] for tag, verdicts in manifest["tags"].items() if verdicts["fired"]}
        lines.append(("Tags fired", _listing(fired) or "none"))
    if config.scores:
        unmatched = counted(counts["scores_unmatched"], "matches", "match")
        lines.append(("Scores", f"{counts['scores_read']:,} from files, {unmatched} no trace"))
    if absent := [name for name, count in manifest["names"].items() if not count]:
        lines.append(("No trace has", plain(", ".join(absent))))
    if "late" in manifest:
        lines.append(("Late scores", f"for traces of other days: {_listing(manifest['late'])}"))
    outcomes = ", ".join(f"{count:,} {name}" for name, count in trace_outcomes(manifest).items())
    if elsewhere := counts["traces"] - own_traces(manifest):
        outcomes += f", {elsewhere:,} of other days"
    skipped = f"; {counted(counts['files_skipped'], 'other file')} skipped" if counts["files_skipped"] else ""
    read = f"{counted(counts['spans_read'], 'record')} in {counted(counts['files_read'], 'file')}"
    lines.append(("Traces", f"{outcomes}, from {read}{skipped}"))
    lines.append(("Rows", f"{_listing(manifest['rows']) or 'none'}, in {plain(dated(config.out, config.date))}"))
    lines += [("GATE FAILED", f"{gate['detail']} (gates.{gate['gate']})") for gate in manifest["failed_gates"]]
    return "\n".join(f"{label + ':':<15}{text}" for label, text in lines)
