"""When a finished run is replaced: what `--refresh` takes for a change, and what only `--force` may do."""

import json
from fnmatch import fnmatchcase
from hashlib import sha256
from importlib.metadata import version

from spanloom.jsonio import Json
from spanloom_beam import storage
from spanloom_beam.config import Config
from spanloom_beam.days import dated, neighbour_of
from spanloom_beam.errors import RunFailed
from spanloom_beam.storage import File, Storage
from spanloom_beam.wording import counted

_OWN = "own"
"""The key of the fingerprint of every input that is not a neighbouring day's."""
_WITHOUT_EFFECT = {"out", "overwrite", "force", "refresh", "runner", "workers", "beam_options"}
"""Options that change neither the rows nor the exit code."""


def describe_inputs(config: Config, files: list[File], absent: list[str]) -> Json:
    """The manifest's `inputs`. It is made from the listing alone: no file is opened.

    Args:
        absent: The paths of the neighbouring days that matched nothing.
    """
    neighbours = {
        dated(pattern, config.date): day.isoformat()
        for pattern in config.inputs
        if (day := neighbour_of(pattern, config.date))
    }
    groups: dict[str, list[File]] = {_OWN: []}
    for file in sorted(files, key=lambda file: file.path):
        days = (day for path, day in neighbours.items() if file.path.startswith(path) or fnmatchcase(file.path, path))
        groups.setdefault(next(days, _OWN), []).append(file)
    # The options may hold secrets. Hashed together with the files' versions, they cannot be guessed from the manifest.
    options = config.model_dump(mode="json", exclude=_WITHOUT_EFFECT)
    options["filter"]["trace_ids"].sort()
    options["redact_key"] = config.redact_key if config.redact else ""  # A dump leaves it out.
    return {
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "absent_days": sorted({neighbours[path] for path in absent}),
        "fingerprints": {name: _fingerprint(group, options if name == _OWN else {}) for name, group in groups.items()},
    }


def _fingerprint(files: list[File], options: Json) -> str | None:
    """None if there is a pipe among the files, as nothing shows whether its content has changed."""
    if any(file.version is None for file in files):
        return None
    return sha256(json.dumps([files, options], sort_keys=True).encode()).hexdigest()[:32]


def what_changed(earlier: Json, inputs: Json, config: Config, out: str) -> str | None:
    """Why `--refresh` must redo the run in `out`, or None if it is up to date.

    A neighbouring day's dump that has been deleted is no change: old dumps are pruned, and the run was better with it.

    Raises:
        RunFailed: The run must be redone, and such a dump is gone.
    """
    if "inputs" not in earlier:
        return "the run does not record its inputs"
    then, now = earlier["inputs"]["fingerprints"], inputs["fingerprints"]
    gone = (set(inputs["absent_days"]) - set(earlier["inputs"]["absent_days"])) & set(then)
    recorded = config.recorded()
    if earlier["spanloom_version"] != version("spanloom"):
        change = "spanloom's version changed"
    elif names := [
        name for name in recorded.keys() - _WITHOUT_EFFECT if recorded[name] != earlier["options"].get(name)
    ]:
        change = f"options changed: {', '.join(sorted(names))}"
    elif None in now.values() or any(then.get(name) != now.get(name) for name in {*then, *now} - gone):
        change = "the inputs changed"
    elif not _is_whole(earlier, out, Storage(config.beam_options)):
        change = "a file of the run is missing or changed"
    else:
        return None
    if gone and not config.force:
        raise RunFailed(
            f"{out} is left as it was: {change}, but the dump of {', '.join(sorted(gone))} is gone, so traces that "
            "cross midnight would be cut. Pass --force to replace it all the same"
        )
    return change


def _is_whole(earlier: Json, out: str, store: Storage) -> bool:
    folders = {entry["path"].partition("/")[0] for entry in earlier["files"]}
    sizes = {file.path: file.size for folder in folders for file in store.walk(storage.join(out, folder))}
    return all(sizes.get(storage.join(out, entry["path"])) == entry["bytes"] for entry in earlier["files"])


def refuse_worse(document: Json, earlier: Json, out: str) -> None:
    """Raises `RunFailed` if the new run fails a gate that the earlier one passed, or has under half of its traces."""
    failed_then = {gate["gate"] for gate in earlier.get("failed_gates", ())}
    faults = [
        f"fails gates.{gate['gate']} ({gate['detail']}), which the earlier run passed"
        for gate in document["failed_gates"]
        if gate["gate"] not in failed_then
    ]
    now, then = (each["counts"].get("traces_converted", 0) for each in (document, earlier))
    if 2 * now < then:
        faults.append(f"has {counted(now, 'trace')}, under half of the earlier run's {then:,}")
    if faults:
        raise RunFailed(
            f"{out} is left as it was: the new run {', and '.join(faults)}. Pass --force to replace it all the same"
        )
