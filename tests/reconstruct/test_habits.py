"""Conversations come back whole from applications that rework their histories, or else are not `ok`."""

from itertools import combinations

import pytest

from tests.cases.build import answer, call, stories, system, user
from tests.cases.checking import chat_rows
from tests.reconstruct.habits import HABITS, PASTED, Application, marks

TRAILING = {"reminder", "status", "system status"}


def may_be_flagged(habits):
    """Whether the spans can leave the reading open."""
    is_hidden = habits & TRAILING and habits & {"continue", "regenerate"}
    return bool(habits & PASTED or is_hidden)


def check(habits, seed):
    application = Application(habits, seed)
    main, *others = chat_rows(application.spans)
    if main["status"] != "ok" and may_be_flagged(set(habits)):
        return
    assert (main["status"], marks(main["messages"])) == ("ok", marks(application.turns)), (habits, seed)
    assert sum(row["status"] == "ok" for row in others) == application.drafts, (habits, seed)


@pytest.mark.parametrize("habit", HABITS)
def test_one_habit(habit):
    for seed in range(8):
        check([habit], seed)


def test_two_habits():
    for seed, habits in enumerate(combinations(HABITS, 2)):
        if sum("summary" in habit or "window" in habit for habit in habits) < 2:
            check(habits, seed)
            check(habits, 1000 + seed)


@pytest.mark.parametrize(
    "habits",
    [("status", "roles merged", "fallback"), ("head and window", "system status", "fallback")],
    ids=" + ".join,
)
def test_a_retry_with_a_new_status_repeats_no_question(habits):
    for seed in range(20):
        check(habits, seed)


def test_the_last_speaker_of_a_group_chat_is_no_judge():
    spans, history = [], [user("q")]
    for number, name in enumerate("xyx"):
        spans.append(call(f"c{number}", 2 * number, [system(name), *history], answer(f"a{number}")))
        history = [*history, answer(f"{name}: a{number}")]
    assert stories(*spans) == ["main ok s:x u:q a:a0 s:y a:a1 s:x a:a2"]
