"""The faults that a trace can have, and which of them can be told apart when they come together."""

HABITS = (
    *("repeated_questions", "repeated_answers", "repeated_calls", "extra_questions", "images", "refusals", "reasoning"),
    *("reused_ids", "odd_results", "interruptions", "ends_in_tools", "reminders", "alternatives"),
)
HISTORIES = ("split_replies", "window", "per_turn", "blanking", "edits", "changing_system")
DAMAGE = ("cut_input", "cut_output", "blank_calls")
MISHAPS = ("length_cap", "lost_calls", "retries", "final_failure", "token_limit")
TREES = (
    *("nested_copies", "summary", "tool_spans", "judges", "calls_in_tools", "subagents", "threads"),
    *("parallel_threads", "wrappers", "cycle"),
)
EXPORTS = ("dialects", "places", "duplicates", "in_flight", "tied_times", "no_times", "spellings", "otlp")
FAULTS = HABITS + HISTORIES + DAMAGE + MISHAPS + TREES + EXPORTS
TANGLES = {"window": 0.9, "reused_ids": 0.6, "lost_calls": 0.4, "odd_results": 0.6, "edits": 0.4} | dict.fromkeys(
    (
        *("repeated_questions", "repeated_answers", "repeated_calls", "extra_questions", "interruptions", "blanking"),
        *("split_replies", "alternatives", "retries", "no_times", *DAMAGE),
    ),
    0.3,
)
"""The faults that make one call hard to link to another, and the share of tangled traces that have each."""

UNTIMED = ("tied_times", "no_times")
_REPEATS = ("repeated_questions", "repeated_answers", "repeated_calls")
_EXCLUDES = (
    # Per-turn input is joined by parent, time and prompt alone, and nothing repeats what one of its spans lost.
    ("per_turn", (*UNTIMED, *DAMAGE, "window", "changing_system", "lost_calls", "length_cap", "threads", "wrappers")),
    ("per_turn", ("reminders",)),
    # Under a cap only the opening of a history and the time show which thread a call is in.
    ("length_cap", (*UNTIMED, *DAMAGE, "window", "lost_calls", "changing_system", "edits", "blanking")),
    ("length_cap", ("parallel_threads",)),
    # The prompt of a call that was not recorded whole is unknown.
    ("lost_calls", ("changing_system", "cut_input", "cut_output")),
    ("blank_calls", (*UNTIMED, "changing_system", "lost_calls", "threads")),
    ("cut_input", ("changing_system",)),
    # A window that opens with a system message looks like a new prompt.
    ("reminders", ("window",)),
    ("parallel_threads", (*UNTIMED, "blank_calls")),
)


def unambiguous(wanted: set[str]) -> set[str]:
    """The faults, less those that would leave the true conversation unknowable beside the others."""
    faults = set(wanted)
    for fault, excluded in _EXCLUDES:
        if fault in faults:
            faults.difference_update(excluded)
    if not faults.isdisjoint(UNTIMED) and faults & {"window", "edits", "cut_input", "cut_output"}:
        faults.difference_update(_REPEATS)
    if "window" in faults and faults & {"lost_calls", "blank_calls"}:
        faults -= {"repeated_answers", "repeated_calls"} if "reused_ids" in faults else {"repeated_answers"}
    if "repeated_calls" in faults and not faults.isdisjoint(UNTIMED):
        faults -= {"interruptions", "ends_in_tools"}
    if faults >= {"per_turn", "repeated_questions"}:
        faults.discard("extra_questions")
    return faults
