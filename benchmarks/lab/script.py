"""What the scripted model says, whichever API it is asked through."""

import json
from dataclasses import dataclass, field
from pathlib import Path

CONVERSATION = json.loads(Path(__file__).with_name("conversation.json").read_bytes())


@dataclass
class Request:
    """What a client sent, in chat's shapes."""

    messages: list[dict]
    tools: list[str]

    @property
    def agent(self) -> str:
        """`main`, `archivist`, or `aside` for a call that the producer makes for its own ends."""
        system = "".join(message["content"] for message in self.messages if message["role"] == "system")
        if CONVERSATION["archivist"]["system"] in system:
            return "archivist"
        return "main" if CONVERSATION["system"] in system or CONVERSATION["team"]["system"] in system else "aside"


@dataclass
class Call:
    id: str
    name: str
    arguments: dict

    @property
    def text(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)


@dataclass
class Reply:
    """`prompt_tokens` includes the two cache counts, and `completion_tokens` includes `reasoning_tokens`."""

    id: str
    text: str
    prompt_tokens: int
    completion_tokens: int
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""
    reasoning_tokens: int = 0
    cache_read: int = 0
    cache_written: int = 0
    cut: bool = False

    @property
    def ending(self) -> str:
        return "cut" if self.cut else "calls" if self.calls else "answer"


def reply_to(request: Request, *, scenario: str, turn: int, name: str) -> Reply:
    """The agent's reply on its given turn. `name` seeds the ids."""
    part = CONVERSATION["team"] if scenario == "team" else CONVERSATION
    part = CONVERSATION["archivist"] if request.agent == "archivist" else part
    lines = [{"text": "Catalogue question"}] if request.agent == "aside" else part["replies"]
    line = lines[min(turn, len(lines) - 1)]
    reply = Reply(name, line.get("text", ""), prompt_tokens=163 + 58 * turn, completion_tokens=37 + 3 * turn)
    for letter, (tool, arguments) in zip("ab", line.get("calls", ()), strict=False):
        # Some frameworks put a prefix on the names of tools.
        offered = next((each for each in request.tools if each.endswith(tool)), tool)
        reply.calls.append(Call(name + letter, offered, arguments))
    if scenario == "cutoff" and not reply.calls:
        reply.text, reply.cut = reply.text[:58], True
    if scenario == "thinking":
        reply.thinking, reply.reasoning_tokens = f"Step {turn + 1}: what does the catalogue say so far?", 19
        reply.completion_tokens += reply.reasoning_tokens
    if scenario == "cached":
        reply.cache_read, reply.cache_written = (1152, 0) if turn else (0, 1152)
        reply.prompt_tokens += 1152
    return reply


def pieces(text: str) -> list[str]:
    """The text as a stream delivers it."""
    return [text[start : start + 17] for start in range(0, len(text), 17)]
