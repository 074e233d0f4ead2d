"""Short ways to write a trajectory."""

from datetime import UTC, datetime
from itertools import count

from spanloom import AtifTrajectory

EPOCH = 1_700_000_000
_ids = count()


def _stamp(at):
    return None if at is None else datetime.fromtimestamp(EPOCH + at, UTC).isoformat()


def user(at=None, **members):
    return {"source": "user", "message": "Go on.", "timestamp": _stamp(at), **members}


def agent(*calls, message="Done.", at=None, **members):
    step = {"source": "agent", "message": message, "timestamp": _stamp(at), **members}
    if calls:
        step["tool_calls"] = [made for made, _ in calls]
        step["observation"] = {"results": [result for _, result in calls if result]}
    return step


def call(tool="f", arguments=None, *, status="ok", content="x", answered=True, starts=None, raw=None, **extra):
    call_id = f"call{next(_ids)}"
    made = {"tool_call_id": call_id, "function_name": tool, "arguments": arguments or {}}
    if raw is not None:
        made["extra"] = {"evaluatorq.raw_arguments": raw}
    result = {"source_call_id": call_id, "content": content, "extra": {"status": status, **extra}}
    if starts:
        result["subagent_trajectory_ref"] = [{"trajectory_id": starts}]
    return made, result if answered else None


def letters(text, **options):
    """One step per letter, calling the tool of that name. A capital fails."""
    return [
        agent(call(letter.lower(), **{"status": "error" if letter.isupper() else "ok", **options})) for letter in text
    ]


def varied(length, tool=None, **options):
    """Steps whose calls all differ."""
    return [agent(call(tool or f"tool{number}", {"page": number}, **options)) for number in range(length)]


def run(*steps, name=None, embeds=None, kind=None):
    return AtifTrajectory(
        trajectory_id=name,
        agent={"name": "test", "version": "1"},
        steps=[step | {"step_id": number} for number, step in enumerate(steps, 1)],
        subagent_trajectories=embeds,
        extra=kind and {"kind": kind},
    )
