"""A request that no dialect read, on a span below a model call, which shows that the model was sent something else."""

from spanloom import jsonio
from spanloom.audit.leftovers import holds_messages
from spanloom.audit.signs import Hint, signs_in
from spanloom.formats.otel import OtelMessage, OtelSpan, OtelTextPart, OtelToolCallResponsePart
from spanloom.losses import Losses
from spanloom.reconstruct.calls import Call, prompt_texts
from spanloom.reconstruct.pieces import squeezed
from spanloom.reconstruct.step_content import result_content
from spanloom.spans.messages import read_messages
from spanloom.spans.places import find_entries
from spanloom.spans.printed import read_printed
from spanloom.spans.values import parsed


def _inputs(messages: list[OtelMessage]) -> list[str]:
    """What users, prompts and tools said, without spaces."""
    texts = []
    for message in messages:
        for part in message.parts:
            if type(part) is OtelTextPart and message.role != "assistant":
                texts.append(part.content)
            elif (
                type(part) is OtelToolCallResponsePart and type(text := result_content(part.response, Losses())) is str
            ):
                value = read_printed(parsed(text))
                texts.append(value if type(value) is str else jsonio.canonical(value).decode())
    return [squeezed(text) for text in texts]


def shows_other_input(span: OtelSpan, call: Call) -> bool:
    """Whether the span, which is just below the call's, holds messages with a text or a result that the call lacks."""
    for sign in signs_in(span.attributes):
        if sign.hint is Hint.TEXT and holds_messages(sign):
            found = find_entries(sign.value, "user", Losses(), expected=False)
            if found and not (found.bare or found.cut):
                own = _inputs(call.history)
                others = set(_inputs(read_messages(found.entries, "user", Losses()))).difference(own)
                read = squeezed("".join(prompt_texts(call.prompt))) + "".join(own)  # A client may join or split texts.
                if any(text not in read for text in others):
                    return True
    return False
