"""`atif`: one ATIF document per trace, with its other conversations embedded."""

import msgspec

from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.outputs.base import Output, Reader, Trace, Written
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import ROW_KEY, Row


def document_of(conversations: list[Conversation]) -> AtifTrajectory:
    """A copy of the main trajectory, with the trace id and each conversation's row in `extra`."""
    copies: dict[int, AtifTrajectory] = {}
    for conversation in reversed(conversations):
        row, trajectory = conversation.row, conversation.trajectory
        extra = (trajectory.extra or {}) | {ROW_KEY: row.as_json(trajectory.losses)}
        if conversation is conversations[0]:
            extra[slots.TRACE_ID] = row.trace_id
        children = [copies[id(child)] for child in trajectory.subagent_trajectories or ()]
        copies[id(trajectory)] = trajectory.model_copy(
            update={"extra": extra, "subagent_trajectories": children or None}
        )
    return copies[id(conversations[0].trajectory)]


def _write(trace: Trace) -> Written:
    line = document_of(trace.conversations).to_json().encode()
    return Written([line], [trace.conversations[0].trajectory.all_losses()])


class Extra(msgspec.Struct, gc=False):
    """A trajectory's `extra`, of which only the row is read."""

    row: Row | None = msgspec.field(name=ROW_KEY, default=None)


class _Document(msgspec.Struct, gc=False):
    extra: Extra
    subagent_trajectories: list[_Document] = []

    def rows(self) -> list[Row]:
        own = [self.extra.row] if self.extra.row else []
        return own + [row for child in self.subagent_trajectories for row in child.rows()]


def _rows(line: bytes) -> list[Row]:
    return msgspec.json.decode(line, type=_Document).rows()


OUTPUT = Output(
    _write, lambda: {"atif": AtifTrajectory.model_json_schema()}, Reader(_rows, AtifTrajectory.model_validate, rank=1)
)
