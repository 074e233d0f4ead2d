"""One input gives one answer, whichever route it takes and whatever happened to the objects on the way."""

import copy
import pickle

import pytest

import spanloom
import spanloom.formats
from spanloom import AtifTrajectory, Loss, OtelTrace
from spanloom.spans.facts import Facts, facts_of
from spanloom.spans.layouts import unwrap
from tests import messy
from tests.cases.checking import read_cases

ASKED = [{"role": "user", "content": "Pick one."}]
TWO_CHOICES = {
    "trace_id": "t",
    "span_id": "s",
    "attributes": {"gen_ai.operation.name": "chat", "gen_ai.input.messages": ASKED},
    "events": [
        {"name": "gen_ai.choice", "attributes": {"index": index, "message": text}} for index, text in enumerate("AB")
    ],
}
BAD_COUNT = {
    "trace_id": "t",
    "span_id": "s",
    "attributes": {
        "gen_ai.input.messages": ASKED,
        "gen_ai.output.messages": [{"role": "assistant", "content": "A"}],
        "gen_ai.usage.input_tokens": "many",
        "gen_ai.usage.total_cost": 0.5,
        "gen_ai.tool.definitions": [{"name": "look", "parameters": {"type": "object"}}],
    },
}
TRACES = [[TWO_CHOICES], [BAD_COUNT]]
TRACES += [records for records, expected in read_cases().values() if not expected.get("rejected")]
TRACES += [records for records, _ in messy.traces(40, seed=3)]


def all_facts(trace):
    names = [name for name in dir(Facts) if not name.startswith("_")]
    return [{name: getattr(facts_of(span), name) for name in names} for span in trace.spans]


def read(records):
    return OtelTrace.from_orq(unwrap(records))


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda trace: pickle.loads(pickle.dumps(trace))])
def test_a_copy_of_a_trace_converts_the_same(copier):
    for records in TRACES:
        trace = read(records)
        twin = copier(trace)
        assert all_facts(twin) == all_facts(trace)
        assert twin.to_atif().to_json() == trace.to_atif().to_json()
        assert twin.to_chat().losses == trace.to_chat().losses
    assert copier(read([TWO_CHOICES])).to_chat().messages[-1].content == "A"


def test_every_route_to_chat_gives_the_same_messages_and_losses():
    for records in TRACES:
        trace = read(records)
        direct, *others = trace.to_chat(), trace.to_atif().to_chat(), trace.to_responses().to_chat()
        assert [(other, other.losses) for other in others] == [(direct, direct.losses)] * 2
    assert {Loss.VALUE_INVALID, Loss.METRICS_DROPPED} <= read([BAD_COUNT]).to_chat().losses.keys()


def test_both_routes_from_atif_agree_on_a_step_with_odd_extras():
    extra = {
        "settings": {"temperature": "hot"},
        "finish_reasons": [7],
        "evaluatorq.responses_tools": [{"type": "function", "name": "look"}],
    }
    step = {"step_id": 1, "source": "agent", "message": "A", "extra": extra}
    trajectory = AtifTrajectory(agent={"name": "a", "version": "1"}, steps=[step])
    direct, through = trajectory.to_chat(), trajectory.to_responses().to_chat()
    assert (direct, direct.losses) == (through, through.losses)
    assert direct.losses[Loss.VALUE_INVALID] == 2
    assert direct.tools == [{"type": "function", "function": {"name": "look"}}]


def test_changing_a_result_does_not_change_the_next_one():
    read([BAD_COUNT]).to_chat().tools[0]["function"]["parameters"]["type"] = "changed"
    assert read([BAD_COUNT]).to_chat().tools[0]["function"]["parameters"] == {"type": "object"}


def test_from_otlp_reads_what_to_otlp_wrote():
    for records in TRACES:
        trace = read(records)
        again = OtelTrace.from_otlp(trace.to_otlp())
        assert again.trace_id == trace.trace_id
        assert again.to_chat().messages == trace.to_chat().messages


def test_from_otlp_refuses_what_is_not_spans():
    with pytest.raises(ValueError, match="--from chat"):
        OtelTrace.from_otlp({"messages": []})


def test_the_models_can_be_imported_from_formats_too():
    models = [name for name in spanloom.__all__ if getattr(spanloom, name).__module__.startswith("spanloom.formats")]
    assert sorted(models) == sorted(spanloom.formats.__all__)
