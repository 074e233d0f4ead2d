import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanloom import Options, convert_trace
from tests.joining.chats import SYSTEM, answers, asks, bot, chat, exchange, reasons, result, run, taught, trace, user

GOOD = {"where": ["scores.good >= 0.5"]}
HI = [user("hi"), bot("Hello!")]
JUDGING = {"span_id": "verdict", "parent_span_id": "judge"}
WAYS = [{}, {"session": "s"}, {"chained": True}, {"window": 1}, {"window": 2, "session": "s"}]


def contents(row):
    return [message.get("content") for message in row["messages"]]


@pytest.mark.parametrize("way", WAYS)
def test_a_conversation_is_one_row(way):
    found = run(chat("a", 4, **way))
    (row,) = found["trl"]
    assert row["messages"] == [SYSTEM, *(message for turn in range(4) for message in exchange("a", turn))]
    assert found["openai-sft"] == [{"messages": row["messages"]}]
    assert (row["trace_id"], row["trace_ids"], row["status"]) == ("a3", ["a0", "a1", "a2", "a3"], "ok")
    assert (row["usage"]["prompt_tokens"], row["losses"], row["started_at"][11:16]) == (40, [], "12:00")
    assert reasons(found) == dict.fromkeys(["a0", "a1", "a2"], "superseded")


@pytest.mark.parametrize("way", WAYS)
def test_a_turn_that_fails_a_filter_is_context(way):
    found = run(chat("a", 4, scores=[1, 0, 1, 0], **way), filter=GOOD)
    assert answers(found["openai-sft"]) == ["a0 (a1) a2"]
    assert answers(found["trl"]) == ["a0"]
    assert reasons(found) == {"a2": "follows_context"}


@pytest.mark.parametrize("options", [{"since": "2026-12-01T12:01"}, {"filter": {"trace_ids": ["a1"]}}])
def test_a_trace_outside_the_window_or_the_ids_is_context(options):
    assert answers(run(chat("a", 2, chained=True), **options)["openai-sft"]) == ["(a0) a1"]


def test_a_history_that_no_trace_recorded_is_not_taught():
    late = chat("a", 3, scores=[0, 1, 1])[1:]
    found = run(late)
    assert (answers(found["openai-sft"]), answers(found["trl"])) == (["(a0) a1 a2"], ["a0 a1 a2"])
    for sessions in ("join", "keep"):
        found = run(late, filter=GOOD, sessions=sessions)
        assert (taught(found["openai-sft"]), found.get("trl")) == ({"a1": 1, "a2": 1}, None)


def test_a_greeting_before_the_first_question_does_not_stop_a_row():
    found = run([trace("a", 0, [bot("Welcome"), *exchange("a", 0)], score=1)], filter=GOOD)
    assert (answers(found["openai-sft"]), answers(found["trl"])) == (["(Welcome) a0"], ["Welcome a0"])


def test_a_missing_trace_in_the_middle_does_not_part_the_conversation():
    first, _, third = chat("a", 3)
    found = run([first, third])
    assert (answers(found["openai-sft"]), answers(found["trl"])) == (["a0 (a1) a2"], ["a0 a1 a2"])


def test_edits_and_regenerations_fork():
    before = exchange("a", 0)
    edit = trace("edit", 5, [*before, user("Another order?"), bot("edited")])
    again = trace("again", 6, [*before, exchange("a", 1)[0], bot("regenerated")])
    same = trace("same", 7, [*before, *exchange("a", 1)])
    found = run([*chat("a", 3), edit, again, same])
    assert answers(found["openai-sft"]) == ["(a0) edited", "(a0) regenerated", "a0 a1 a2"]
    assert answers(found["trl"]) == ["a0 a1 a2"]
    assert (reasons(found)["edit"], reasons(found)["same"]) == ("follows_context", "superseded")
    judged = run([*chat("a", 3), edit], to=["chat"], sessions="join")["chat"]
    assert (answers(judged), sum(row["usage"]["prompt_tokens"] for row in judged)) == (["a0 a1 a2", "a0 edited"], 40)


def test_a_shared_session_id_alone_joins_nothing():
    traces = [*chat("a", 2, session="s"), *chat("b", 2, session="s")]
    traces += [trace("c", 3, [user("One?"), bot("OK")], session="s")]
    traces += [trace("d", 4, [user("Two?"), bot("OK"), user("And?"), bot("d")], session="s")]
    assert answers(run(traces)["openai-sft"]) == ["(OK) d", "OK", "a0 a1", "b0 b1"]


