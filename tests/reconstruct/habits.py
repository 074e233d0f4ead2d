"""Traces of applications that rework a history between calls, with the true conversation known.

Every turn has a mark, such as `Q1` or `A2`, by which it is known in a row however it was reworded.
"""

import json
import re
from random import Random

from tests.cases.build import answer, call, result, system, user

SAID = "assistant"


def _reworded(history, role, change, keep=0):
    """Change the text of each message in one role, except among the last `keep` messages."""
    old = len(history) - keep
    return [
        each | {"content": change(each["content"])} if each["role"] == role and each["content"] and at < old else each
        for at, each in enumerate(history)
    ]


def _asked_at(history):
    """The position of the user's latest question."""
    return max((at for at, each in enumerate(history) if re.match(r"Q\d", each["content"] or "")), default=0)


def _from(history, start):
    """The messages from `start` on, or from the call that a result there answers."""
    start = max(start, 0)
    while start and history[start]["role"] == "tool":
        start -= 1
    return history[start:]


def _summarised(make):
    def habit(history, _):
        start = max(len(history) - 3, 0) // 6 * 6
        return [make(f"Summary of {start} messages."), *_from(history, start)] if start else history

    return habit


def _old_tools_removed(history, _):
    at = _asked_at(history)
    return [each for each in history[:at] if each["role"] != "tool" and "tool_calls" not in each] + history[at:]


def _old_arguments_shortened(history, _):
    def shortened(each):
        return [use | {"function": use["function"] | {"arguments": '{"cut":1}'}} for use in each["tool_calls"]]

    old = [each | {"tool_calls": shortened(each)} if "tool_calls" in each else each for each in history[:-3]]
    return old + history[-3:]


def _results_reversed(history, _):
    changed = []
    for each in history:
        changed.insert(len(changed) - (each["role"] == "tool" == changed[-1]["role"]) if changed else 0, each)
    return changed


def _calls_split(history, _):
    changed = list(history)
    for at, each in reversed(list(enumerate(history))):
        if len(uses := each.get("tool_calls", ())) == 2:
            second = answer(None) | {"tool_calls": uses[1:]}
            changed[at : at + 2] = [each | {"tool_calls": uses[:1]}, history[at + 1], second]
    return changed


def _roles_merged(history, _):
    changed = []
    for each in history:
        if changed and each["role"] == changed[-1]["role"] == "user":
            each = user(f"{changed.pop()['content']}\n\n{each['content']}")
        changed.append(each)
    return changed


def _flattened(history, _):
    return [user("\n".join(f"{each['role']}: {each['content']} {each.get('tool_calls', '')}" for each in history))]


def _scratchpad(make):
    def habit(history, _):
        at = _asked_at(history) + 1
        steps = "\n".join(each["content"] or "" for each in history[at:])
        return [*history[:at], make(steps)] if steps else history

    return habit


def _retrieval(history, _):
    at = _asked_at(history)
    return [
        *history[:at],
        *_reworded(history[at : at + 1], "user", lambda text: text + " Context: a page."),
        *history[at + 1 :],
    ]


def _context_message(history, _):
    at = _asked_at(history)
    return [*history[:at], user(f"Context for {history[at]['content']}".lower()), *history[at:]]


# What an application does to the history before it sends it, in the order in which it would.
VIEWS = {
    "old tools removed": _old_tools_removed,
    "old arguments shortened": _old_arguments_shortened,
    "old results cleared": lambda history, _: _reworded(history, "tool", lambda _: "[cleared]", keep=2),
    "old answers shortened": lambda history, _: _reworded(history, SAID, lambda text: text[:8] + "...", keep=3),
    "text beside calls removed": lambda history, _: [
        m | {"content": None} if "tool_calls" in m else m for m in history
    ],
    "named speaker": lambda history, _: _reworded(history, SAID, lambda text: f"Helper: {text}"),
    "results reversed": _results_reversed,
    "calls split": _calls_split,
    "assistant scratchpad": _scratchpad(answer),
    "user scratchpad": _scratchpad(user),
    "retrieval": _retrieval,
    "context message": _context_message,
    "window": lambda history, _: _from(history, len(history) - 5),
    "head and window": lambda history, _: (
        history[:1] + _from(history[1:], len(history) - 5) if history[1:] else history
    ),
    "user summary": _summarised(user),
    "system summary": _summarised(system),
    "assistant summary": _summarised(answer),
    "memory message": lambda history, number: [user(f"Memory {number // 2}."), *history],
    "reminder": lambda history, _: [*history, user("Be brief.")],
    "status": lambda history, number: [*history, user(f"Step {number} of 50.")],
    "system status": lambda history, number: [*history, system(f"Step {number} of 50.")],
    "roles merged": _roles_merged,
    "flattened": _flattened,
}
# What else happens in a run: how replies are written and kept, and why a model is asked again.
EVENTS = (
    "tools in text",
    "clock",
    "thinking",
    "citations",
    "json",
    "fallback",
    "regenerate",
    "validation",
    "continue",
    "same words",
    "two questions",
)
HABITS = (*VIEWS, *EVENTS)
PASTED = {"assistant scratchpad", "user scratchpad", "flattened"}
"""The habits that put several turns into one text."""


