"""Test rows are never trained on by mistake, also in the first release's sheets, which have no keys."""

from pathlib import Path

import pytest

from al4nlg import DataError, Session
from tests.al4nlg.labeling.editing import cells, without
from tests.support.table_files import fill, load, save

TEXTS = ["The gate is stuck", "A tap drips", "No light in the hall", "Lift out of order", "Our roof leaks"]
SHEET = Path("1.csv")


@pytest.fixture(autouse=True)
def _drafts(parrot):
    parrot.guess = "on {}".format


def write(strategy="longest", pool=TEXTS, **options):
    """The labels a and b are held out."""
    Session(pool, task="summarization").select(3, strategy, **{"holdout": 2} | options, output=SHEET)
    return without(fill(SHEET, "abcde"), "row_key")


def roles(*labeled):
    read = Session(task="summarization", labeled=labeled)
    return tuple(
        "".join(sorted(x for e in rows for x in e.references)) for rows in (read.held_out, read.labeled)
    )


@pytest.mark.parametrize("options", [{}, {"strategy": "random", "drafts": True}], ids=["scores", "drafts"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda: without(SHEET, "selected_by"),
        lambda: fill(SHEET, [""] * 5, "selected_by"),
        lambda: fill(SHEET, [""], "selected_by"),
        lambda: fill(SHEET, ["done"], "selected_by"),
        lambda: fill(SHEET, cells(SHEET, "selected_by")[::-1], "selected_by"),
    ],
    ids=["deleted", "cleared", "one cleared", "retyped", "not sorted"],
)
def test_a_test_row_that_lost_its_mark_is_named(options, damage):
    write(**options)
    damage()
    with pytest.raises(DataError, match=r"1\.csv, line 2 looks like a test row whose 'selected_by' was"):
        roles(SHEET)


@pytest.mark.parametrize("typed", ["", "done"])
def test_among_random_picks_only_the_column_itself_shows_the_loss(typed):
    with pytest.raises(DataError, match="line 2 looks like a test row"):
        roles(fill(write("random"), [typed] * 2, "selected_by"))


@pytest.mark.parametrize("typed", ["Holdout", "hold out", "held-out", "TEST"])
def test_a_mark_may_be_spelled_in_other_ways(typed):
    assert roles(fill(write(), [typed] * 2, "selected_by")) == ("ab", "cde")


def test_a_sheet_may_be_sorted_and_extended_and_its_test_rows_deleted():
    header, *rows = load(write(drafts=True))
    added = ["Typed in" if title == "input" else "z" * (title == "target") for title in header]
    assert roles(save(SHEET, [header, *rows[::-1], added])) == ("ab", "cdez")
    assert roles(save(SHEET, [header, *rows[2:]])) == ("", "cde")


@pytest.mark.parametrize("strategy", ["random", "longest"])
def test_a_row_with_an_id_of_the_users_may_be_added_to_a_sheet_with_keys(strategy):
    Session(TEXTS, task="summarization").select(3, strategy, holdout=2, output=SHEET)
    header, *rows = load(fill(SHEET, "abcde"))
    added = {"id": "1001", "input": "Typed in", "target": "z"}
    assert roles(save(SHEET, [header, *rows, [added.get(title, "") for title in header]])) == ("ab", "cdez")


def test_an_empty_draft_is_no_sign_of_a_test_row():
    write("random", holdout=0, drafts=True)
    assert roles(fill(fill(SHEET, [""], "draft"), [""], "draft_check")) == ("", "abc")


@pytest.mark.parametrize("own_ids", [False, True])
@pytest.mark.parametrize("with_pool", [False, True])
def test_a_corrected_test_row_is_not_trained_on_from_another_file(own_ids, with_pool):
    pool = [{"id": f"t{n}" * own_ids, "input": text} for n, text in enumerate(TEXTS)]
    write(pool=pool)
    original = [cells(SHEET, title)[0] for title in ("id", "input")]
    fill(SHEET, [original[1] + " now"], "input")
    other = save(Path("other.csv"), [["id", "input", "target"], [*original, "z"]])
    read = Session(pool if with_pool else None, task="summarization", labeled=[SHEET, other])
    assert sorted(text for e in read.labeled for text in e.references) == list("cde")
    assert len(read.held_out) == 2


def test_nor_is_the_original_of_a_row_that_was_rewritten_in_a_test_file():
    original = save(Path("other.csv"), load(write("random", holdout=0))[:2])
    labeled = [save(Path("more.csv"), [["input", "target"], ["Elsewhere", "z"]]), original]
    read = Session(task="summarization", metric="chrf", labeled=labeled)
    assert read.evaluate(fill(SHEET, ["Rewritten"], "input")).curve[-1].labeled == 1