@pytest.mark.parametrize("session", [None, "everyone"])
def test_strangers_with_one_opening_stay_apart(session):
    traces = [each for n in range(40) for each in chat(f"c{n}-", 2, minute=n / 9, opening=HI, session=session)]
    assert answers(run(traces)["trl"]) == sorted(f"Hello! c{n}-1" for n in range(40))


def test_a_history_is_not_given_a_strangers_prompt_or_tool_results():
    def first(name):
        return [user("Where is my order?"), asks("x"), result("x", f"{name}'s address"), bot("On its way.")]

    traces = [trace(name, 0 if name == "ann" else 1, first(name)[:2], first(name)) for name in ("ann", "bob")]
    traces.append(trace("next", 2, [*first("ann"), user("Thanks"), bot("Welcome")]))
    assert sorted(row["trace_ids"] for row in run(traces)["trl"]) == [["ann", "next"], ["bob"]]
    other = trace("other", 0, HI, prompt={"role": "system", "content": "The user is Bob."})
    assert [len(row["trace_ids"]) for row in run([other, trace("b", 1, [*HI, *exchange("b", 1)])])["trl"]] == [1, 1]


@pytest.mark.parametrize(
    "replayed",
    [
        [asks("other", '{ "order":7 }'), result("other"), bot("It is\nin Zu\u0308rich. ")],
        [{"role": "assistant", "content": [{"type": "text", "text": "It is in Zürich."}]}],
    ],
)
def test_a_history_may_spell_the_turn_differently(replayed):
    question = user("Where is order 7?")
    whole = [question, asks("x"), result("x"), bot("<think>Hm.</think>It is in Zürich.")]
    found = run([trace("a", 0, whole[:2], whole), trace("b", 1, [question, *replayed, user("Thanks"), bot("b")])])
    (row,) = found["openai-sft"]
    assert contents(row)[1:] == [message["content"] for message in whole] + ["Thanks", "b"]


def test_each_turn_keeps_the_prompt_and_the_retrieved_text_that_it_had():
    question, answer = "What is the refund period?", "Refunds are possible for thirty days."
    first = trace("a", 0, [user(f"Context: 30 days.\n{question}"), bot(answer)])
    later = {"role": "system", "content": "It is noon."}
    second = trace("b", 1, [user(question), bot(answer), user("Why?"), bot("b")], prompt=later)
    (row,) = run([first, second])["trl"]
    assert contents(row)[1:] == [f"Context: 30 days.\n{question}", answer, "It is noon.", "Why?", "b"]


@pytest.mark.parametrize("chained", [False, True])
def test_a_gateway_may_record_each_call_of_a_tool_loop_as_a_trace(chained):
    whole = [user("Where is order 7?"), asks("x"), result("x"), bot("Here.")]
    second = trace("b", 1, whole[2:], previous="a") if chained else trace("b", 1, whole)
    found = run([trace("a", 0, whole[:2]), second])
    (row,) = found["openai-sft"]
    assert contents(row)[1:] == [message["content"] for message in whole]
    assert not any("weight" in message for message in row["messages"])
    assert reasons(found) == {"a": "superseded"}


@pytest.mark.parametrize("ids", [["r1", "r2", "r3"], [None] * 3])
def test_two_instrumentations_of_one_call_teach_it_once(ids):
    whole = [user("Where is order 7?"), asks("x"), result("x"), bot("Here."), user("Thanks"), bot("Welcome")]

    def traces(score):
        own = [trace("app1", 0, whole[:2], whole[:4], ids=ids[:2], score=1, session="s")]
        own += [trace("app2", 1, whole, ids=ids[2:], score=score, session="s")]
        minutes = (0, 2 / 60, 1)
        return own + [trace(f"g{n}", minutes[n], whole[: 2 * n + 2], ids=ids[n : n + 1]) for n in range(3)]

    found = run(traces(1))
    assert (answers(found["openai-sft"]), found["trl"][0]["usage"]["prompt_tokens"]) == (["Here. Welcome"], 30)
    assert answers(run(traces(1), filter=GOOD)["trl"]) == ["Here. Welcome"]
    assert answers(run(traces(0), filter={"where": ["not (scores.good < 0.5)"]})["trl"]) == ["Here."]


