"""Strategies for whole runs. Texts come from a small pool, so that turns often repeat."""

from hypothesis import strategies as st

from spanloom import AtifTrajectory, ChatConversation
from tests.edges.build import IMAGE, PICTURE, TOOL, document

words = st.sampled_from(["yes", "no", " padded ", "two\nlines", "naïve 🙂", '{"a": 1}', "[1, 2]", "null", "wait..."])
texts = words | st.just("")
raw_arguments = st.sampled_from(["{}", '{"q":1}', '{ "q": 1.0 }', '{"q":"\\u00e9"}', '{"q', "[1]", ""])
free_form = st.none() | st.dictionaries(st.sampled_from(["k", "a.b"]), st.integers() | words, min_size=1)
pictured = words.map(lambda text: [{"type": "text", "text": text}, IMAGE])
counts = st.none() | st.integers(0, 99)
outcomes = st.sampled_from(
    [
        {},
        {},
        {"finish_reasons": ["stop"]},
        {"finish_reasons": ["length"]},
        {"error_type": "timeout"},
        {"response_id": "resp_9", "settings": {"temperature": 0.5, "store": True}},
    ]
)


@st.composite
def chats(draw):
    """Chats that an API would accept."""
    messages = [{"role": "system", "content": draw(words)}] if draw(st.booleans()) else []
    image = {"type": "image_url", "image_url": {"url": PICTURE}}
    content = texts | words.map(lambda text: [{"type": "text", "text": text}, image])
    for _ in range(draw(st.integers(1, 3))):
        messages.append({"role": "user", "content": draw(content)})
        for _ in range(draw(st.integers(0, 2))):
            ids = [f"call_{len(messages)}_{number}" for number in range(draw(st.integers(1, 2)))]
            calls = [{"id": id, "function": {"name": "look", "arguments": draw(raw_arguments)}} for id in ids]
            calls[0]["item_id"] = draw(st.none() | st.just(f"fc_{len(messages)}"))
            messages.append({"role": "assistant", "content": draw(st.none() | words), "tool_calls": calls})
            for id in draw(st.permutations(ids)):
                messages.append({"role": "tool", "tool_call_id": id, "name": "look", "content": draw(content)})
        if draw(st.booleans()):
            messages.append({"role": "assistant", "content": draw(words)})
    if messages[-1]["role"] == "tool":  # Only tool spans hold a last turn's results, and those are in call order.
        messages[-len(ids) :] = sorted(messages[-len(ids) :], key=lambda message: message["tool_call_id"])
    return ChatConversation(messages=messages, tools=draw(st.sampled_from([None, [TOOL]])))


@st.composite
def _agent_steps(draw, number):
    ids = [f"call_{draw(st.sampled_from([0, number]))}_{each}" for each in range(draw(st.integers(0, 2)))]
    step = {
        "source": "agent",
        "message": draw(texts),
        "reasoning_content": draw(st.none() | words),
        "model_name": draw(st.sampled_from([None, "small", "large"])),
        "timestamp": draw(st.sampled_from([None, "2026-03-01T10:00:00+00:00", "2026-03-01T09:00:00+00:00"])),
        "extra": draw(outcomes) or None,
    }
    if draw(st.booleans()):
        step["metrics"] = {"prompt_tokens": draw(st.integers(1, 99)), "completion_tokens": draw(counts)}
    if ids:
        step["tool_calls"] = [
            {"tool_call_id": id, "function_name": "look", "arguments": draw(free_form) or {}} for id in ids
        ]
        step["observation"] = {"results": [{"source_call_id": id, "content": draw(texts | pictured)} for id in ids]}
    return step


@st.composite
def trajectories(draw):
    """Trajectories that hold only what both Responses and OTel have a slot for."""
    steps = []
    for source in draw(st.lists(st.sampled_from(["agent", "agent", "user", "system"]), min_size=1, max_size=7)):
        if source == "agent":
            steps.append(draw(_agent_steps(len(steps))))
        else:
            steps.append({"source": source, "message": draw(texts | pictured if source == "user" else words)})
    trajectory = AtifTrajectory.from_json(document(*steps, session_id="s"))
    trajectory.agent.tool_definitions = draw(st.sampled_from([None, [TOOL]]))
    return trajectory
