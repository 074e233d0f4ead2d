"""The steps of one reconstructed conversation, call by call."""

from spanloom.formats.otel import NEVER, OtelSpan, OtelToolCallResponsePart
from spanloom.losses import Losses
from spanloom.reconstruct.calls import Call, Prompt, prompt_texts, same_prompt
from spanloom.reconstruct.conversations import Conversation
from spanloom.reconstruct.messages_to_steps import StepWriter, ToolUse
from spanloom.reconstruct.span_details import describe


class Transcript:
    """The ATIF steps of one conversation, while they are being written."""

    __slots__ = ("by_tool_span", "conversation", "losses", "made_by", "writer")

    def __init__(self, conversation: Conversation, trace_id: str) -> None:
        self.conversation, self.losses = conversation, Losses()
        self.writer = StepWriter(f"{trace_id}/{conversation.calls[0].span.span_id}", self.losses)
        self.made_by: dict[ToolUse, int] = {}  # The position of the model call that made each tool call.
        self.by_tool_span: dict[str, ToolUse] = {}


def _new_prompt(call: Call, prompted: Call | None) -> Prompt:
    """The system messages that the last prompt lacks. An instruction that is also sent as a message counts once."""
    if prompted is None and (len(call.prompt) == 1 or call.facts.ordinal is not None):
        return call.prompt
    if prompted and same_prompt(call, prompted):
        return []
    known = prompt_texts(prompted.prompt) if prompted else []
    texts = prompt_texts(call.prompt)
    repeated = bool(call.span.system_instructions) and texts[1:2] == texts[:1]
    return [entry for entry, text in list(zip(call.prompt, texts, strict=True))[repeated:] if text not in known]


def write_steps(transcript: Transcript, spans: dict[str, OtelSpan]) -> None:
    writer, losses, steps = transcript.writer, transcript.losses, transcript.writer.steps
    prompted: Call | None = None
    input_losses = Losses()
    for number, call in enumerate(transcript.conversation.calls):
        for message in call.late_results:
            if type(part := message.parts[-1]) is OtelToolCallResponsePart:
                writer.answer(part, late=True)
        if call.prompt and (prompted is None or call.prompt != prompted.prompt):
            for role, parts in _new_prompt(call, prompted):
                writer.input_step(role, parts)
            prompted = prompted if prompted and call.input_gap and same_prompt(call, prompted) else call
        writer.write(call.new_input)
        if call.input_losses:  # A history that is sent again repeats its faults, which are counted once.
            (input_losses.extend if call.new_input is call.history else input_losses.cover)(call.input_losses)
        if call.input_gap and not (call.retried and not call.new_input):
            losses.add(call.input_gap)
        if call.losses:
            losses.extend(call.losses)
        if not call.reply and not _is_a_turn(call):
            continue
        if call.reply_gap and not call.retried and (call.reply or not call.failed):
            losses.add(call.reply_gap, call.facts.ordinal is None)
        first, earlier_uses = len(steps), len(writer.tool_uses)
        writer.write(call.reply, one_turn=True, answerable=not call.retried)
        last = len(steps) - 1
        while last >= first and steps[last].source != "agent":
            last -= 1
        if last < first:
            writer.agent_step([])
            last = -1
        describe(steps[last], call, spans, losses)
        for at in range(earlier_uses, len(writer.tool_uses)):
            transcript.made_by[writer.tool_uses[at]] = number
    if input_losses:
        losses.extend(input_losses)


def _is_a_turn(call: Call) -> bool:
    """Whether a span with no output stands for a call, and not only for input that no model has answered yet."""
    evidence = call.failed or call.start is not NEVER or call.span.output_messages is not None
    return evidence or bool(call.facts.model or call.facts.requested_model) or call.facts.tokens.prompt is not None