@pytest.mark.parametrize(
    ("where", "app", "gateway", "expected"),
    [
        ("not attributes.opted_out", {"opted_out": True}, {}, []),
        ("not scores.good < 1", {"score": 0}, {}, []),
        ("scores.good >= 1", {"score": 0}, {"score": 1}, []),
        ("scores.good >= 1", {"score": 1}, {}, ["a0"]),
        ("attributes.service == 'app'", {"service": "app", "score": 1}, {"service": "proxy", "score": 1}, ["a0"]),
        ("attributes.tier == 'paid'", {"tier": "paid"}, {"score": 1}, ["a0"]),
    ],
)
def test_the_recording_of_a_call_that_knows_more_decides(where, app, gateway, expected):
    traces = [trace(name, 0, exchange("a", 0), ids=["r"], **own) for name, own in (("app", app), ("proxy", gateway))]
    folders = run(traces, filter={"where": [where]})
    assert answers(folders.get("openai-sft", [])) == answers(folders.get("trl", [])) == expected


@pytest.mark.parametrize("source", ["spans", "chat", "atif"])
@pytest.mark.parametrize("error", [{"error.type": "429"}, {}])
@pytest.mark.parametrize("way", WAYS[:3])
def test_a_call_with_no_reply_does_not_part_the_conversation(way, error, source):
    traces = chat("a", 3, **way)
    said = [*([] if way.get("chained") else exchange("a", 0)), exchange("a", 1)[0], bot("")]
    previous = "a0" if way.get("chained") else None
    traces.append(trace("lost", 0.5, said, session=way.get("session"), previous=previous, **error))
    if source != "spans":
        traces = [[row] for row in run(traces, to=[source])[source]]
    folders = run(traces, source=source)
    assert answers(folders["openai-sft"]) == answers(folders["trl"]) == ["a0 a1 a2"]


def test_an_incomplete_turn_is_never_taught():
    for chained in (False, True):
        traces = chat("a", 3, chained=chained)
        traces[1][1]["attributes"]["gen_ai.response.finish_reasons"] = ["length"]
        found = run(traces)
        assert (answers(found["openai-sft"]), answers(found["trl"])) == (["a0 (a1) a2"], ["a0"])
        assert reasons(found, "openai-sft") == {"a0": "superseded", "a1": "incomplete"}
        assert [row["status"] for row in run(traces, to=["chat"], sessions="join")["chat"]] == ["incomplete"]


def test_a_chain_without_its_start_is_incomplete():
    found = run(chat("a", 3, chained=True)[1:])
    assert (found.get("trl"), reasons(found)) == (None, {"a1": "incomplete", "a2": "incomplete"})


def test_a_stored_prompt_is_not_made_up_for_by_the_response():
    first, second = chat("a", 2, chained=True)
    second[1]["attributes"]["input.value"] = '{"input": "x", "model": "m", "prompt": {"id": "pmpt_1"}}'
    found = run([first, second])
    assert (answers(found["trl"]), reasons(found)) == (["a0"], {"a1": "incomplete"})


def test_response_ids_in_a_circle_or_on_different_replies_join_nothing():
    circle = [trace("a", 0, exchange("a", 0), previous="b"), trace("b", 1, exchange("b", 0), previous="a")]
    assert reasons(run(circle)) == {"a": "incomplete", "b": "incomplete"}
    stub = [trace(name, 0, exchange(name, 0), ids=["resp_1"]) for name in "ab"]
    assert answers(run([*stub, trace("c", 1, exchange("c", 0), previous="1")])["trl"]) == ["a0", "b0"]


def test_a_row_ends_before_a_turn_that_its_format_refuses():
    traces = chat("a", 6, chained=True)
    whole = [user("Order?"), asks("x", "not json"), result("x"), bot("a3")]
    traces[3] = trace("a3", 3, whole[:2], whole[2:], previous="a2")
    found = run(traces)
    assert answers(found["trl"]) == ["a0 a1 a2"]
    assert [reasons(found)[f"a{turn}"] for turn in (1, 3, 5)] == ["superseded", *["invalid_arguments"] * 2]


@pytest.mark.parametrize("options", [{"redact": True}, {"stand_ins": True}])
def test_redaction_neither_breaks_nor_fakes_a_join(options):
    def opening(name):
        return [user(f"I am {name}@corp.io"), bot("Noted, thank you very much indeed.")]

    traces = [trace("ann", 0, opening("ann")), trace("bob", 1, [*opening("bob"), *exchange("b", 1)])]
    traces += chat("c", 2, opening=opening("cy"))
    found = run(traces, **options)
    assert sorted(row["trace_ids"] for row in found["trl"]) == [["ann"], ["bob"], ["c0", "c1"]]
    assert "corp.io" not in str(found)


