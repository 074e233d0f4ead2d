"""What the library relies on in pydantic and msgspec that neither promises. Run these before raising either's bound."""

import copy
import pickle

import msgspec
import pytest
from pydantic import BaseModel

from spanloom.formats.atif import AtifAgent, new_agent


def test_pydantic_keeps_a_models_state_in_the_slots_that_builders_fill():
    slots = {"__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"}
    assert set(BaseModel.__slots__) == slots


@pytest.mark.parametrize(
    "use", [copy.copy, copy.deepcopy, BaseModel.model_copy, BaseModel.model_dump_json, repr, dict, lambda same: same]
)
def test_a_built_model_behaves_as_a_validated_one(use):
    built, validated = new_agent(name="clerk", version="1"), AtifAgent(name="clerk", version="1")
    assert use(built) == use(validated) == use(pickle.loads(pickle.dumps(built)))


@pytest.mark.parametrize(
    ("data", "text"), [(b'{"a": 1}  {"b"', r"trailing characters \(byte 11\)"), (b'{"a": [1, "b', "truncated")]
)
def test_msgspec_says_where_a_value_ends_in_the_words_that_framing_looks_for(data, text):
    with pytest.raises(msgspec.DecodeError, match=text):
        msgspec.json.decode(data, type=msgspec.Raw)
