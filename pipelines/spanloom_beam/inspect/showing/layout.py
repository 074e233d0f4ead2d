"""A trace's view as lines for a terminal. Whatever came from the trace goes through `plain` on its way."""

from collections.abc import Iterator
from dataclasses import dataclass

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import AtifContent, AtifStep
from spanloom.formats.content import arguments_text, plain_text
from spanloom.formats.otel import OtelSpan
from spanloom.formats.outcome import has_failed, incomplete_reason
from spanloom.losses import Loss, Losses, Severity, describe_loss
from spanloom.reconstruct.explain import Finding, Role, turns
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import Row
from spanloom_beam.inspect.showing.view import TraceView, name_of
from spanloom_beam.terminal import plain
from spanloom_beam.wording import counted

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _BLUE, _CYAN = "1", "2", "31", "32", "33", "34", "36"
_COLOURS: dict[str, str] = {
    "ok": _GREEN,
    "incomplete": _YELLOW,
    "failed": _RED,
    "system": _DIM,
    "user": _BLUE,
    "agent": _GREEN,
    Severity.CONTENT: _RED,
    Severity.METADATA: _YELLOW,
    Severity.REPAIR: _BLUE,
    Role.TURN: _GREEN,
    Role.RETRIED: _YELLOW,
    Role.TOOL: _CYAN,
    Role.JUDGE: _BLUE,
}
_MOST_CHARACTERS, _MOST_LINES, _MOST_NAME = 500, 8, 48
_MOST_DEPTH = 24
_LABEL = 11