def test_a_side_row_belongs_under_the_joined_row():
    traces = chat("a", 2)
    judge = traces[0][0] | {"span_id": "judge", "parent_span_id": "root", "type": "span.evaluator", "attributes": {}}
    traces[0] += [judge, trace("a0", 0.5, [user("Rate it."), bot("9")], ids=["j"])[1] | JUDGING]
    rows = {row["kind"]: row for row in run(traces, to=["chat"], sessions="join")["chat"]}
    assert (rows["main"]["trace_id"], rows["side"]["parent_id"]) == ("a1", rows["main"]["id"])


def test_responses_rows_are_joined_on_request():
    traces = chat("a", 3, chained=True)
    assert len(run(traces, to=["responses"])["responses"]) == 3
    (row,) = run(traces, to=["responses"], sessions="join")["responses"]
    assert [response["id"] for response in row["responses"]] == ["resp_a0", "resp_a1", "resp_a2"]
    assert len({item["id"] for item in row["items"]}) == 7


@pytest.mark.parametrize("source", ["chat", "responses", "atif"])
def test_earlier_nights_give_the_rows_that_their_spans_do(source):
    loop = [user("Where is order 7?"), asks("x"), result("x"), bot("Here.")]
    traces = [*chat("a", 3, scores=[1, 0, 1]), *chat("b", 3, chained=True, scores=[0, 1, 1])]
    traces += [trace("c", 0, loop[:2], score=1), trace("d", 1, loop[2:], previous="c", score=1)]
    rows = run(traces, to=[source])[source]
    for options in ({}, {"filter": GOOD}):
        again = run([[row] for row in rows], source=source, **options)
        assert again["openai-sft"] == run(traces, **options)["openai-sft"]


@pytest.mark.parametrize("source", ["chat", "responses"])
@pytest.mark.parametrize(("first", "second"), [(GOOD, {}), ({}, GOOD)])
def test_joined_rows_that_are_read_back_teach_no_bad_turn(source, first, second):
    rows = run(chat("a", 3, scores=[1, 0, 1]), to=[source], sessions="join", filter=first)[source]
    again = run([[row] for row in rows], source=source, filter=second)
    assert (answers(again["openai-sft"]), reasons(again)) == (["(a0) (a1) a2"], {"a2": "follows_context"})


def test_rows_that_do_not_say_what_was_recorded_are_joined_too():
    rows = run([*chat("a", 3), chat("b", 2)[1]], to=["chat"])["chat"]
    for row in rows:
        del row["response_ids"], row["previous_response_id"]
    assert answers(run([[row] for row in rows], source="chat")["openai-sft"]) == ["a0 a1 a2", "b0 b1"]


def test_one_trace_gets_the_rows_that_it_would_have_alone():
    spans, options = chat("a", 2)[1], {"to": ["chat", "openai-sft", "trl"], "split": {"test": 1}}
    converted = convert_trace(spans, Options(**options))
    assert {folder: converted.rows(folder) for folder in converted.lines()} == run([spans], **options)
    assert answers(converted.rows("openai-sft")) == ["(a0) a1"]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans(), st.booleans()), min_size=1, max_size=9), st.randoms())
def test_any_tree_teaches_each_good_answer_once_in_any_order(turns, dice):
    histories, traces = [(None, [])], []
    for number, (choice, is_chained, is_good) in enumerate(turns):
        previous, history = histories[choice % len(histories)]
        new = exchange("t", number)
        is_chained = is_chained and previous
        said = new if is_chained else history + new
        traces.append(trace(f"t{number}", number, said, previous=previous if is_chained else None, score=int(is_good)))
        histories.append((f"t{number}", history + new))
    found = run(traces, filter=GOOD)
    good = {f"t{number}": 1 for number, (*_, is_good) in enumerate(turns) if is_good}
    assert taught(found.get("openai-sft", ())) == good
    assert taught(found.get("trl", ())).items() <= good.items()
    for name in ("openai-sft", "trl"):
        assert len(found.get(name, ())) + len(reasons(found, name)) == len(good)
    dice.shuffle(traces)
    assert run(traces, filter=GOOD) == found
