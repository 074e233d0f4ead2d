"""ASSEMBLE and DEDUP: from a group of traces to its rows, and from rows that are alike to one of them."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from spanloom import jsonio
from spanloom.errors import where_raised
from spanloom.joining.packing import unpack_trace
from spanloom.joining.parts import Part
from spanloom.joining.posts import Candidate, Fault, Fetch, Member, Outcome, Post, Received, Result, Stage, by_key
from spanloom.joining.selection import Chosen, Selection
from spanloom.joining.splits import conversation_key, split_of
from spanloom.joining.tree import Turn, grow
from spanloom.losses import Loss, Losses
from spanloom.options import Options
from spanloom.outputs import INDEXES
from spanloom.outputs.base import TURNS_TAUGHT, Written
from spanloom.outputs.chat import chat_row
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Exclusion, ExclusionReason


def assemble(posts: Iterable[Received], options: Options, fetch: Fetch) -> Iterator[Outcome]:
    for name, members in by_key(posts).items():
        try:
            yield from _assemble(sorted(members, key=lambda entry: entry[0].trace_id), options, fetch)
        except OSError, MemoryError:
            raise
        except Exception as error:  # noqa: BLE001 - As in `convert_trace`: the bug fails a gate, and not the job.
            yield Fault(name, where_raised(error))


def _assemble(members: list[tuple[Member, Any]], options: Options, fetch: Fetch) -> Iterator[Outcome]:
    joined = [name for name in options.assembled if options.joins(name)]
    apart = [name for name in options.assembled if name not in joined]
    parts: list[Part] = []
    keys: list[tuple[bool, float, str, str]] = []
    waiting: list[tuple[Member, Any]] = []
    for member, bulk in members:
        trace = unpack_trace(fetch(bulk))
        key = trace.split_value or conversation_key(member.trace_id, trace.families, member.crowded)
        keys.append((not trace.split_value, trace.start, member.trace_id, key))
        for number in range(len(trace.conversations) if joined else 0):
            links = [link for link in member.links if link.address[1] == number]
            parts.append(Part(member.trace_id, number, trace, links))
        if trace.lines or apart:
            waiting.append((member, bulk))
    split = split_of(min(keys)[-1], options.split) if options.split else ""
    if joined:
        yield from _rows(grow(parts, (copy for member, _ in members for copy in member.copies)), joined, split, options)
    for member, bulk in waiting:  # Read again, one at a time, because these hold whole histories.
        trace = unpack_trace(fetch(bulk))
        for name, lines in trace.lines.items():
            yield Result(name, split, Written(other_lines=lines))
        for number in range(len(trace.conversations) if apart else 0):
            turns = grow([Part(member.trace_id, number, trace, [])], (), teach_history=not options.filter.where)
            yield from _rows(turns, apart, split, options)


def _rows(turns: list[Turn], names: list[str], split: str, options: Options) -> Iterator[Outcome]:
    made: dict[Turn, Conversation] = {}
    for name in names:
        selection = Selection(turns, name, options, made)
        for chosen in selection.rows():
            yield _candidate(name, split, chosen) if options.dedups(name) else Result(name, split, chosen.written)
        if exclusions := list(selection.exclusions()):
            yield Result(name, split, Written(exclusions=exclusions))


def _candidate(name: str, split: str, chosen: Chosen) -> Post:
    row, written = chosen.conversation.row, chosen.written
    losses = {loss.value: count for loss, count in written.losses[0].items()}
    item = Candidate(name, split, row.trace_id, row.id, row.started_at or "", losses, written.totals)
    lines = written.lines + written.other_lines.get(INDEXES.get(name, ""), [])
    return Post(Stage.DEDUP, _content_key(chosen.conversation), item, b"\n".join(lines))


def _content_key(conversation: Conversation) -> str:
    """Equal for rows with the same messages and tools, whatever their call ids. It is taken after redaction."""
    chat, row = chat_row(conversation)[0], conversation.row
    messages = [
        (message["role"], message["content"], [call["function"] for call in message.get("tool_calls", ())])
        for message in chat["messages"]
    ]
    return sha256(jsonio.canonical([messages, chat["tools"], row.status, row.side_call])).hexdigest()[:32]


def deduplicate(posts: Iterable[Received], fetch: Fetch) -> Iterator[Result]:
    """The row that teaches the most stays, and of those the earliest, so that later traces do not displace it."""
    best: dict[tuple[str, str], tuple[Candidate, Any]] = {}
    for key, item, bulk in posts:
        assert isinstance(item, Candidate)
        rival = best.setdefault((key, item.format), (item, bulk))[0]
        if rival is item:
            continue
        if _rank(item) < _rank(rival):
            best[key, item.format], item = (item, bulk), rival
        detail = f"Another row has the same messages and tools ({key[:12]})."
        exclusion = Exclusion(item.format, ExclusionReason.DUPLICATE, detail, item.trace_id, item.id)
        yield Result(item.format, item.split, Written(exclusions=[exclusion]))
    for item, bulk in best.values():
        line, *entry = fetch(bulk).split(b"\n")
        losses = Losses({Loss(code): count for code, count in item.losses.items()})
        index = {INDEXES[item.format]: entry} if entry else {}
        yield Result(item.format, item.split, Written([line], [losses], index, totals=item.totals))


def _rank(item: Candidate) -> tuple[int, str, str, str]:
    return -item.totals.get(TURNS_TAUGHT, 0), item.started_at, item.trace_id, item.id
