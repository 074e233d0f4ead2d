"""ATIF documents for the reader's tests."""

import json


def step(source="agent", message="hello", **members):
    return {"source": source, "message": message, **members}


def call(call_id="c1", **members):
    return {"tool_call_id": call_id, "function_name": "run", "arguments": {}, **members}


def observed(*results):
    return {"results": list(results)}


def delegating(*refs):
    return step(observation=observed({"subagent_trajectory_ref": list(refs)}))


def document(*steps, version="ATIF-v1.7", **members):
    numbered = [{"step_id": at, **each} if isinstance(each, dict) else each for at, each in enumerate(steps, 1)]
    return {"schema_version": version, "agent": {"name": "a", "version": "1"}, "steps": numbered, **members}


def encoded(value):
    return json.dumps(value).encode()


AUDIO = {"type": "audio", "source": {"media_type": "audio/wav", "path": "a.wav", "duration_sec": 1.5}}


def rich():
    """A valid document with every kind of block."""
    image = {"type": "image", "source": {"media_type": "image/png", "path": "a.png"}}
    result = {"source_call_id": "c1", "content": "naïve 🙂", "subagent_trajectory_ref": [{"trajectory_id": "kid"}]}
    return document(
        step("user", [{"type": "text", "text": "look"}, image, AUDIO], timestamp="2026-01-01T00:00:00Z"),
        step(
            tool_calls=[call(arguments={"n": 1})],
            observation=observed(result),
            metrics={"prompt_tokens": 3, "cost_usd": 0.5, "logprobs": [-0.1]},
            llm_call_count=1,
            reasoning_content="hm",
            extra={"k": 1},
        ),
        version="ATIF-v1.8",
        session_id="s",
        final_metrics={"total_steps": 2},
        subagent_trajectories=[document(step(), trajectory_id="kid")],
    )
