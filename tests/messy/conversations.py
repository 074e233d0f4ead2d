"""Invent a conversation, and say how it reads as a chat row."""

import json
import random
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]

ENDINGS = ("", "", "", " café 東京 🙂", ' "quoted" C:\\tmp', "\nsecond line", " {braces} [1]")
ODD_RESULTS = (0, 7, -1.5, True, False, "", "null", [], {}, [1, "a"], [{"id": 1}], {"0": "a", "1": "b"}, '{"ok": true}')


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class Said:
    """One message, in no dialect."""

    role: str
    text: str = ""
    image: str = ""
    reasoning: str = ""
    refusal: bool = False
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    result: Any = None


class Author:
    """Writes one conversation. Every text holds the author's name, unless a fault makes it repeat itself."""

    def __init__(self, rng: random.Random, name: str, faults: set[str]) -> None:
        self.rng, self.name, self.faults, self.count = rng, name, faults, 0

    def sometimes(self, fault: str, share: float = 0.4) -> bool:
        return fault in self.faults and self.rng.random() < share

    def text(self, kind: str) -> str:
        self.count += 1
        return f"{self.name} {kind} {self.count}{self.rng.choice(ENDINGS)}."

    def question(self) -> Said:
        if self.sometimes("repeated_questions", 0.7):
            return Said("user", f"{self.name} {self.rng.choice(('yes', 'yes', 'go on'))}")
        image = f"https://example.com/{self.name}{self.count}.png" if self.sometimes("images") else ""
        return Said("user", self.text("asks"), image=image)

    def answer(self) -> Said:
        if self.sometimes("repeated_answers", 0.7):
            return Said("assistant", f"{self.name} {self.rng.choice(('OK.', 'OK.', 'Done.'))}")
        return Said("assistant", self.text("answers"), reasoning=self.reasoning(), refusal=self.sometimes("refusals"))

    def reasoning(self) -> str:
        return self.text("thinks") if self.sometimes("reasoning") else ""

    def call(self, position: int) -> Call:
        self.count += 1
        call_id = f"call_{position}" if "reused_ids" in self.faults else f"call_{self.name}{self.count}"
        if self.sometimes("repeated_calls", 0.7):
            return Call(call_id, "poll", {"job": self.name})
        arguments = {"query": self.text("seeks"), "limit": self.rng.choice((1, 2.5, None, [1], 10**25))}
        return Call(call_id, self.rng.choice(("search", "fetch")), arguments)

    def result(self, call: Call) -> Said:
        if self.sometimes("odd_results", 0.7):
            return Said("tool", call_id=call.id, result=self.rng.choice(ODD_RESULTS))
        result = "pending" if call.name == "poll" and self.rng.random() < 0.7 else self.text("finds")
        return Said("tool", call_id=call.id, result=result)

    def tool_round(self) -> list[Said]:
        calls = tuple(self.call(n) for n in range(self.rng.choice((1, 1, 2, 3))))
        text = self.text("says") if self.rng.random() < 0.3 else ""
        return [Said("assistant", text, reasoning=self.reasoning(), calls=calls), *map(self.result, calls)]

    def conversation(self, replies: int) -> list[Said]:
        messages = [self.question()]
        for _ in range(replies - 1):
            if self.rng.random() < 0.5:
                messages += [self.answer(), self.question()]
            elif self.sometimes("interruptions", 0.3):
                messages += [self.tool_round()[0], self.question()]
            else:
                messages += self.tool_round()
            if self.sometimes("reminders", 0.3):
                messages.insert(len(messages) - (messages[-1].role == "user"), Said("system", self.text("reminds")))
            if self.sometimes("extra_questions", 0.3):
                messages.append(self.question())
        return messages + (self.tool_round() if self.sometimes("ends_in_tools") else [self.answer()])


def partial(reply: Said) -> Said:
    """What a stream that broke off had delivered."""
    return replace(reply, text=reply.text[:-2] or "Let me", calls=(), refusal=False)


def result_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, separators=(",", ":"))


def as_expected(said: Said) -> Json:
    if said.role == "tool":
        return {"role": "tool", "tool_call_id": said.call_id, "content": result_text(said.result)}
    if said.image:
        parts = [{"type": "text", "text": said.text}, {"type": "image_url", "image_url": {"url": said.image}}]
        return {"role": said.role, "content": parts}
    calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in said.calls]
    return {"role": said.role, "content": said.text or None} | ({"tool_calls": calls} if calls else {})
