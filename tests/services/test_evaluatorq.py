"""The real evaluatorq, given the lines of `eval/` as they are."""

import asyncio
import json

import pytest

from tests.outputs.dumps import WEATHER, Output, calls, with_call

peer = pytest.importorskip("evaluatorq", reason="run .ci/services evaluatorq")


@pytest.mark.parametrize("inference", [True, False])
def test_eval_rows_are_data_points(inference, tmp_path, monkeypatch):
    monkeypatch.delenv("ORQ_API_KEY", raising=False)  # With a key, evaluatorq uploads its results.
    output = Output(tmp_path, with_call("t", calls(), tools=[WEATHER]), to=["eval"])
    rows = [json.loads(line) for path in output.paths("eval/") for line in path.open()]
    assert [peer.DataPoint(**row).expected_output for row in rows] == [row["expected_output"] for row in rows]
    seen = {}

    async def agent(point, _):
        return {"name": "agent", "output": point.inputs["tools"][0]["function"]["name"]}

    async def scorer(given):
        seen[len(given["data"].inputs["messages"])] = given["output"], given["data"].expected_output
        return {"value": 1}

    options = {"jobs": [agent]} if inference else {"inference": False}
    evaluators = [{"name": "seen", "scorer": scorer}]
    asyncio.run(peer.evaluatorq("replay", data=rows, evaluators=evaluators, print_results=False, **options))
    call = rows[0]["expected_output"]
    assert call["tool_calls"][0]["function"]["name"] == "weather"
    assert seen == {
        1: ("weather" if inference else call, call),
        3: ("weather" if inference else "It snows.", "It snows."),
    }