class Application:
    """Runs one conversation. `spans` is its trace, `turns` what was said, and `drafts` how many replies it refused."""

    def __init__(self, habits, seed):
        self.habits, self.random = set(habits), Random(seed)
        self.spans, self.history, self.turns, self.drafts = [], [], [], 0
        for number in range(self.random.randint(2, 4)):
            self._say(user("Q0 Go on." if self._does("same words") else f"Q{number} What about job {number}?"))
            if self._does("two questions"):
                self._say(user(f"Q{number}0 And one more thing."))
            for _ in range(self.random.choice((0, 0, 1, 2))):
                self._use_tools()
            self._answer()

    def _does(self, habit):
        return habit in self.habits and self.random.random() < 0.5

    def _say(self, *messages):
        self.history += messages
        self.turns += messages

    def _record(self, *replies, extra=(), **fields):
        number, sent = len(self.spans), [*self.history, *extra]
        for name, view in VIEWS.items():
            sent = view(sent, number) if name in self.habits else sent
        prompt = system(f"It is 9:{number:02}." if "clock" in self.habits else "Be careful.")
        self.spans.append(call(f"c{number:02}", 2 * number, [prompt, *sent], *replies, parent="root", **fields))

    def _ask(self, reply, replay=None):
        if self._does("fallback"):
            self._record(status="error")
        if "thinking" in self.habits:
            replay, reply = replay or reply, reply | {"content": f"<think>Hm.</think>{reply['content'] or ''}"}
        self._record(reply)
        self.turns.append(reply)
        self.history.append(replay or reply)

    def _use_tools(self):
        numbers = [f"{len(self.spans)}{n}" for n in range(self.random.choice((1, 1, 2)))]
        if self.habits & {"tools in text", *PASTED}:
            self._ask(answer(f"A{numbers[0]}0 I should look.\nAction: look\nAction Input: C{numbers[0]}"))
            self._say(user(f"Observation: R{numbers[0]} found"))
            return
        functions = [{"name": "look", "arguments": json.dumps({"for": f"C{n}"})} for n in numbers]
        uses = [{"id": f"call_{n}", "type": "function", "function": f} for n, f in zip(numbers, functions, strict=True)]
        self._ask(answer(self.random.choice((None, f"A{numbers[0]}0 Checking."))) | {"tool_calls": uses})
        self._say(*(result(f"call_{n}", f"R{n} found") for n in numbers))

    def _answer(self):
        text = f"A{len(self.spans)} " + self.random.choice(
            ("Fine.", "The job has finished, and it reported no errors.")
        )
        text = "A0 Done." if self._does("same words") else text
        if self._does("regenerate"):
            self._record(answer(f"A{len(self.spans)}99 A poor answer."))
            self.drafts += 1
        if self._does("validation"):  # The refused reply and the error are sent once, and then dropped.
            refused = [answer(f"A{len(self.spans)}98 {{"), user(f"E{len(self.spans)} Not valid. Try again.")]
            self._record(refused[0])
            self._record(answer(text), extra=refused)
            self.turns += [*refused, answer(text)]
            self.history.append(answer(text))
        elif self._does("continue"):  # The two halves are then kept as one message.
            half = [answer(f"A{len(self.spans)}97 First of all,"), user("E0 Continue.")]
            self._record(half[0])
            self._record(answer(text), extra=half)
            self.turns += [*half, answer(text)]
            self.history.append(answer(f"{half[0]['content']} {text}"))
        elif "json" in self.habits:
            self._ask(answer(json.dumps({"say": text}, indent=1)), answer(json.dumps({"say": text})))
        else:
            self._ask(answer(f"{text} [1]" if "citations" in self.habits else text), answer(text))


def marks(messages):
    """The marks of the turns, in order. The results of one turn may come in any order."""
    found = " ".join(re.findall(r"\b[QACRE]\d+\b", json.dumps(messages).replace("\\n", " ")))
    return re.sub(r"R\d+( R\d+)+", lambda results: " ".join(sorted(results[0].split())), found)
