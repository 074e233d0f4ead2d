"""The input, instructions and output of a span in normal form, from the best attribute that holds each."""

from typing import Final

from spanloom.formats.otel import OtelMessage, OtelPart
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import INDEXED, remove
from spanloom.spans.bodies import fill_from_request, fill_from_response, note_finish_reason
from spanloom.spans.history import HistoryReader, read_cut
from spanloom.spans.normal import INPUT, OUTPUT, Recorded
from spanloom.spans.places import Found, find_entries, holds_call_data, search
from spanloom.spans.values import as_object, first_of, parsed
from spanloom.spans.vocabulary import Vocabulary

_PROMPT_ROLES: Final = ("system", "developer")


Content = tuple[list[OtelMessage] | None, list[OtelPart] | None, list[OtelMessage] | None]
"""The input, the instructions and the output."""


def read_content(span: Recorded, history: HistoryReader, vocabulary: Vocabulary, *, bare: bool) -> Content:
    """The attributes that are read are taken out of the span.

    Args:
        bare: Whether text that is not shaped like messages counts as speech, as it does on a known model call.
    """
    asked = _read_input(span, history, vocabulary, bare=bare)
    has_prompt = bool(asked and asked[0].role in _PROMPT_ROLES)
    answered = _read_output(span, history, vocabulary, bare=bare, has_prompt=has_prompt)
    found = span.found
    if (bare or answered) and not vocabulary.bodies.isdisjoint(found):
        _read_other_bodies(span, vocabulary, has_prompt=has_prompt)
    if answered and (reason := answered[-1].finish_reason) and "finish_reasons" in found and "choices" not in found:
        note_finish_reason(span, reason)
    if "instructions" not in found:
        return asked, None, answered
    for spelling in vocabulary.spellings["instructions"]:
        remove(span.attributes, spelling)
    return asked, history.read_instructions(found["instructions"], span.input_losses), answered


def _dropped(span: Recorded, count: str, other_spelling: str) -> bool:
    raw = span.raw
    return (count in raw or other_spelling in raw) and first_of(raw, count, other_spelling) not in (None, 0, "0")


def _read_input(
    span: Recorded, history: HistoryReader, vocabulary: Vocabulary, *, bare: bool
) -> list[OtelMessage] | None:
    losses, messages = Losses(), None
    # A tracing SDK drops attributes and events past a limit. A list that is spread over many then lacks its end.
    capped = _dropped(span, "dropped_attributes_count", "droppedAttributesCount")
    if capped and INDEXED not in span.found:
        span.set("dropped", True)
        capped = False
    if not capped and (entries := history.whole_list(span.found.get(INPUT), is_input=True)):
        messages = history.read_input(entries, losses)
        remove(span.attributes, INPUT)
    elif best := search(span.found, vocabulary, "user", losses, bare=bare, capped=capped):
        found = _take(span, *best, losses)
        messages = read_cut(found.entries, "user", losses) if found.cut else history.read_input(found.entries, losses)
        losses.add(Loss.INPUT_CUT, found.cut)
        if found.body:
            fill_from_request(span, found.body)
        if best[0].startswith("span.events") and _dropped(span, "dropped_events_count", "droppedEventsCount"):
            span.set("dropped", True)
    if losses:
        span.input_losses.cover(losses)
    return messages


def _read_output(
    span: Recorded, history: HistoryReader, vocabulary: Vocabulary, *, bare: bool, has_prompt: bool
) -> list[OtelMessage] | None:
    losses = span.output_losses
    if entries := history.whole_list(span.found.get(OUTPUT)):
        remove(span.attributes, OUTPUT)
        return history.read_output(entries, losses)
    best = search(span.found, vocabulary, "assistant", losses, bare=bare)
    if best is None:
        return None
    found = _take(span, *best, losses)
    if found.body:
        fill_from_response(span, found.body, found.entries, has_prompt=has_prompt)
        if found.alternatives and len(found.entries) > 1:
            span.fill("choices", len(found.entries))
    if not found.cut:
        return history.read_output(found.entries, losses)
    losses.add(Loss.ANSWER_CUT)
    return read_cut(found.entries, "assistant", losses)


def _take(span: Recorded, place: str, found: Found, losses: Losses) -> Found:
    remove(span.attributes, place)
    if found.bare and holds_call_data(span.found[place], is_input=found.entries[0]["role"] == "user"):
        losses[Loss.INPUT_UNREAD] = 1
    if found.missing:
        losses[Loss.CONTENT_MISSING] = 1
    del span.found[place]
    return found


def _read_other_bodies(span: Recorded, vocabulary: Vocabulary, *, has_prompt: bool) -> None:
    """A request or response beside the messages may hold the prompt, the tools or the outcome that they lack."""
    for asked, answered in vocabulary.payloads:
        if asked in vocabulary.bodies and (request := as_object(parsed(span.found.get(asked)))):
            found = find_entries(request, "user", Losses(), expected=False)
            fill_from_request(span, (found and found.body) or request, has_prompt=has_prompt)
            opening = as_object(found.entries[0]) if found and found.entries and not has_prompt else {}
            if opening.get("role") in _PROMPT_ROLES:
                span.fill("instructions", [opening])
        if answered in vocabulary.bodies and (response := as_object(parsed(span.found.get(answered)))):
            found = find_entries(response, "assistant", Losses(), expected=False)
            if found and found.body:
                fill_from_response(span, found.body, found.entries, has_prompt=has_prompt)
