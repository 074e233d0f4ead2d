"""OTel messages to ATIF steps. A result is linked to its call by id, or else by order."""

from typing import Final, Literal

from spanloom.formats import slots
from spanloom.formats.atif import (
    AtifContent,
    AtifObservationResult,
    AtifStep,
    AtifToolCall,
    new_observation,
    new_result,
    new_step,
)
from spanloom.formats.content import simplest, tool_call
from spanloom.formats.otel import (
    OtelCompactionPart,
    OtelMessage,
    OtelPart,
    OtelReasoningPart,
    OtelRefusalPart,
    OtelTextPart,
    OtelToolCallPart,
    OtelToolCallResponsePart,
)
from spanloom.formats.pairing import pair_by_order
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.pieces import is_positional
from spanloom.reconstruct.step_content import as_json, content_part, finite, result_content
from spanloom.spans.places import MASKS

_NEVER_NAN: Final = frozenset({str, int, bool, type(None)})
_SOURCES: Final[dict[str, Literal["user", "system"]]] = {"user": "user", "system": "system", "developer": "system"}


class ToolUse:
    """A tool call, and its result once there is one."""

    def __init__(self, call: AtifToolCall, step: AtifStep, recorded_id: str | None) -> None:
        self.call = call
        self.step = step
        self.recorded_id = recorded_id
        self.result: AtifObservationResult | None = None
        self.has_span = False


def observe(step: AtifStep, result: AtifObservationResult) -> AtifObservationResult:
    if step.observation is None:
        step.__dict__["observation"] = new_observation(results=[result])  # Far quicker than through pydantic.
    else:
        step.observation.results.append(result)
    return result


