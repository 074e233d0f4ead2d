"""What the training formats share: each writes the conversations that pass the gate, and excludes the others."""

from collections.abc import Callable
from hashlib import sha256

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.outputs import FORMATS, INDEXES
from spanloom.outputs.base import TOKENS, TURNS_AS_CONTEXT, TURNS_TAUGHT, Trace, Written
from spanloom.outputs.chat import chat_row
from spanloom.outputs.shapes import TEXT, record
from spanloom.outputs.tokens import count_tokens
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Exclusion, ExclusionReason
from spanloom.rows.options import RowOptions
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
            if FORMATS[name].has_weights and conversation.taught and not all(conversation.taught):
                members["messages"] = _weighted(members["messages"], conversation.taught)
            totals = _totals(members, trace.options)
        except Unfit as unfit:
            written.exclusions.append(Exclusion(name, unfit.reason, unfit.detail, row.trace_id, row.id))
            continue
        written.add(line := jsonio.dumps(members), losses)
        written.add_totals(totals)
        if name in INDEXES:
            entry = {"trace_id": row.trace_id, "id": row.id, "sha256": sha256(line).hexdigest()}
            written.other_lines.setdefault(INDEXES[name], []).append(jsonio.dumps(entry))
    return written


def _weighted(messages: list[Json], taught: list[bool]) -> list[Json]:
    """The messages, with a weight of 0 on each assistant message that is only context. Raises `Unfit`."""
    turns = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    replies = [at for at in turns if messages[at].get("content") or "tool_calls" in messages[at]]
    if len(replies) != len(taught):
        raise Unfit(ExclusionReason.CONTENT_LOSS, "A turn is not one message, so context cannot be marked.")
    context = set(turns).difference(at for at, is_taught in zip(replies, taught, strict=True) if is_taught)
    return [message | {"weight": 0} if at in context else message for at, message in enumerate(messages)]


def _totals(members: Json, options: RowOptions) -> dict[str, int]:
    """Raises `Unfit` if the row has too many tokens."""
    weights = [message.get("weight", 1) for message in members["messages"] if message["role"] == "assistant"]
    totals = {TURNS_TAUGHT: sum(weights), TURNS_AS_CONTEXT: weights.count(0)}
    if options.tokenizer:
        totals[TOKENS] = count_tokens(options.tokenizer, members["messages"], members.get("tools", []))
        if options.max_tokens and totals[TOKENS] > options.max_tokens:
            raise Unfit(ExclusionReason.TOO_LONG, f"It has more than max_tokens ({options.max_tokens:,}).")
    return totals


INDEX_SCHEMA = record({"trace_id": TEXT, "id": TEXT, "sha256": TEXT})
