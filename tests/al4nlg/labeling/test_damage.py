"""Nothing that was typed is lost or silently misread, whatever happened to the sheet."""

import shutil
from itertools import count
from pathlib import Path

import openpyxl
import pytest

from al4nlg import DataError, Session
from tests.al4nlg.labeling.editing import without
from tests.support.table_files import fill, load, save
from tests.support.workbench import ROOT, al4nlg

FIXTURES = ROOT / "tests/fixtures/labeling"
RUSSIAN = [row[0] for row in load(FIXTURES / "russian.csv")[1:]]
TICKETS = ["half-labeled.csv", "--task", "summarization", "--column", "input=Ticket", "--n", 2]

with_and_without_keys = pytest.mark.parametrize("keys", [True, False], ids=["keys", "no keys"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("half-labeled.csv", "typed-in-other-column.csv"):
        shutil.copy(FIXTURES / name, name)


def sheet_of(texts, name="1.csv", *, ids=False, keys=True):
    pool = [{"id": f"t{n}", "input": text} if ids else text for n, text in enumerate(texts)]
    session = Session(pool, task="summarization")
    session.select(len(texts), output=name)
    return session, Path(name) if keys else without(Path(name), "row_key")


def refusal(*arguments):
    result = al4nlg("select", *arguments)
    assert result.exit_code == 1, result.output
    return result.output


def test_text_typed_in_another_column_is_kept_and_named():
    typed = Path("typed-in-other-column.csv")
    before = typed.read_bytes()
    assert "will not be overwritten" in refusal(*TICKETS, "--output", typed)
    assert typed.read_bytes() == before
    assert "'Summary'" in refusal(*TICKETS, "--labeled", typed, "--output", "2.csv")
    save(
        Path("half-labeled.csv"),
        [[row[0], "" if n else row[1]] for n, row in enumerate(load(Path(TICKETS[0])))],
    )
    assert "the column 'Summary' holds new text (line 2)" in refusal(
        *TICKETS, "--labeled", typed, "--output", "2.csv"
    )
    advised = al4nlg(
        "select", *TICKETS, "--labeled", typed, "--column", "target=Summary", "--output", "2.csv"
    )
    assert "3 labeled, 3 unlabeled" in advised.output


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: [["mine" if n else "Notes", *row] for n, row in enumerate(rows)],
        lambda rows: [rows[0], [rows[1][0] + " corrected", *rows[1][1:]], *rows[2:]],
        lambda rows: rows[:-1],
    ],
    ids=["column inserted", "input corrected", "row deleted"],
)
def test_no_file_that_differs_from_what_we_wrote_is_replaced(suffix, change):
    session, sheet = sheet_of(["a", "b"], f"1.{suffix}")
    session.select(2, output=sheet)
    before = save(sheet, change(load(sheet))).read_bytes()
    with pytest.raises(DataError, match=f"{sheet} will not be overwritten"):
        session.select(2, output=sheet)
    assert sheet.read_bytes() == before


def test_a_comment_in_a_workbook_is_work_too():
    session, sheet = sheet_of(["a", "b"], "1.xlsx")
    book = openpyxl.load_workbook(sheet)
    book.active["A2"].comment = openpyxl.comments.Comment("ask the team", "me")
    book.save(sheet)
    with pytest.raises(DataError, match="will not be overwritten"):
        session.select(2, output=sheet)


def test_a_label_beside_the_target_is_refused_when_others_are_in_place():
    session, sheet = sheet_of(["a", "b"])
    rows = load(fill(sheet, ["first"]))
    with pytest.raises(DataError, match=r"has no label, but the column 'Notes' holds new text \(line 3\)"):
        session.label(save(sheet, [[*rows[0], "Notes"], [*rows[1], "checked"], [*rows[2], "second"]]))


def test_a_column_that_is_filled_beside_every_label_holds_none():
    session, sheet = sheet_of(["a", "b", "c"])
    rows = load(fill(sheet, ["first", "second"]))
    session.label(
        save(sheet, [[*row, x] for row, x in zip(rows, ["Status", "done", "done", "open"], strict=True)])
    )
    session.label([{"input": "d", "target": "third"}, {"input": session.unlabeled[0].input, "Team": "post"}])
    assert session.summary == "Rows: 3 labeled, 1 unlabeled."


def test_a_misspelled_target_column_is_refused_with_the_nearest_name():
    message = refusal(*TICKETS, "--column", "target=Sumary", "--output", "1.csv")
    assert ("no column 'Sumary'" in message, "Did you mean 'Summary'?" in message) == (True, True)
    assert "3 labeled" in al4nlg("select", *TICKETS, "--column", "target=Summary", "--output", "1.csv").output


@pytest.mark.parametrize("name", ["empty.jsonl", "empty.csv"])
def test_an_empty_file_is_refused(name):
    Path(name).touch()
    assert f"{name} is empty" in refusal(*TICKETS, "--labeled", name, "--output", "1.csv")


def test_an_untouched_sheet_is_refused():
    session, sheet = sheet_of(["a", "b"])
    with pytest.raises(DataError, match="holds no labels: its target column is empty"):
        session.label(sheet)


def saved_as_ascii(sheet):
    sheet.write_bytes(sheet.read_text("utf-8-sig").encode("ascii", "replace"))
    return sheet


