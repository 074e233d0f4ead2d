"""Convert span dumps, or files in another format, into sharded datasets."""

import argparse
import gc
import os
from typing import Any

from spanloom.outputs import FORMATS

_FILTERS = ("agents", "models", "statuses", "kinds", "trace_ids", "sample", "without_tags", "where")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_MANY: dict[str, Any] = {"type": _names, "action": "extend"}
_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Options after -- go to Beam. Exit codes: 0 published; 1 failed, nothing published; "
        "2 wrong call, no input, or DIR already holds a run; 3 published, but a gate failed."
    )
    add = parser.add_argument
    add("--out", metavar="DIR", help="the folder to publish the run in: a local path, or an s3:// or gs:// URL")
    formats = f"comma-separated output formats: {', '.join(FORMATS)} (default: chat)"
    add("--to", **_MANY, metavar="FORMATS", help=formats)
    add("--runner", help="where the job runs: direct (this machine, the default), flink or dataflow")
    add("--compress", metavar="gzip|zstd", help="compress the shards (default: no compression)")
    add("--shard-mb", type=float, metavar="MB", help="start a new shard when one reaches this size (default: 100)")
    add("--overwrite", action="store_true", default=None, help="replace a finished run in DIR")
    add("--refresh", **_SWITCH, help="replace a finished run only if its inputs, options or spanloom's version changed")
    add(
        "--force",
        **_SWITCH,
        help="with --overwrite or --refresh: replace a finished run even if the new one fails a gate that it passed, "
        "or has under half of its traces",
    )
    add(
        "--attribute",
        dest="attributes",
        **_MANY,
        metavar="NAME",
        help="copy this span attribute onto each row; may be repeated",
    )
    add("--reasoning", **_SWITCH, help="keep the model's reasoning in trl rows")
    add("--redact", **_SWITCH, help="replace keys, tokens, passwords, emails, and phone, card and bank numbers")
    add("--stand-ins", **_SWITCH, help="redact with consistent made-up values in place of markers; implies --redact")
    add(
        "--redact-pattern",
        dest="redact_patterns",
        action="append",
        metavar="REGEX",
        help="also redact text that matches REGEX (RE2 syntax); implies --redact; may be repeated",
    )
    add_input_arguments(parser)
    _add_training_arguments(parser)
    add = parser.add_argument_group("tags").add_argument
    add("--tags", **_SWITCH, help="add behaviour tags, such as stalled, to rows and count them in the manifest")
    add(
        "--thresholds",
        metavar="FILE",
        help="use the tag thresholds in FILE, made by spanloom calibrate; implies --tags",
    )
    add(
        "--with-tag",
        dest="with_tags",
        **_MANY,
        metavar="TAGS",
        help="keep only traces that have one of these comma-separated tags; implies --tags",
    )
    add(
        "--without-tag",
        dest="without_tags",
        **_MANY,
        metavar="TAGS",
        help="drop traces that have one of these comma-separated tags; implies --tags",
    )


def _split(text: str) -> tuple[str, float]:
    name, _, share = text.partition("=")
    try:
        return name.strip(), float(share)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SHARE, such as validation=0.1") from None


