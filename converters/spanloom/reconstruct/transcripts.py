"""The steps of one reconstructed conversation, call by call."""

from copy import copy

from spanloom.formats.otel import NEVER, OtelSpan, OtelToolCallResponsePart
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call, Prompt, prompt_texts, same_prompt, texts_in
from spanloom.reconstruct.conversations import Conversation
from spanloom.reconstruct.messages_to_steps import StepWriter, ToolUse
from spanloom.reconstruct.span_details import describe
from spanloom.spans.facts import facts_of
from spanloom.spans.tools import read_tools


class Transcript:
    """The ATIF steps of one conversation, while they are being written."""

    __slots__ = ("by_tool_span", "conversation", "filled", "first_uses", "losses", "made_by", "writer")

    def __init__(self, conversation: Conversation, trace_id: str) -> None:
        self.conversation, self.losses = conversation, Losses()
        self.writer = StepWriter(f"{trace_id}/{conversation.calls[0].span.span_id}", self.losses)
        self.made_by: dict[ToolUse, int] = {}  # The position of the model call that made each tool call.
        self.first_uses: list[int] = []  # For each model call, how many tool calls came before its new input.
        self.filled: list[ToolUse] = []  # The tool calls that had no result until a tool span was matched.
        self.by_tool_span: dict[str, ToolUse] = {}


def _new_prompt(call: Call, prompted: Call | None, reminders: set[str]) -> Prompt:
    """The system messages that are new to the conversation. A window may open at one of its earlier `reminders`."""
    if prompted and same_prompt(call, prompted):
        return []
    known = set(prompt_texts(prompted.prompt)) if prompted else set()
    entries = zip(call.prompt, prompt_texts(call.prompt), strict=True)
    return [entry for entry, text in entries if text not in known and text not in reminders]


def _take_from_agents(calls: list[Call]) -> None:
    """Give an agent's calls the prompt and the tools on its span, where none of them records its own."""
    by_agent: dict[str, list[Call]] = {}
    for call in calls:
        if call.agent:
            by_agent.setdefault(call.agent.span_id, []).append(call)
    for own in by_agent.values():
        if (agent := own[0].agent) is None:
            continue
        if not any(call.prompt or call.input_gap for call in own):
            prompt = Call(agent, facts_of(agent), None, own[0].splitter).prompt
            for call in own:
                call.prompt = prompt
        tools, recorded = facts_of(agent).tools, next((call.facts.tools for call in own if call.facts.tools), None)
        if tools and (not recorded or _adds_schemas(tools, recorded)):
            for call in own:
                call.facts = copy(call.facts)
                call.facts.tools = tools


def _adds_schemas(recorded: object, bare: object) -> bool:
    """Whether two lists name the same tools, and only the first has their parameters."""
    if recorded == bare or any(each.get("function", each).get("parameters") for each in read_tools(bare, Losses())):
        return False
    names = [
        {each.get("function", each).get("name") for each in read_tools(tools, Losses())} for tools in (recorded, bare)
    ]
    return names[0] >= names[1]


def write_steps(transcript: Transcript, spans: dict[str, OtelSpan]) -> None:
    writer, losses, steps = transcript.writer, transcript.losses, transcript.writer.steps
    prompted: Call | None = None
    input_losses = Losses()
    calls, reminders, searched = transcript.conversation.calls, set[str](), 0
    if transcript.conversation.kind != "side" and calls[-1].agent and calls[0].facts.ordinal is None:
        _take_from_agents(calls)
    has_borrowed = False  # Once a prompt is known to change, one that was not recorded cannot be guessed.
    for number, call in enumerate(calls):
        has_borrowed = has_borrowed or call.prompt_is_borrowed
        transcript.first_uses.append(len(writer.tool_uses))
        for message in call.late_results:
            if type(part := message.parts[-1]) is OtelToolCallResponsePart:
                writer.answer(part, late=True)
        if call.prompt and (prompted is None or call.prompt != prompted.prompt):
            prompt = call.prompt
            if number:
                for earlier in calls[searched:number] if call.facts.ordinal is None else ():
                    reminders.update(texts_in([each for each in earlier.new_input if each.role == "system"]))
                prompt, searched = _new_prompt(call, prompted, reminders), number
                if prompt and prompted and (has_borrowed or _follows_lost_turn(call)):
                    losses[Loss.READING_UNCERTAIN] = 1
            for role, parts in prompt:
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


def _follows_lost_turn(call: Call) -> bool:
    """Whether its history has a reply that no span records, and whose prompt is therefore unknown."""
    return call.facts.ordinal is None and any(message.role == "assistant" for message in call.new_input)


def _is_a_turn(call: Call) -> bool:
    """Whether a span with no output stands for a call, and not only for input that no model has answered yet."""
    evidence = call.failed or call.start is not NEVER or call.span.output_messages is not None
    return evidence or bool(call.facts.model or call.facts.requested_model) or call.facts.tokens.prompt is not None
