"""Claude Code, as Orq's plugin traces it."""

from spanloom.losses import Loss
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import is_true

_TRUNCATED = "claude_code.conversation_truncated"


def _normalise(span: Recorded, _: Around) -> None:
    """The plugin drops the start of a long history, and leaves sound JSON."""
    if is_true(span.found[_TRUNCATED]):
        span.input_losses[Loss.INPUT_CUT] = 1


DIALECT = Dialect(spellings={"session": ("claude_code.session_id",)}, marks=(_TRUNCATED,), normalise=_normalise)
