import re
from pathlib import Path

from spanloom import Loss, Losses, Reason
from spanloom.losses import BREAKS_TRANSCRIPT

DOCS = Path(__file__).parents[1] / "docs"


def test_the_manual_lists_every_loss_as_the_enum_has_it():
    listed = [
        (section.split()[0].lower(), *row)
        for section in (DOCS / "inspect.md").read_text().split("\n### ")[1:]
        for row in re.findall(r"^\| `(\w+)` \| (yes)? \| (.*) \|$", section, re.MULTILINE)
    ]
    assert listed == [(loss.severity, loss, "yes" * (loss in BREAKS_TRANSCRIPT), loss.meaning) for loss in Loss]
    assert len(Loss) < 60  # Each has a Beam counter, and Cloud Monitoring takes 100 of those.


def test_the_manual_explains_every_rejection():
    text = (DOCS / "inspect.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in text] == []


def test_entries_read_back_and_what_is_not_one_is_counted():
    losses = Losses({Loss.TURN_JOINED: 2, Loss.INPUT_CUT: 1})
    assert losses.entries() == [{"code": "input_cut", "count": 1}, {"code": "turn_joined", "count": 2}]
    assert Losses.from_entries([*losses.entries(), {"code": "new"}, 7]) == losses | {Loss.VALUE_INVALID: 2}
