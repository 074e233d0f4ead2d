"""One trace's part of a conversation, unpacked."""

from functools import cache, lru_cache

import msgspec
from pydantic import TypeAdapter

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import AtifAgent, AtifContent, AtifStep, new_agent, new_observation, new_result
from spanloom.joining.marks import is_sound, plain, seconds
from spanloom.joining.packing import PackedTrace
from spanloom.joining.posts import Link
from spanloom.losses import BREAKS_TRANSCRIPT, Loss, Losses
from spanloom.rows.models import Row

_decode_row = msgspec.json.Decoder(Row).decode


@cache
def _steps_type() -> TypeAdapter[list[AtifStep]]:
    return TypeAdapter(list[AtifStep])


def _decode_steps(steps: list[bytes]) -> list[AtifStep]:
    return _steps_type().validate_python(jsonio.decode(b"[%s]" % b",".join(steps)))


@lru_cache(maxsize=32)
def _decode_agent(data: bytes) -> AtifAgent:
    """Most traces have the same tools, which are then held once."""
    return new_agent(**jsonio.decode(data))


class Part:
    """Positions are those of the whole conversation, though the steps before `skipped` are not decoded."""

    is_sound: bool
    is_fit: bool
    """Whether its replies may be taught, as far as its row shows."""

    def __init__(self, trace_id: str, number: int, trace: PackedTrace, links: list[Link]) -> None:
        packed, self.grounds, self.is_faulted = trace.conversations[number], trace.grounds, trace.is_faulted
        self.key, self.row, self.agent = (trace_id, number), _decode_row(packed.row), _decode_agent(packed.agent)
        self.ids, self.passes, self.replies = packed.ids, packed.passes, packed.replies
        self.fingerprints, self.start = packed.fingerprints, seconds(self.row.started_at)
        self.losses = Losses({Loss(code): count for code, count in packed.losses.items()})
        # A response id is certain. Otherwise the latest reply that was found counts.
        self.link = max(links, key=lambda link: (link.address[2] < 0, link.address[2]), default=None)
        self.skipped = self.link.address[2] if self.link and self.link.replaces_history else 0
        prompts = [position for position in packed.prompts if position < self.skipped]
        steps = _decode_steps([packed.steps[position] for position in prompts] + packed.steps[self.skipped :])
        self._steps, self.length = steps[len(prompts) :], len(packed.steps)
        self._prompts = list(zip(prompts, steps, strict=False))
        self._prompts += [(at, self._steps[at - self.skipped]) for at in packed.prompts[len(prompts) :]]
        # A long history must not stay in memory as a list of positions either.
        self.replies = self.replies._replace(history=[at for at in self.replies.history if at >= self.skipped])
        self._judge()

    def steps(self, start: int, stop: int) -> list[AtifStep]:
        return self._steps[max(start - self.skipped, 0) : max(stop - self.skipped, 0)]

    def step(self, position: int) -> AtifStep:
        return self._steps[position - self.skipped]

    def prompts(self, stop: int) -> dict[bytes, AtifStep]:
        """The system steps before a position, by their text."""
        return {plain(step.message): step for position, step in self._prompts if position < stop}

    def _judge(self) -> None:
        self.is_sound = is_sound(self.row, self.losses)
        self.is_fit = self.is_sound and self.row.status == "ok" and not self.row.side_call

    def lose_history(self) -> None:
        """For a part whose history was not decoded, and whose parent turns out not to be at hand."""
        self.losses.add(Loss.CONTENT_MISSING)
        self.row.status = "failed" if self.row.status == "failed" else "incomplete"
        self._judge()

    def resolve(self, loss: Loss, count: int) -> None:
        """Take back a loss that joining made up for."""
        if (left := self.losses.pop(loss, 0) - count) > 0:
            self.losses[loss] = left
        if self.row.status == "incomplete" and BREAKS_TRANSCRIPT.isdisjoint(self.losses):
            self.row.status = "ok"
        self._judge()

    def answer_calls(self, caller: AtifStep, inputs: list[AtifStep]) -> tuple[AtifStep | None, list[AtifStep]]:
        """A trace may begin with the results of calls that the response it names has made.

        Returns `caller` with those results, and the other inputs. If they do not match its calls, nothing changes.
        """
        call_ids = [call.tool_call_id for call in caller.tool_calls or ()]
        if not call_ids or self.losses.get(Loss.RESULT_ORPHANED, 0) < len(call_ids):
            return None, inputs
        results: list[tuple[object, AtifContent | None]] = []
        used: set[int] = set()
        for step in inputs:
            if len(results) >= len(call_ids):
                break
            if step.source == "user":  # A chat row holds a result without its call as a user message, with no id.
                results.append(((step.extra or {}).get(slots.ORPHAN_CALL_ID), step.message))
            elif step.source == "agent" and step.observation and not (step.message or step.tool_calls):
                own = step.observation.results
                results += [((each.extra or {}).get(slots.ORPHAN_CALL_ID), each.content) for each in own]
            else:
                continue
            used.add(id(step))
        named = [str(call_id) for call_id, _ in results if call_id]
        if len(results) != len(call_ids) or (named and sorted(named) != sorted(call_ids)):
            return None, inputs
        answers = [
            new_result(source_call_id=call_id, content=content)
            for call_id, (_, content) in zip(named or call_ids, results, strict=True)
        ]
        self.resolve(Loss.RESULT_ORPHANED, len(answers))
        answered = caller.model_copy(update={"observation": new_observation(results=answers)})
        return answered, [step for step in inputs if id(step) not in used]
