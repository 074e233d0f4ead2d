"""Log records that hold a model call's messages. Each belongs to a span, and is read as one of its events."""

from typing import Any, Final

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.spans.values import as_object, listed

LOGS: Final = "spanloom.logs"
"""The member that marks a record as a group of log records: those of one span in one export request, in their order.

Each is `{"name", "time", "attributes", "body"}`, with the time in nanoseconds.
"""
ONE_BY_ONE: Final = "spanloom.logged_one_by_one"
"""An attribute of a span whose every message was a log record of its own, so that any of them may have been lost."""
UNORDERED: Final = "spanloom.logs_unordered"
"""An event that says that the order of the messages before it is a guess."""
WHOLE_CALL: Final = "gen_ai.client.inference.operation.details"
REQUEST_BODY, RESPONSE_BODY = "api_request_body", "api_response_body"
"""Claude Code's log records for what it sent and got."""


def is_about_a_call(event_name: str) -> bool:
    return event_name.startswith("gen_ai.") or event_name in (REQUEST_BODY, RESPONSE_BODY)


def may_be_about_a_call(record: bytes) -> bool:
    """False for most other log records, in JSON or protobuf, which then need not be parsed."""
    return b"gen_ai." in record or REQUEST_BODY.encode() in record or RESPONSE_BODY.encode() in record


def _time(event: Any) -> int:
    time = as_object(event).get("time")
    return time if type(time) is int else 0


def _place(group: list[Any]) -> tuple[int, int, bool, bool]:
    """At equal times, the prompt comes first and the reply last."""
    first, last = (as_object(event).get("name") for event in (group[0], group[-1]))
    return _time(group[0]), _time(group[-1]), first != "gen_ai.system.message", last == "gen_ai.choice"


def _in_order(groups: list[list[Any]]) -> list[Any]:
    """What was exported twice is read once. Clocks are coarse, so within a group the recorded order stands."""
    events: list[Any] = []
    texts: list[bytes] = []
    seen: set[bytes] = set()
    turns: dict[tuple[int, int, bool, bool], list[set[str]]] = {}
    for group in sorted(groups, key=lambda group: (_place(group), jsonio.canonical(group))):
        own = list(map(jsonio.canonical, group))
        if seen.issuperset(own):
            continue
        # A message may be said twice, so only a run that repeats the end of the earlier groups is left out.
        overlap = own.index(texts[-1]) + 1 if texts and texts[-1] in own else 0
        start = overlap if overlap and own[:overlap] == texts[-overlap:] else 0
        events += group[start:]
        texts += own[start:]
        seen.update(own)
        names = {str(as_object(event).get("name")) for event in group}
        if len(groups) > 1 and (names := {name for name in names if name.endswith(".message")}):
            turns.setdefault(_place(group), []).append(names)
    # Results name their calls, so their order does not matter.
    is_guess = any(len(tied) > 1 and set().union(*tied) != {"gen_ai.tool.message"} for tied in turns.values())
    return [*events, {"name": UNORDERED, "time": _time(events[-1])}] if is_guess else events


def attach_logs(spans: dict[str, Json], groups: dict[str, list[list[Any]]]) -> None:
    """Add each span's log records to its events. Those of a span that is absent stand in for it."""
    for span_id, own in groups.items():
        events = _in_order(own)
        calls = [event for event in events if as_object(event).get("name") == WHOLE_CALL]
        if len(calls) > 1:  # They were logged under the application's span, and each is a call of its own.
            for number, event in enumerate(calls):
                spans[f"{span_id}.{number}"] = _stand_in([event]) | {"parent_span_id": span_id}
            events = [event for event in events if as_object(event).get("name") != WHOLE_CALL]
        if span := spans.get(span_id):
            spans[span_id] = span | {"events": listed(span.get("events") or span.get("span_events")) + events}
        elif events:
            spans[span_id] = _stand_in(events)


def _stand_in(events: list[Any]) -> Json:
    times = {"startTimeUnixNano": _time(events[0]), "endTimeUnixNano": _time(events[-1])}
    return times | {"name": "log records", "attributes": {}, "events": events}
