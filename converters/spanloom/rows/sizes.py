"""Refusing a trace whose rows, in all the formats asked for, would take too much memory."""

from typing import Final

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.formats.base import members_of
from spanloom.rows.conversations import Conversation
from spanloom.rows.options import Limits

_STEP_BYTES: Final = 2000
"""About what each further format adds to each step, however little is said in it: ids, times, usage and settings."""


def check_rows_size(conversations: list[Conversation], record_bytes: int, formats: int, limits: Limits) -> None:
    """Raises `Rejected` if what was said, once for each format, is over `limits.trace_mb`.

    Args:
        record_bytes: The size of the trace's records. It is an upper bound, and so spares most traces the measuring.
    """
    overhead = _STEP_BYTES * sum(len(each.trajectory.steps) for each in conversations)
    if record_bytes * formats + overhead * (formats - 1) <= limits.trace_mb * 1e6:
        return
    steps = (step for each in conversations for step in each.trajectory.steps)
    said = ([step.message, step.reasoning_content, step.tool_calls, step.observation] for step in steps)
    size = sum(len(jsonio.dumps(each, members_of)) for each in said) / 1e6
    if (total := size * formats + overhead * (formats - 1) / 1e6) > limits.trace_mb:
        detail = f"Its conversations would take {total:.0f} MB, which in {formats} formats is over limits.trace_mb"
        raise Rejected(Reason.TRACE_TOO_LARGE, f"{detail} ({limits.trace_mb:g}).")
