"""Run invented conversations, and note each span that a tracer with the given faults would write."""

import json
import random
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .conversations import Author, Call, Json, Said, as_expected, partial
from .dialects import DIALECTS, PLACES, put, spell
from .faults import DAMAGE, UNTIMED, unambiguous
from .layouts import Span


@dataclass
class Thread:
    """A conversation while it runs."""

    author: Author
    parent: Span | None
    messages: list[Said]
    system: str
    depth: int
    told: list[Said] = field(default_factory=list)
    usage: list[tuple[int, int]] = field(default_factory=list)
    status: str | None = "ok"
    calls: int = 0
    last: Span | None = None
    known: int = 0
    """How many of the messages some span has recorded whole."""


class Recorder:
    def __init__(self, rng: random.Random, faults: set[str]) -> None:
        self.rng, self.faults = rng, unambiguous(faults)
        self.spans: list[Span] = []
        self.others: list[Json] = []
        self.now = self.authors = 0
        self.system_apart = rng.random() < 0.4
        self.cap = rng.randint(350 if "wrappers" in self.faults else 150, 900)

    def sometimes(self, fault: str, share: float = 0.4) -> bool:
        return fault in self.faults and self.rng.random() < share

    def open(self, kind: str, parent: Span | None, fields: Json | None = None) -> Span:
        self.now += 1
        self.spans.append(Span(f"{self.rng.getrandbits(64):016x}", parent, kind, self.now, self.now, fields or {}))
        return self.spans[-1]

    def close(self, span: Span) -> None:
        span.end = self.now = self.now + 1

    def thread(self, parent: Span | None, replies: int, depth: int, *, system: bool = False) -> Thread:
        self.authors += 1
        author = Author(self.rng, f"T{self.authors}", self.faults)
        prompt = author.text("rules") if system or self.rng.random() < 0.6 else ""
        messages = author.conversation(replies)
        if "per_turn" in self.faults and messages[0] in messages[2:3]:  # Two such calls would be drafts of one turn.
            messages[0] = replace(messages[0], text=f"{messages[0].text} please")
        return Thread(author, parent, messages, prompt, depth)

    def record(self, replies: int | None = None) -> Json:
        """Record the whole trace, and return what is expected of its main row."""
        root = self.open("trace", None) if "summary" in self.faults or self.rng.random() < 0.5 else None
        agent = self.open("agent", root) if self.rng.random() < 0.6 else None
        replies = replies or self.rng.choice((1, 2, 3, 3, 4, 5, 7))
        main = self.thread(agent or root, replies, 0, system="threads" in self.faults)
        began, first = self.now, len(self.spans)
        expected = self.run(main)
        if "parallel_threads" in self.faults:
            self.run_beside(main, began, self.spans[first:])
        whole = "length_cap" not in self.faults and expected["status"] != "failed"
        for wrapper in filter(None, (agent, root)):
            self.close(wrapper)
            if whole and self.sometimes("summary", 0.8):
                last = max(n for n, said in enumerate(main.messages) if said.role == "assistant")
                asked = main.messages[: self.rng.choice((1, last))]
                wrapper.fields |= self.content(asked, "") | self.reply(main.messages[last])
                wrapper.usage = (expected["prompt_tokens"], expected["completion_tokens"])
        return expected

    def run_beside(self, main: Thread, began: int, spans: list[Span]) -> None:
        """A shorter conversation with the same parent and prompt, which starts before the first call has ended."""
        first = next(span for span in spans if span.kind == "call")
        if main.calls < 2 or first.start != began + 1:
            return
        ended, self.now = self.now, began
        faults, self.faults = self.faults, self.faults - {"retries", "per_turn", "cut_input", "nested_copies"}
        beside = self.thread(main.parent, self.rng.randint(1, main.calls - 1), 2)
        beside.system = main.told[0].text if main.told[0].role == "system" else ""
        if not faults & {"per_turn", "cut_input"}:
            self.others.append({"kind": "side"} | self.run(beside))
        self.faults, self.now = faults, max(self.now, ended)

    def aside(self, kind: str, parent: Span | None, replies: int, depth: int, *, system: bool = False) -> None:
        self.others.append({"kind": kind} | self.run(self.thread(parent, replies, depth, system=system)))

    def run(self, thread: Thread) -> Json:
        messages = thread.messages
        replies = [n for n, said in enumerate(messages) if said.role == "assistant"]
        thread.told += [Said("system", thread.system)] * bool(thread.system)
        seen = 0
        for at in replies:
            last = at == replies[-1]
            if not last and self.sometimes("lost_calls", 0.3):
                continue
            fresh = messages[seen:at]
            if seen and thread.system and self.sometimes("changing_system"):
                thread.system = thread.author.text("rules")
                fresh.insert(sum(said.role == "tool" for said in fresh), Said("system", thread.system))
            thread.told += fresh
            # The call after a damaged one is whole, and repeats what was lost, so that it can be recovered.
            damage = [fault for fault in DAMAGE if thread.known == seen and not last and self.sometimes(fault)]
            if self.faults & {*UNTIMED, "threads"}:
                del damage[1:]
            self.turn(thread, self.history(thread, seen, at), messages[at], damage, last=last)
            seen, thread.calls = at + 1, thread.calls + 1
            thread.known = thread.known if damage else seen
            if thread.status != "failed":
                results = messages[at + 1 : at + 1 + len(messages[at].calls)]
                if messages[at].calls and results[0].role != "tool":
                    thread.status = "incomplete"
                elif messages[at].calls:
                    self.run_tools(thread, messages[at].calls, results, last=last)
            self.run_asides(thread, at)
        if any(a.calls and b.role != "tool" for a, b in pairwise(messages)):
            thread.status = "failed" if thread.status == "failed" else "incomplete"
        told = [as_expected(said) for said in thread.told]
        facts = {"messages": told}
        if "length_cap" in self.faults:
            facts = {"replies": [message for message in told if message["role"] == "assistant"]}
        prompt, completion = map(sum, zip(*thread.usage, strict=True))
        return facts | {"status": thread.status, "prompt_tokens": prompt, "completion_tokens": completion}

    def history(self, thread: Thread, seen: int, at: int) -> list[Said]:
        """What the agent sends for the reply at `at`, when its last call ended with the message before `seen`."""
        messages, known = thread.messages, thread.known
        if "per_turn" in self.faults:
            return messages[seen:at]
        start = self.rng.randrange(known) if known and self.sometimes("window", 0.7) else 0
        sent = []
        for n, said in enumerate(messages[start:at], start):
            if n < known - 1 and said.role == "tool" and self.sometimes("blanking", 0.7):
                said = replace(said, result=self.rng.choice(("[cleared]", "")))
            elif n < known - 1 and said.text and said.role != "system" and self.sometimes("edits", 0.2):
                said = replace(said, text=f"{said.text[:-2]} [shortened]", image="")
            if self.rng.random() < 0.5:
                said = replace(said, reasoning="", refusal=False)
            sent += self.split(said)
        return sent

    def split(self, said: Said) -> list[Said]:
        if not said.calls or not self.sometimes("split_replies", 0.6):
            return [said]
        head = [replace(said, calls=())] if said.text or said.reasoning else []
        return head + [Said("assistant", calls=(call,)) for call in said.calls]

    def style(self) -> tuple[str, str]:
        dialect = self.rng.choice(list(DIALECTS)) if "dialects" in self.faults else "otel"
        return dialect, self.rng.choice(list(PLACES)) if "places" in self.faults else "messages"

    def content(self, sent: list[Said], system: str, *, text: bool = False) -> Json:
        """A call's input; with `text`, as one JSON string that a cap can cut."""
        fields = {}
        if system and self.system_apart:
            parts = [{"type": "text", "content": system}]
            fields["gen_ai.system_instructions"] = self.rng.choice((system, parts, json.dumps(parts)))
        elif system:
            sent = [Said("system", system), *sent]
        if text:
            return fields | {"gen_ai.input.messages": json.dumps(spell(self.rng, sent, self.style()[0]))}
        return fields | put(self.rng, sent, *self.style(), output=False)

    def reply(self, said: Said) -> Json:
        return put(self.rng, self.split(said), *self.style(), output=True)

    def alternatives(self, reply: Said, other: Said, *, last: bool) -> Json:
        """Two sampled answers. The conversation goes on from either; with nothing to show which, from the first."""
        either = not last and not self.faults & {"per_turn", "lost_calls", *DAMAGE}
        answers = self.rng.sample([reply, other], 2) if either else [reply, other]
        if self.rng.random() < 0.5:
            return {"gen_ai.output.messages": spell(self.rng, answers, "otel"), "gen_ai.request.choice.count": 2}
        return {"gen_ai.output": {"choices": [{"message": each} for each in spell(self.rng, answers, "chat")]}}

    def cut(self, fields: Json, key: str, at: int | None = None) -> Json:
        at = at or self.rng.randrange(2, len(fields[key]) - 1)
        return fields | {key: fields[key][:at] + self.rng.choice(("", "...", "... [truncated]"))}

    def turn(self, thread: Thread, sent: list[Said], reply: Said, damage: list[str], *, last: bool) -> None:
        """Record the attempts at one reply."""
        parent = self.open("step", thread.parent) if self.sometimes("wrappers") else thread.parent
        if "blank_calls" in damage:
            thread.told.append(reply)
            self.attempt(thread, parent, {}, failed=False)
            return
        cut_input = "cut_input" in damage
        asked = self.content(sent, thread.system, text=cut_input or "length_cap" in self.faults)
        if cut_input:
            asked = self.cut(asked, "gen_ai.input.messages")
        elif "length_cap" in self.faults and len(asked["gen_ai.input.messages"]) > self.cap:
            asked, thread.status = self.cut(asked, "gen_ai.input.messages", self.cap), None
        answered = self.reply(reply)
        if not damage and not reply.calls and "length_cap" not in self.faults and self.sometimes("alternatives"):
            answered = self.alternatives(reply, Said("assistant", thread.author.text("might")), last=last)
        if "cut_output" in damage:
            key = "gen_ai.output.messages"
            answered = self.cut({key: json.dumps(spell(self.rng, [reply], self.style()[0]))}, key)
        failed = last and self.sometimes("final_failure")
        if failed:
            thread.status, reply = "failed", self.rng.choice((partial(reply), None))
            answered = self.reply(reply) if reply else {}
        elif self.sometimes("token_limit", 0.2):
            thread.status = "incomplete"
            answered["gen_ai.response.finish_reasons"] = [self.rng.choice(("length", "max_tokens"))]
        thread.told += [reply] if reply else []

        copies = []
        while len(copies) < 3 and self.sometimes("nested_copies", 0.5):
            copies.append(self.open("call", parent))
            parent = self.open("step", copies[-1]) if self.rng.random() < 0.3 else copies[-1]
        before = len(thread.usage)
        # Without times, nothing shows which of several failures was the last.
        while self.sometimes("retries", 0.3) and (not failed or self.faults.isdisjoint(UNTIMED)):
            broken = self.reply(partial(reply)) if reply and self.rng.random() < 0.5 else {}
            self.attempt(thread, parent, asked | broken, failed=True)
        self.attempt(thread, parent, asked | answered, failed=failed)
        for copy in reversed(copies):
            self.close(copy)
            intact = not cut_input and "length_cap" not in self.faults
            copy.fields = (self.content(sent, thread.system) if intact else asked) | answered
            copy.failed, copy.usage = failed, self.rng.choice((thread.usage[-1], None))
        if len(copies) == 1 and len(thread.usage) == before + 1:
            self.thin_out(copies[0], self.spans[-1])

    def thin_out(self, outer: Span, inner: Span) -> None:
        """Often only one of two layers captures content, or usage."""
        draw = self.rng.random()
        if draw < 0.3:
            self.rng.choice((outer, inner)).fields = {}
        elif draw < 0.5:
            outer.usage, inner.usage = inner.usage, None

    def attempt(self, thread: Thread, parent: Span | None, fields: Json, *, failed: bool) -> None:
        span = self.open("call", parent, fields)
        span.failed, span.usage = failed, (self.rng.randint(1, 999), self.rng.randint(1, 99))
        thread.usage.append(span.usage)
        thread.last = span
        self.close(span)

    def run_tools(self, thread: Thread, calls: tuple[Call, ...], results: list[Said], *, last: bool) -> None:
        nests = thread.depth < 2 and self.faults & {"calls_in_tools", "subagents"}
        if not nests and "tool_spans" not in self.faults:
            return
        with_ids, parent = self.rng.random() < 0.8, self.rng.choice((thread.parent, thread.parent, thread.last))
        for call, said in zip(calls, results, strict=True):
            # What the tool returned may have been trimmed before the model saw it.
            result = said.result if last or "length_cap" in self.faults else self.rng.choice((said.result, "untrimmed"))
            fields = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.arguments": json.dumps(call.arguments)}
            fields |= {"gen_ai.tool.call.result": result} | ({"gen_ai.tool.call.id": call.id} if with_ids else {})
            tool = self.open("tool", parent, fields)
            if nests and self.sometimes("calls_in_tools", 0.3):
                self.call_in_tool(tool, thread.depth + 1)
            elif nests and self.sometimes("subagents"):
                self.delegate(tool, thread.depth + 1)
            self.close(tool)
        thread.told += results if last else []

    def call_in_tool(self, tool: Span, depth: int) -> None:
        """A model that goes on from a tool call of its own is an agent, though no agent span says so."""
        thread = self.thread(tool, self.rng.choice((1, 1, 4)), depth)
        turns = [said for said in thread.messages if said.role == "assistant"]
        kind = "subagent" if any(said.calls for said in turns[:-1]) else None if turns[-1].calls else "side"
        self.others.append({"kind": kind} | self.run(thread))

    def delegate(self, parent: Span, depth: int) -> None:
        agent = self.open("agent", parent, {"gen_ai.agent.name": self.rng.choice(("researcher", "writer"))})
        self.aside("subagent", agent, self.rng.choice((1, 2, 5)), depth)
        self.close(agent)

    def run_asides(self, thread: Thread, at: int) -> None:
        if thread.depth:
            return
        if self.sometimes("judges", 0.3):
            judge = self.open("judge", self.rng.choice((thread.parent, thread.last)))
            verdict = self.thread(judge, self.rng.choice((1, 1, 3)), 2)
            if self.rng.random() < 0.3 and "per_turn" not in self.faults:
                verdict.messages[0] = self.rng.choice(
                    (thread.messages[0], Said("user", thread.messages[at].text or "?"))
                )
            self.others.append({"kind": "side"} | self.run(verdict))
            self.close(judge)
        if thread.parent and thread.parent.kind == "agent" and self.sometimes("subagents", 0.2):
            self.delegate(thread.parent, 1)
        if thread.calls > 1 and self.sometimes("threads"):
            # Fewer calls than the main thread has, so no retries; and a prompt of its own, which no cut may hide.
            faults, self.faults = self.faults, self.faults - {"retries", "cut_input", "length_cap"}
            self.aside("side", thread.parent, self.rng.randint(1, thread.calls - 1), 2, system=True)
            self.faults = faults
