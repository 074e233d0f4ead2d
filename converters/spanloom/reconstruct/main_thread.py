"""Which of several threads is the user's conversation, and not a classifier, a title or a discarded draft."""

from bisect import bisect_right
from typing import Any, Final

from spanloom import jsonio
from spanloom.formats.otel import NEVER, OtelSpan, OtelTextPart
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, Thread, differ, prompt_texts, same_prompt, texts_in
from spanloom.reconstruct.link import DISTINCTIVE
from spanloom.reconstruct.pieces import ASSISTANT, squeezed
from spanloom.spans.facts import recorded_output

_REACH: Final = 8
"""How many earlier threads, or calls, are looked at for each one, which keeps the work linear."""
_ANSWER_KEYS: Final = frozenset({"answer", "content", "final_output", "output", "reply", "response", "result", "text"})


def _answer_of(call: Call) -> str:
    """The text of its reply. For a reply of several texts, as after a tool that the provider ran, the last."""
    texts = texts_in([message for message in call.reply if message.role == ASSISTANT])
    return texts[-1] if texts and not call.failed else ""


class Answers:
    """The texts that some root or agent spans record as their output."""

    def __init__(self, spans: list[OtelSpan]) -> None:
        self._texts = {text for span in spans for text in _output_texts(span) if text}
        self._long = sorted(text for text in self._texts if len(text) >= DISTINCTIVE)[:_REACH]

    def match(self, call: Call) -> int:
        """2 if the call's reply is one of them, 1 if it is a long reply that one of them contains, else 0."""
        answer = squeezed(_answer_of(call)) if self._texts else ""
        if answer in self._texts:
            return 2
        return int(len(answer) >= DISTINCTIVE and any(answer in text for text in self._long))


def _output_texts(span: OtelSpan) -> list[str]:
    value: Any = recorded_output(span) if span.output_messages is None else None
    for message in span.output_messages or ():
        for part in message.parts if message.role == ASSISTANT else ():
            if type(part) is OtelTextPart and part.content:
                value = part.content
    if value is None:
        return []
    whole = jsonio.as_text(value)
    try:
        pending = [jsonio.decode(whole) if whole.startswith(("{", "[", '"')) else None]
    except (*jsonio.DECODE_ERRORS, RecursionError):
        pending = []
    texts = [whole]
    # In `{"intent": "refund", "answer": "Of course."}`, only the second value is the answer.
    for item in pending:
        if type(item) is str:
            texts.append(item)
        elif type(item) is list:
            pending += item[-1:]
        elif type(item) is dict:
            named = [item[key] for key in item if key in _ANSWER_KEYS]
            others = item.values()
            pending += named or [each for each in others if len(item) == 1 or len(str(each)) >= DISTINCTIVE]
    return [squeezed(text) for text in texts]


def main_of(threads: list[Thread], recorders: list[Answers]) -> Thread:
    """The main one of a scope's threads. `recorders` are tried in turn: the root's output, then the agents'."""
    options = [thread for thread in threads if not thread[-1].is_aside] or threads
    for answers in recorders:
        matches = [answers.match(thread[-1]) for thread in threads]
        if best := max(matches):
            options = [thread for thread, match in zip(threads, matches, strict=True) if match == best]
            options = [thread for thread in options if not thread[-1].is_aside] or options
            break
    if len(options) > 1:
        ended = sorted(options, key=lambda thread: thread[-1].end)
        options = [thread for thread in options if not _is_sent_a_final_reply(thread, ended)] or options
    lengths = [sum(not call.retried for call in thread) for thread in options]
    most = max(lengths)
    longest = [thread for thread, length in zip(options, lengths, strict=True) if length == most]
    longest.sort(key=lambda thread: thread[0].order())
    main = longest[0]
    for thread in longest[1:]:
        if main[0].start < thread[0].start < NEVER and thread[0].start >= main[-1].end:
            main = thread
    return main


def _is_sent_a_final_reply(thread: Thread, ended: list[Thread]) -> bool:
    """Whether the thread starts from another's last reply, as a call that writes a title or a verdict does."""
    first = thread[0]
    at = bisect_right(ended, first.start, key=lambda other: other[-1].end)
    # A fork shares its opening with the thread that it leaves, so it is not sent anything by it.
    senders = [] if first.before else [other[-1] for other in ended[max(at - _REACH, 0) : at] if other is not thread]
    # An agent that has a planner's reply as its own turn is not looking back on it either.
    given = [message for message in first.history if message.role != ASSISTANT] if senders else []
    sent = "\n".join(prompt_texts(first.prompt) + texts_in(given))
    for sender in senders:
        answer = _answer_of(sender).strip()[:100]
        # A label such as `refund` or `SAFE` can be in any input by chance.
        if (" " in answer or not answer.replace("_", "").isalnum() or len(answer) >= DISTINCTIVE) and len(answer) > 2:
            is_quoted = answer in sent or jsonio.dumps(answer).decode()[1:-1] in sent
            if is_quoted and not any(answer in text for text in prompt_texts(sender.prompt) + texts_in(sender.history)):
                return True
    return False


def ends_in_chat(thread: Thread) -> bool:
    """Whether the last call follows an answer, and not a tool call. Only then can it be an afterthought."""
    return len(thread) > 1 and not thread[-2].calls_tools and thread[-1].facts.ordinal is None


def split_afterthought(thread: Thread, recorders: list[OtelSpan]) -> Thread | None:
    """Remove and return the last calls of a thread, if they only look back on a conversation that had ended.

    A judge or a title call that is sent the whole history looks like one more turn. It is not one if an enclosing span
    records the reply before it as its output, or if it has a new system prompt and no new input.
    """
    last = thread[-1]
    answers = Answers([span for span in recorders if span.end_time and span.end_time >= last.end])
    if answers.match(last):
        return None
    for at in range(len(thread) - 1, max(len(thread) - _REACH, 0), -1):
        call, before = thread[at], thread[at - 1]
        if before.gave_no_answer or before.calls_tools or before.reply_gap or call.input_gap:
            continue
        is_other_role = call is last and call.agent is before.agent and call.prompt and not same_prompt(call, before)
        # In a group chat, each speaker comes back to the history with its own prompt.
        is_onlooker = is_other_role and not any(same_prompt(call, each) for each in thread[max(at - _REACH, 0) : at])
        if (answers.match(before) == 2 and _answer_of(last)) or (is_onlooker and not call.new_input):
            rest = thread[at:]
            del thread[at:]
            call.new_input, last.is_aside = call.history, True
            call.losses.pop(Loss.TURN_JOINED, None)
            return rest
        if is_other_role and _is_set_up_differently(before, call):
            call.losses[Loss.READING_UNCERTAIN] = 1
    return None


def _is_set_up_differently(before: Call, call: Call) -> bool:
    one, other = before.facts, call.facts
    return differ(one.requested_model, other.requested_model) or bool(one.tools and not other.tools)
