"""Duplicates, splits and length."""

import pytest
from tokenizers import Tokenizer, Truncation, models, pre_tokenizers

from spanloom import Options
from tests.joining.chats import answers, asks, bot, chat, exchange, reasons, result, run, splits, trace, user

HALF = {"split": {"test": 0.5}}


def many(turns, count=30, **options):
    own = options.pop("own_sessions", False)
    return [
        chat(f"c{n}-", turns, minute=10 * n, **options | ({"session": f"s{n}"} if own else {})) for n in range(count)
    ]


def flat(conversations, part=slice(None)):
    return [each for traces in conversations for each in traces[part]]


def test_the_earliest_of_exact_duplicates_stays_whatever_the_call_ids():
    def one(name, minute, answer="Here."):
        whole = [user("Where is order 7?"), asks(name), result(name), bot(answer)]
        return trace(name, minute, whole[:2], whole)

    traces = [one("a", 2), one("b", 1), one("c", 3), one("d", 4, "Here")]
    assert reasons(run(traces)) == {"a": "duplicate", "c": "duplicate"}
    assert len(run(traces, dedup="off")["trl"]) == len(run(traces, to=["chat"])["chat"]) == 4
    assert reasons(run(traces, to=["chat"], dedup="exact"), "chat") == {"a": "duplicate", "c": "duplicate"}


def test_rows_that_redaction_makes_alike_are_duplicates():
    traces = [trace(name, n, [user(f"I am {name}@corp.io"), bot("Noted.")]) for n, name in enumerate("ab")]
    assert reasons(run(traces, redact=True)) == {"b": "duplicate"}


@pytest.mark.parametrize("way", [{}, {"own_sessions": True}, {"own_sessions": True, "window": 1}, {"chained": True}])
def test_a_conversation_keeps_its_split_from_week_to_week(way):
    conversations = many(4, **way)
    whole = splits(run(flat(conversations), **HALF))
    assert set(whole.values()) == {"train", "test"}
    for part in (slice(1), slice(2, None)):
        assert splits(run(flat(conversations, part), **HALF)).items() <= whole.items()


@pytest.mark.parametrize("session", [None, "everyone"])
def test_strangers_who_share_an_opening_or_a_session_id_are_spread_over_the_splits(session):
    found = run(flat(many(2, 80, opening=[user("hi"), bot("Hello!")], session=session)), **HALF)
    assert 25 < len(found["trl/test"]) < 55


def test_no_conversation_is_in_two_splits_in_any_format():
    conversations = many(2, 12, chained=True) + [chat(f"d{n}-", 2, session=f"s{n}") for n in range(12)]
    for n, traces in enumerate(conversations[12:]):  # The user regenerates the first answer.
        traces.append(trace(f"d{n}-again", 5, [exchange(f"d{n}-", 0)[0], bot(f"again {n}")], session=f"s{n}"))
    found = run(flat(conversations), to=["chat", "trl", "eval"], **HALF)
    assert splits(found, "chat") == splits(found, "trl") == splits(found, "eval")
    assert all(len({splits(found)[spans[0]["trace_id"]] for spans in traces}) == 1 for traces in conversations)


def test_a_split_by_an_attribute_is_chosen_before_redaction():
    traces = [each for n in range(40) for each in chat(f"c{n}-", 1, user_id=f"u{n % 10}@corp.io")]
    found = splits(run(traces, split_by="user.id", redact=True, **HALF))
    assert all(found[f"c{n}-0"] == found[f"c{n % 10}-0"] for n in range(40))
    assert set(found.values()) == {"train", "test"}


def test_another_split_takes_only_from_train():
    before, after = (splits(run(flat(many(1)), split={"a": 0.3} | more)) for more in ({}, {"b": 0.3}))
    assert {(before[name], after[name]) for name in before} == {("a", "a"), ("train", "b"), ("train", "train")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": {"../x": 0.1}}, "cannot name a split"),
        ({"split": {"a": 0.6, "b": 0.6}}, "more than 1"),
        ({"split_by": "user.id"}, "needs a split"),
        ({"max_tokens": 5}, "needs a tokenizer"),
        ({"tokenizer": "absent.json", "to": ["trl"]}, "cannot load the tokenizer absent.json"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Options(**options)


def test_a_row_over_the_token_limit_is_left_out(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.truncation = Truncation(2)  # Many published tokenizers have a limit, which must not hide a long row.
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    # The prompt is 5 words, an exchange 4 and 1, and each message counts 4 more.
    for limit, kept in ((9 + 2 * 13, ["a0 a1"]), (8 + 2 * 13, ["a0"]), (9, [])):
        found = run(chat("a", 3), tokenizer=str(tmp_path), max_tokens=limit)
        assert (answers(found.get("trl", ())), reasons(found)["a2"]) == (kept, "too_long")