def _add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("conversations, duplicates, splits and length").add_argument
    add(
        "--sessions",
        metavar="join|keep",
        help="join the traces of a conversation into one row, or keep a row for each "
        "(default: join for openai-sft and trl, keep for chat and responses)",
    )
    add(
        "--dedup",
        metavar="exact|off",
        help="leave out rows with the same messages and tools as another (default: exact for openai-sft and trl)",
    )
    add(
        "--split",
        type=_split,
        action="append",
        metavar="NAME=SHARE",
        help="put this share of the conversations in DIR/<format>/NAME, and the rest in train; may be repeated",
    )
    add(
        "--split-by",
        metavar="ATTRIBUTE",
        help="keep conversations with one value of this attribute, such as user.id, or of session_id, in one split",
    )
    add(
        "--tokenizer",
        metavar="NAME|FILE",
        help="count the tokens of training rows with this Hugging Face model's tokenizer, or this tokenizer.json",
    )
    add("--max-tokens", type=int, metavar="N", help="leave out training rows with more tokens; needs --tokenizer")


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="a file, folder, glob, s3:// or gs:// URL, or - for standard input")
    add("--from", metavar="FORMAT", help="what the inputs hold: spans (default), atif, chat or responses")
    add("--config", metavar="FILE", help="read options from this TOML file; flags override it")
    add(
        "--workers",
        type=int,
        metavar="N",
        help="how many workers to use (default on this machine: each 16 MB of input adds one, at most one per core)",
    )
    add = parser.add_argument_group("choosing traces").add_argument
    add(
        "--since",
        metavar="TIME",
        help="keep traces whose first span starts at or after TIME (ISO 8601; UTC unless it has an offset)",
    )
    add("--until", metavar="TIME", help="keep traces whose first span starts before TIME")
    add(
        "--date",
        metavar="DAY",
        help="keep traces that start on DAY (YYYY-MM-DD, today, yesterday or today-3, in UTC), and fill {date} in "
        "paths; convert also takes FIRST..LAST, and makes a run for each day",
    )
    add(
        "--agent",
        dest="agents",
        action="append",
        metavar="NAME",
        help="keep only traces whose main conversation is this agent's; may be repeated",
    )
    add(
        "--model",
        dest="models",
        action="append",
        metavar="NAME",
        help="keep only traces whose main conversation's last call used this model; may be repeated",
    )
    add(
        "--status",
        dest="statuses",
        **_MANY,
        metavar="ok,incomplete,failed",
        help="keep only traces with one of these statuses",
    )
    add(
        "--kind",
        dest="kinds",
        **_MANY,
        metavar="main,subagent,side",
        help="keep only these kinds of conversation: the main one, a subagent's, or a side call such as a judge's",
    )
    add(
        "--trace",
        dest="trace_ids",
        action="append",
        metavar="ID",
        help="keep only the trace with this id; may be repeated",
    )
    add(
        "--scores",
        action="append",
        metavar="FILE",
        help="add the scores in this JSONL or CSV file, whose lines have trace_id or session_id, name and value; "
        "may be repeated",
    )
    add(
        "--where",
        action="append",
        metavar="EXPRESSION",
        help="keep only traces for which this holds, such as 'scores.correctness >= 0.8'; may be repeated",
    )
    add("--rejected-in", metavar="DIR", help="keep only the traces that the run in DIR rejected, to try them again")
    add(
        "--sample",
        type=float,
        metavar="FRACTION",
        help="keep this fraction of the traces, from 0 to 1; every run picks the same ones",
    )


def flags_of(arguments: argparse.Namespace) -> dict[str, Any]:
    from spanloom_beam.config import load_config
    from spanloom_beam.inspect.runs import rejected_trace_ids
    from spanloom_beam.storage import Storage

    flags = {name: value for name, value in vars(arguments).items() if value not in (None, [])}
    if folder := flags.get("rejected_in"):
        store = Storage(
            load_config(arguments.config, {"beam_options": arguments.beam_options, "date": None}).beam_options
        )
        flags["trace_ids"] = flags.get("trace_ids", []) + rejected_trace_ids(folder, store)
    flags["filter"] = {name: flags.pop(name) for name in _FILTERS if name in flags}
    if "split" in flags:
        flags["split"] = dict(flags["split"])
    if "with_tags" in flags:
        flags["filter"]["tags"] = flags.pop("with_tags")
    if flags.pop("reasoning", None):
        flags["trl"] = {"reasoning": True}
    return {name: value for name, value in flags.items() if name not in ("run", "config", "rejected_in")}


def run(arguments: argparse.Namespace) -> int:
    gc.set_threshold(200_000, 20, 100)  # Importing Beam alone would set off hundreds of collections.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Beam imports NumPy, which would start a thread for each core.
    from spanloom_beam.cli.converting import convert_all

    return convert_all(arguments.config, lambda: flags_of(arguments))