@with_and_without_keys
@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("texts", [RUSSIAN, ["Die Tür klemmt.", "Le café est froid ?"]], ids=["all", "some"])
def test_letters_that_became_question_marks_are_restored_from_the_pool(texts, ids, keys):
    session, sheet = sheet_of(texts, ids=ids, keys=keys)
    session.label(saved_as_ascii(fill(sheet, ["Is it?", "b", "c", "d"])))
    assert (sorted(e.input for e in session.labeled), session.unlabeled) == (sorted(texts), [])


@with_and_without_keys
def test_lost_letters_that_nothing_restores_are_refused(keys):
    session, sheet = sheet_of(RUSSIAN, keys=keys)
    original = load(sheet)
    with pytest.raises(DataError, match="line 3: letters of the label have become question marks"):
        session.label(saved_as_ascii(fill(sheet, ["fine", "die Tür"])))
    without_ids = save(sheet, [[row[0], "x" if n else "target"] for n, row in enumerate(original)])
    for reader in (session, Session(task="summarization")):
        with pytest.raises(DataError, match="line 2: letters of the text have become question marks"):
            reader.label(saved_as_ascii(without_ids))


@with_and_without_keys
def test_a_real_correction_in_another_script_is_an_edit(keys):
    session, sheet = sheet_of(RUSSIAN[3:], keys=keys)
    session.label(fill(fill(sheet, ["Крыша течет над залом?"], "input"), ["Течёт?"]))
    assert [e.input for e in session.labeled] == ["Крыша течет над залом?"]


@with_and_without_keys
@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize(
    "texts", [RUSSIAN, [f"Order {n} has not arrived" for n in range(6)]], ids=["unlike", "alike"]
)
def test_an_input_column_that_was_sorted_alone_is_refused(texts, ids, keys):
    session, sheet = sheet_of(texts, ids=ids, keys=keys)
    fill(fill(sheet, sorted(texts), "input"), "abcdef")
    for reader in (session,) if ids and not keys else (session, Session(task="summarization")):
        with pytest.raises(DataError, match=r"line \d: the text belongs to another row"):
            reader.label(sheet)
    session.label(without(sheet, "row_key", "id"))
    assert [(e.input, *e.references) for e in session.labeled] == list(
        zip(sorted(texts), "abcdef", strict=False)
    )


@with_and_without_keys
def test_answers_that_were_sorted_alone_are_refused(keys):
    pool = [{"context": f"Room {n} is on floor {9 - n}", "answer": f"floor {9 - n}"} for n in range(5)]
    session = Session(pool, task="question_generation")
    session.select(5, output="1.csv")
    without(Path("1.csv"), *[] if keys else ["row_key"])
    with pytest.raises(DataError, match="belongs to another row"):
        session.label(fill(fill(Path("1.csv"), sorted(row["answer"] for row in pool), "answer"), "abcde"))


def test_a_sheet_without_keys_that_serves_as_the_pool_is_checked_too():
    _, sheet = sheet_of(RUSSIAN, keys=False)
    fill(fill(sheet, sorted(RUSSIAN), "input"), "abcd")
    with pytest.raises(DataError, match=r"line \d: the text belongs to another row"):
        Session(sheet, task="summarization")


def test_a_row_that_the_pool_repeats_is_still_found_by_its_id():
    row = {"id": 4, "input": "café closed, no café"}
    saved = {"id": 4, "input": "caf? closed, no caf?", "target": "a"}
    session = Session([row, row], task="summarization", labeled=[saved])
    assert ([e.input for e in session.labeled], session.unlabeled) == ([row["input"]], [])


def test_ties_follow_a_seeded_order_and_neither_the_alphabet_nor_the_file():
    texts = [f"{letter} is broken" for letter in "abcdefghijklmnop"]

    def picks(pool, seed):
        session = Session(pool, task="summarization", seed=seed)
        return [row.input for row in session.select(8, lambda state, n: state.highest([1] * 16, n))]

    assert picks(texts, 0) == picks(texts[::-1], 0) != picks(texts, 1)
    assert picks(texts, 0) != sorted(picks(texts, 0))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl"])
def test_without_the_cache_an_untouched_sheet_is_replaced_and_no_other(suffix, tmp_path, monkeypatch, parrot):
    parrot.guess = "={}".format
    pool = [{"No": n, "input": f"- text {n}", "size": n / 4} for n in range(9)]
    sheet, caches = Path(f"1.{suffix}"), count()

    def select(*arguments, **options):
        monkeypatch.setenv("AL4NLG_CACHE", str(tmp_path / f"cache {next(caches)}"))
        Session(pool, task="summarization", columns={"id": "No"}).select(*arguments, output=sheet, **options)

    select(2, "longest")
    select(3, holdout=2, drafts=True)
    select(4, drafts=True)
    assert len(load(sheet)) == 5
    written = sheet.read_bytes()
    for column in load(sheet)[0]:
        sheet.write_bytes(written)
        typed = fill(sheet, ["typed"], column).read_bytes()
        with pytest.raises(DataError, match="will not be overwritten"):
            select(4)
        assert sheet.read_bytes() == typed


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_our_id_and_columns_of_one_name_are_not_taken_for_typed_text(suffix):
    pool = save(Path("pool.csv"), [["No", "input", "note", "note"], [1, "a", "x", "y"], [2, "b", "u", "v"]])
    options = {"task": "summarization", "columns": {"id": "No"}}
    Session(pool, **options).select(1, holdout=1, output=f"labels/1.{suffix}")
    assert len(Session(pool, labeled="labels", **options).held_out) == 1
