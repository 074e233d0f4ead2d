import pytest

from .dumps import (
    ANSWER,
    ASK,
    EVERY_FORMAT,
    WEATHER,
    Output,
    calls,
    conversation,
    judged,
    looping,
    result,
    says,
    span,
    thinks,
    with_call,
    with_subagent,
)

_IMAGE = {"type": "uri", "modality": "image", "uri": "https://example.com/sky.png"}
_FILE = {"type": "file", "modality": "document", "file_id": "f1"}
_VERDICT = {"gen_ai.evaluation.name": "safe", "gen_ai.evaluation.score.value": True}
NIGHT = [
    *conversation("plain", ASK, ANSWER),
    *conversation(
        "tools",
        says("system", "Be brief."),
        ASK,
        says("assistant", thinks("Ask the tool."), calls()),
        result(),
        says("assistant", thinks("Now answer."), "It snows."),
        tools=[WEATHER, {"type": "function", "name": "clock"}],
        attributes={"gen_ai.agent.name": "helper", "gen_ai.conversation.id": "chat-1", "gen_ai.usage.cost": 0.25},
    ),
    *with_call("no-arguments", calls("")),
    *conversation("image", says("user", "And here?", _IMAGE), ANSWER),
    *with_subagent("subagent"),
    *conversation("judged", ASK, ANSWER),
    *judged("judged"),
    span("judged", "verdict", "evaluate", second=9, attributes=_VERDICT),
    *judged("only-judge"),
    *judged("only-tool", "execute_tool"),
    *conversation("failed", ASK, ANSWER, status="error"),
    *conversation("stopped", ASK, ANSWER, attributes={"gen_ai.response.finish_reasons": ["length"]}),
    *conversation("file", says("user", "Read this.", _FILE), ANSWER),
    *conversation("pending", ASK, says("assistant", calls())),
    *conversation("blank", ASK, says("assistant", " ")),
    *with_call("bad-arguments", calls('{"city": ')),
    *with_call("dotted", calls(name="api.weather")),
    *with_call("huge", calls(f'{{"n": {2**64}}}')),
    *with_call("large", calls(f'{{"n": {2**64 - 1}, "m": {-(2**63)}}}')),
    *looping("loop"),
    *conversation("../../\x1b[2J <b>$(x)\n" + "é" * 300, ASK, ANSWER),
    "not json",
]


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """Every format of a dump with one trace of each sort, and one row to a shard."""
    options = {"to": EVERY_FORMAT, "tags": True, "attributes": ["gen_ai.agent.name"], "shard_mb": 1e-5}
    return Output(tmp_path_factory.mktemp("night[1]"), NIGHT, dedup="off", **options)


@pytest.fixture
def night_records():
    return NIGHT