@dataclass(frozen=True, slots=True)
class Layout:
    full: bool = False
    colour: bool = False

    def lines(self, view: TraceView) -> Iterator[str]:
        shown = next(iter(view.lines), None)
        yield self._paint(f"Trace {view.trace_id}", _BOLD)
        if view.origin:
            yield self._paint(f"From {view.origin}" + (f", as {shown}" if shown else ""), _DIM)
        yield from (self._paint(note, _YELLOW) for note in view.notes)
        for rejection in view.rejections:
            what = "Rejected" if rejection.stage == "convert" else "File rejected" if rejection.is_of_file else None
            yield from ("", self._paint(f"{what or 'Record rejected'}: {rejection.reason}", _RED))
            yield from (f"  {plain(rejection.detail)}", f"  At {plain(rejection.place)}")
        for each in view.exclusions:
            yield from ("", self._paint(f"Left out of {each.format}: {each.reason}, row {each.id}", _YELLOW))
            yield f"  {plain(each.detail)}"
        for conversation in view.conversations(shown) if shown else ():
            yield ""
            yield from self._conversation(conversation)
        if view.tree:
            yield from ("", self._paint(f"Spans ({len(view.tree):,})", _BOLD))
            yield from self._tree(view.tree)
        if shown:
            yield from ("", self._paint("Losses", _BOLD))
            yield from list(self._losses(view)) or ["  None."]

    def _paint(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{plain(text)}\x1b[0m" if self.colour else plain(text)

    def _name(self, text: str) -> str:
        return plain(text if self.full or len(text) <= _MOST_NAME else text[: _MOST_NAME - 1] + "…")

    def _block(self, label: str, colour: str, text: str, *, about: str = "") -> Iterator[str]:
        """Every line of the text stands behind a bar, so that none can pass for a heading or another message."""
        kept = text if self.full else "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
        lines = plain(kept.replace("\r\n", "\n"), keep_newlines=True).split("\n") if text or not about else []
        if about:
            lines.insert(0, self._paint(about, _DIM))
        if len(kept) < len(text):
            lines[-1] += self._paint(f" … {counted(len(text) - len(kept), 'more character')} (--full)", _DIM)
        for line in lines:
            yield f"  {self._paint(label.ljust(_LABEL), colour)}│ {line}"
            label = ""

    def _conversation(self, conversation: Conversation) -> Iterator[str]:
        row, trajectory = conversation.row, conversation.trajectory
        status = self._paint(row.status, _COLOURS.get(row.status, _DIM))
        yield f"{self._paint(f'Conversation: {name_of(row)}', _BOLD)} ({status})"
        tools = [str(tool.get("function", tool).get("name", "?")) for tool in trajectory.agent.tool_definitions or ()]
        fired = [tag for tag, verdict in (row.tags or {}).items() if verdict]
        scores = [
            f"{self._name(name)} = {self._name(jsonio.as_text(value))}" for name, value in (row.scores or {}).items()
        ]
        groups = (
            {"agent": row.agent, "model": row.model, "session": row.session_id},
            {"row": row.id, "started": row.started_at},
            {"used": _usage(row), "tools": ", ".join(map(self._name, tools)), "tags": ", ".join(fired)},
            {"scores": ", ".join(scores) if row.kind == "main" else None},
        )
        for group in groups:
            if known := " · ".join(f"{name} {value}" for name, value in group.items() if value):
                yield self._paint(f"  {known}", _DIM)
        yield ""
        for step, number in turns(trajectory):
            yield from self._step(step, number)

    def _step(self, step: AtifStep, number: int | None) -> Iterator[str]:
        extra, label = step.extra or {}, str(step.source)
        if step.source == "agent":
            label = f"turn {number}" if number else "retried"
        colour = _COLOURS[step.source] if label != "retried" else _YELLOW
        said = [("reasoning", step.reasoning_content)] if step.reasoning_content else []
        if step.message or not (step.tool_calls or step.observation or said or has_failed(extra)):
            said.append(("" if step.message else "no text", _text(step.message)))
        said += [("", f"[{jsonio.as_text(part)}]") for part in extra.get(slots.NON_TEXT_PARTS) or ()]
        said += [("", f"[{jsonio.as_text(item)}]") for item in extra.get(slots.OUTPUT_ITEMS) or ()]
        said += [("", f"→ {call.function_name} {arguments_text(call)}") for call in step.tool_calls or ()]
        if has_failed(extra):
            error = extra.get(slots.ERROR)
            causes = extra.get(slots.ERROR_TYPE), error.get("message") if isinstance(error, dict) else error
            said.append(
                (
                    ": ".join(
                        ["the call failed", *(cause[:200] for cause in dict.fromkeys(map(str, filter(None, causes))))]
                    ),
                    "",
                )
            )
        elif reason := incomplete_reason(extra):
            said.append((f"the answer was stopped: {reason}", ""))
        for about, text in said:
            yield from self._block(label, colour, text, about=about and f"({about})")
            label = ""
        names = {call.tool_call_id: call.function_name for call in step.tool_calls or ()}
        for result in step.observation.results if step.observation else ():
            name = names.get(result.source_call_id or "", "(no call)")
            failed = (result.extra or {}).get(slots.STATUS) == "error"
            yield from self._block("tool error" if failed else "tool", _CYAN, f"← {name} {_text(result.content)}")

    def _tree(self, findings: list[Finding]) -> Iterator[str]:
        names = [stem + self._name(_title(each.span)) for stem, each in _with_stems(findings)]
        width, id_width = min(max(map(len, names)), 60), min(max(len(each.span.span_id) for each in findings), 32)
        for name, (span, _, role, detail, losses) in zip(names, findings, strict=True):
            start, end = span.start_time, span.end_time
            took = f"{(end - start).total_seconds():.2f} s" if start and end else ""
            marks = [self._paint("error", _RED)] if span.status == "error" else []
            marks += [self._paint(loss.value, _COLOURS[loss.severity]) for loss in losses]
            taken_for = self._paint(f"{role} {detail}".rstrip(), _COLOURS.get(role, _DIM))
            about = self._paint(f"{self._name(span.span_id):<{id_width}} {took:>8}", _DIM)
            yield f"  {name:<{width}}  {about}  {taken_for}" + (f" [{', '.join(marks)}]" if marks else "")

    def _losses(self, view: TraceView) -> Iterator[str]:
        counts: dict[tuple[str, str], dict[str, int]] = {}
        for name in view.lines:
            for row in view.rows(name):
                for loss in row.losses:
                    counts.setdefault((loss.code, name_of(row)), {})[name] = loss.count
        order = {loss.value: position for position, loss in enumerate(Loss)}
        for code, row_name in sorted(counts, key=lambda key: order.get(key[0], -1)):
            by_format, (severity, meaning) = counts[code, row_name], describe_loss(code)
            only = f", as {' and '.join(by_format)} only" if len(by_format) < len(view.lines) else ""
            label = self._paint(severity.ljust(_LABEL), _COLOURS[severity])
            yield f"  {label}{plain(code)} ({max(by_format.values()):,}) in {plain(row_name)}{only}"
            yield f"  {'':<{_LABEL}}{self._paint(meaning, _DIM)}"


def _text(content: AtifContent | None) -> str:
    return plain_text(content, Losses())


def _title(span: OtelSpan) -> str:
    return span.name or f"({span.span_type or span.operation or 'no name'})"


def _usage(row: Row) -> str:
    usage = row.usage
    tokens = {"prompt": usage.prompt_tokens, "completion": usage.completion_tokens}
    amounts = " + ".join(f"{count:,} {name}" for name, count in tokens.items() if count is not None)
    cost = "" if usage.cost_usd is None else f"${usage.cost_usd:.6f}"
    return ", ".join(filter(None, [amounts and f"{amounts} tokens", cost]))


def _with_stems(findings: list[Finding]) -> list[tuple[str, Finding]]:
    """Each span with the lines that join it to its parent. Past a depth that no screen has room for, a number."""
    stems = []
    goes_on: list[bool] = []  # For each depth: whether a later span has that depth and the same parent.
    for finding in reversed(findings):
        depth = finding.depth
        del goes_on[depth + 1 :]
        goes_on += [False] * (depth + 1 - len(goes_on))
        stem = "".join("│ " if more else "  " for more in goes_on[1 : min(depth, _MOST_DEPTH)])
        stem += f"{depth}> " if depth > _MOST_DEPTH else "" if not depth else "├ " if goes_on[depth] else "└ "
        stems.append((stem, finding))
        goes_on[depth] = True
    return stems[::-1]
