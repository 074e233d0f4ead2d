"""What the training formats share: each writes the conversations that pass the gate, and excludes the others."""

from collections.abc import Callable
from hashlib import sha256

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.outputs import INDEXES
from spanloom.outputs.base import Trace, Written
from spanloom.outputs.chat import chat_row
from spanloom.outputs.shapes import TEXT, record
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Exclusion
from spanloom.rows.training import Unfit, check_fit, without_last_observation


def write_training_set(
    name: str, trace: Trace, reshape: Callable[[Conversation, Json, Losses], tuple[Json, Losses]]
) -> Written:
    """`reshape` turns a chat row and its losses into the format's own. It may raise `Unfit` too."""
    written = Written()
    for conversation in trace.kept:
        row, (chat, losses) = conversation.row, chat_row(conversation)
        chat = chat | {"messages": without_last_observation(conversation, chat["messages"], losses)}
        try:
            check_fit(conversation, chat["messages"], losses)
            members, losses = reshape(conversation, chat, losses)
        except Unfit as unfit:
            written.exclusions.append(Exclusion(name, unfit.reason, unfit.detail, row.trace_id, row.id))
            continue
        written.add(line := jsonio.dumps(members), losses)
        if name in INDEXES:
            entry = {"trace_id": row.trace_id, "id": row.id, "sha256": sha256(line).hexdigest()}
            written.other_lines.setdefault(INDEXES[name], []).append(jsonio.dumps(entry))
    return written


INDEX_SCHEMA = record({"trace_id": TEXT, "id": TEXT, "sha256": TEXT})