class StepWriter:
    """Appends one conversation's messages to a list of steps."""

    __slots__ = (
        "_agent_step",
        "_ids_are_positions",
        "_open",
        "_role",
        "_turn",
        "_waiting",
        "losses",
        "seed",
        "steps",
        "tool_uses",
    )

    def __init__(self, seed: str, losses: Losses) -> None:
        self.seed, self.losses = seed, losses
        self.steps: list[AtifStep] = []
        self.tool_uses: list[ToolUse] = []
        self._open: dict[str | None, list[ToolUse]] = {}  # By recorded id: the calls of the last step that used it.
        self._agent_step: AtifStep | None = None
        self._turn: list[ToolUse] = []  # The calls of that step.
        self._waiting: list[OtelToolCallResponsePart] = []  # Results after it that no id links to a call.
        self._ids_are_positions = False
        self._role = ""  # That of the last message with input.

    def write(self, messages: list[OtelMessage], *, one_turn: bool = False, answerable: bool = True) -> None:
        """`one_turn`: assistant messages in a row are items of one reply, even if each of them is text."""
        turn: list[OtelPart] | None = None
        for message in messages:
            role, parts = message.role, message.parts
            if turn is not None and (role != "assistant" or (not one_turn and _starts_over(turn, parts))):
                self.agent_step(turn, answerable)
                turn = None
            if role == "assistant":
                turn = parts if turn is None else turn + parts
                continue
            self._role = role
            if len(parts) == 1 and type(part := parts[0]) is OtelToolCallResponsePart:
                self.answer(part)
            else:
                self.input_step(role, parts)
        if turn is not None:
            self.agent_step(turn, answerable)
        if self._waiting:
            self._pair_waiting()

    def input_step(self, role: str, parts: list[OtelPart]) -> None:
        extra: Json | None = {slots.ORIGINAL_ROLE: role} if role == "developer" else None
        content: AtifContent
        if len(parts) == 1 and type(part := parts[0]) is OtelTextPart:
            content = part.content
        else:
            said = [part for part in parts if not self._stands_alone(part)]
            if parts and not said:
                return
            content, others = self._content(said)
            if others:
                extra = (extra or {}) | {slots.NON_TEXT_PARTS: others}
        if self._waiting:
            self._pair_waiting()
        if role not in _SOURCES:
            self.losses.add(Loss.MESSAGE_INVALID)
            return
        if content in MASKS:
            self.losses.add(Loss.CONTENT_MISSING)
        self.steps.append(new_step(step_id=len(self.steps) + 1, source=_SOURCES[role], message=content, extra=extra))

    def _stands_alone(self, part: OtelPart) -> bool:
        """If the part is a result or a compaction, write it by itself and return True."""
        if type(part) is OtelToolCallResponsePart:
            self.answer(part)
        elif type(part) is OtelCompactionPart:
            self._pair_waiting()
            extra: Json = {slots.CONTEXT_MANAGEMENT: {"type": "compaction", "boundary": "replace"}}
            summary = part.content if isinstance(part.content, str) else ""
            extra[slots.COMPACTION] = [as_json(part)]
            self.steps.append(new_step(step_id=len(self.steps) + 1, source="system", message=summary, extra=extra))
        else:
            return False
        return True

    def _content(self, parts: list[OtelPart]) -> tuple[AtifContent, list[Json]]:
        read = [(part, content_part(part, self.losses)) for part in parts]
        others = [as_json(part) for part, content in read if content is None]
        return simplest([content for _, content in read if content is not None]), others

    def agent_step(self, parts: list[OtelPart], answerable: bool = True) -> None:
        """One step; or more, where a result or compaction among the parts closes the turn."""
        if self._waiting:
            self._pair_waiting()
        said: list[OtelPart] = []
        thoughts, calls = [], []
        for part in parts:
            if type(part) is OtelToolCallPart:
                calls.append(part)
            elif type(part) is OtelReasoningPart:
                thoughts.append(part.content)
            elif type(part) is OtelToolCallResponsePart or type(part) is OtelCompactionPart:
                self._write_divided(parts, answerable)
                return
            else:
                said.append(part)
        extra: Json = {}
        content: AtifContent = ""
        if len(said) == 1 and type(only := said[0]) is OtelTextPart:
            content = only.content
        elif said:
            content, others = self._content(said)
            if others:
                extra[slots.NON_TEXT_PARTS] = others
            spoken = {type(part) for part in said if getattr(part, "content", True)}
            if spoken == {OtelRefusalPart}:
                extra[slots.REFUSAL] = True
        if content in MASKS:
            self.losses.add(Loss.CONTENT_MISSING)
        reasoning = None
        if thoughts:
            readable = [thought for thought in thoughts if thought not in ("", "[encrypted reasoning]", "[REDACTED]")]
            reasoning = "\n".join(readable) or None
            if len(readable) < len(thoughts):
                self.losses.add(Loss.REASONING_DROPPED)
                extra[slots.ENCRYPTED_REASONING] = True
        made: list[AtifToolCall] = []
        self._agent_step = step = new_step(
            step_id=len(self.steps) + 1,
            source="agent",
            message=content,
            reasoning_content=reasoning,
            tool_calls=made if calls else None,
            extra=extra or None,
        )
        self.steps.append(step)
        self._turn, self._ids_are_positions = [], False
        if calls:
            made += self._issue(calls, step, answerable)

    def _write_divided(self, parts: list[OtelPart], answerable: bool) -> None:
        turn: list[OtelPart] = []
        for part in parts:
            if type(part) is not OtelToolCallResponsePart and type(part) is not OtelCompactionPart:
                turn.append(part)
                continue
            if turn:
                self.agent_step(turn, answerable)
            turn = []
            self._stands_alone(part)
        if turn:
            self.agent_step(turn, answerable)

    def _issue(self, parts: list[OtelToolCallPart], step: AtifStep, answerable: bool) -> list[AtifToolCall]:
        calls: list[AtifToolCall] = []
        by_id: dict[str | None, list[ToolUse]] = {}
        for part in parts:
            call_id = recorded = part.id or None
            if call_id is None or call_id in by_id:
                self.losses.add(Loss.CALL_ID_INVENTED)
                call_id = f"call_{make_id(self.seed, step.step_id, len(calls), length=24)}"
            arguments = part.arguments
            if type(arguments) is dict:
                for value in arguments.values():
                    if type(value) not in _NEVER_NAN:
                        arguments = finite(arguments, self.losses)
                        break
            calls.append(call := tool_call(call_id, part.name, arguments, self.losses))
            if answerable:
                self.tool_uses.append(use := ToolUse(call, step, recorded))
                by_id.setdefault(recorded, []).append(use)
                self._turn.append(use)
                if is_positional(call_id, part.name):
                    self._ids_are_positions = True
        self._open |= by_id
        return calls

    def _only_call_named(self, part: OtelToolCallResponsePart) -> ToolUse | None:
        """For a result with no id: the unanswered call with its tool name, if there is exactly one."""
        name = getattr(part, "name", None)
        named = [each for each in self._open.get(None, [])[:64] if each.call.function_name == name and not each.result]
        return named[0] if len(named) == 1 else None

    def _call_of(self, part: OtelToolCallResponsePart) -> ToolUse | None:
        if not part.id:
            return self._only_call_named(part)
        calls = self._open.get(part.id)
        while calls and len(calls) > 1 and calls[0].result:  # Calls that share an id are answered in turn.
            del calls[0]
        return calls[0] if calls else None

    def answer(self, part: OtelToolCallResponsePart, *, late: bool = False) -> None:
        """Attach a result to its call. A `late` one, found in an edited history, is used only if the call has none."""
        use = self._call_of(part)
        if late:
            if use and not use.result:
                self._attach(part, use)
        elif (use is None or self._ids_are_positions) and self._turn and self.steps[-1] is self._agent_step:
            self._waiting.append(part)
        else:
            self._attach(part, use)

    def _pair_waiting(self) -> None:
        """Give the waiting results to the last turn's open calls in order, if their numbers agree."""
        parts, self._waiting = self._waiting, []
        uses, names = [use for use in self._turn if not use.result], [getattr(part, "name", None) for part in parts]
        if not any(part.id or part.response not in ("", None) for part in parts) and not any(names):
            return  # They only mark the place of results that the tracer could not write. Tool spans may have those.
        tools = [use.call.function_name for use in uses]
        has_same_ids = {part.id for part in parts} == {use.recorded_id for use in uses} and parts[0].id
        order = None if has_same_ids else pair_by_order(tools, names)
        for at, part in enumerate(parts):
            self._attach(part, uses[order[at]] if order else self._call_of(part))
        if order:
            self.losses.add(Loss.RESULT_PAIRED, len(parts))
            # `tool` messages may come in any order. If their ids were wiped, calls to one tool cannot be told apart.
            were_wiped = parts[0].id == "" and not uses[0].recorded_id and self._role == "tool"
            if were_wiped and not any(names) and len(set(tools)) < len(tools):
                self.losses[Loss.READING_UNCERTAIN] = 1

    def _attach(self, part: OtelToolCallResponsePart, use: ToolUse | None) -> None:
        call_id, content = part.id, part.response
        if type(content) is not str:
            content = result_content(content, self.losses)
        if content in MASKS:
            self.losses.add(Loss.CONTENT_MISSING)
        extra = {slots.STATUS: "error"} if part.is_error else None
        if use is None:
            self.losses.add(Loss.RESULT_ORPHANED)
            self._orphan(content, (extra or {}) | {slots.ORPHAN_CALL_ID: call_id or None})
        elif use.result is None or use.result.content != content:
            result = new_result(source_call_id=use.call.tool_call_id, content=content, extra=extra)
            if use.result is None:
                use.result = result
            observe(use.step, result)

    def _orphan(self, content: AtifContent, extra: Json) -> None:
        """Keep a result that has no call on the agent step just before it. If there is none, make it a user step."""
        if self.steps and self.steps[-1] is self._agent_step:
            observe(self.steps[-1], new_result(content=content, extra=extra))
        else:
            self.steps.append(new_step(step_id=len(self.steps) + 1, source="user", message=content, extra=extra))


def _starts_over(turn: list[OtelPart], parts: list[OtelPart]) -> bool:
    """Whether an assistant message in a history is a new turn, and not the rest of one that was split."""
    kinds = set(map(type, turn))
    if OtelToolCallPart in kinds or kinds == {OtelReasoningPart}:
        return False
    opening = next((part for part in parts if type(part) is not OtelTextPart or part.content), None)
    return type(opening) is not OtelToolCallPart
