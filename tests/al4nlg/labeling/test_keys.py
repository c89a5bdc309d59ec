"""A row and its holdout mark are known from its key, whatever happened to the other cells."""

import json
from pathlib import Path

import pytest

from al4nlg import DataError, Session, StudyError
from tests.al4nlg.labeling.editing import cells, without
from tests.support.table_files import fill, load, save

POOL = [{"id": f"{n:03}", "input": f"Order {n} has not arrived"} for n in range(1, 9)]
SHEET = Path("1.csv")

with_and_without_the_pool = pytest.mark.parametrize("pool", [POOL, None], ids=["pool", "no pool"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def batch():
    """The rows of the sheet. The labels a and b are held out, and a strategy picked c, d and e."""
    rows = session().select(3, "longest", holdout=2, output=SHEET)
    fill(SHEET, "abcde")
    return rows


def session(pool=POOL, labeled=(), **options):
    return Session(pool, labeled=labeled, **{"task": "summarization"} | options)


def labels(examples):
    return "".join(sorted(text for example in examples for text in example.references))


def roles(labeling):
    return labels(labeling.held_out), labels(labeling.labeled)


def rotate(*titles):
    for title in titles:
        first, *rest = cells(SHEET, title)
        fill(SHEET, [*rest, first], title)


def correct_every_input():
    return fill(SHEET, [f"{text} yet" for text in cells(SHEET, "input")], "input")


def test_the_form_of_a_key_is_fixed_because_sheets_store_it():
    session([{"id": "007", "input": "Caf\xe9  closed"}]).select(0, holdout=1, output=SHEET)
    assert cells(SHEET, "row_key") == ["al4nlg1-h-a64abb1406c9cf06-492a8021"]


@with_and_without_the_pool
@pytest.mark.parametrize(
    "damage",
    [
        lambda: without(SHEET, "selected_by"),
        lambda: fill(SHEET, [""] * 5, "selected_by"),
        lambda: fill(SHEET, ["hold out", "test", "x", "", "random"], "selected_by"),
        lambda: rotate("selected_by"),
        lambda: rotate("id"),
        lambda: without(SHEET, "id", "selected_by", "selection_score"),
        lambda: fill(
            without(SHEET, "selected_by"), [f" {k.upper()}" for k in cells(SHEET, "row_key")], "row_key"
        ),
        lambda: save(SHEET, [["id", "input", "Code", "?", "??", "target"], *load(SHEET)[:0:-1]]),
        lambda: without(correct_every_input(), "id", "selected_by"),
    ],
    ids=["deleted", "cleared", "retyped", "not sorted", "ids", "bare", "capitals", "titles", "corrected"],
)
def test_a_test_row_stays_a_test_row_and_no_other_becomes_one(batch, pool, damage):
    damage()
    later = session(pool, SHEET)
    assert roles(later) == ("ab", "cde")
    assert {e.id for e in later.unlabeled}.isdisjoint(row.id for row in batch)
    with pytest.raises(StudyError, match="3 of its rows were picked by"):
        later.evaluate(SHEET)


def test_a_mark_that_was_typed_against_the_key_is_refused(batch):
    with pytest.raises(DataError, match="line 4: 'selected_by' says 'holdout', but the row was not drawn"):
        session(labeled=fill(SHEET, ["holdout"] * 3, "selected_by"))
    assert roles(session(labeled=fill(SHEET, [*cells(SHEET, "row_key")[:2], ""], "row_key"))) == ("abc", "de")


@with_and_without_the_pool
def test_without_their_keys_rows_are_found_as_in_older_sheets(batch, pool):
    assert roles(session(pool, fill(SHEET, ["", cells(SHEET, "row_key")[1], ""], "row_key"))) == ("ab", "cde")
    assert roles(session(pool, without(SHEET, "row_key"))) == ("ab", "cde")


@with_and_without_the_pool
@pytest.mark.parametrize("moved", [["row_key"], ["id", "input"], ["input", "target"]], ids="+".join)
def test_a_key_that_was_left_out_of_a_sort_is_refused(batch, pool, moved):
    rotate(*moved)
    with pytest.raises(DataError, match=r"1\.csv, line 2: the text belongs to another row than the id"):
        session(pool, SHEET)


@with_and_without_the_pool
def test_the_ids_show_misplaced_keys_when_every_text_was_changed(batch, pool):
    correct_every_input()
    rotate("row_key")
    with pytest.raises(DataError, match="line 2: the text belongs to another row"):
        session(pool, SHEET)
    assert roles(session(pool, without(SHEET, "row_key", "id"))) == ("ab", "cde")


@with_and_without_the_pool
def test_a_key_that_was_copied_to_another_row_is_refused(batch, pool):
    fill(SHEET, cells(SHEET, "row_key")[:1] * 2, "row_key")
    with pytest.raises(
        DataError, match=r"line 3: the (row key is repeated from 1\.csv, line 2|text belongs to)"
    ):
        roles(session(pool, SHEET))


@with_and_without_the_pool
@pytest.mark.parametrize("text", ["Order {} has not arrived", "Where is my parcel, number {}?"])
def test_a_sheet_that_served_as_a_template_for_other_rows_is_refused(batch, pool, text):
    other = save(Path("2.csv"), load(SHEET))
    fill(fill(other, [f"9{n}" for n in range(5)], "id"), [text.format(f"9{n}") for n in range(5)], "input")
    with pytest.raises(DataError, match=r"2\.csv, line \d: the row key is repeated from 1\.csv, line \d"):
        roles(session(pool, [SHEET, fill(other, "vwxyz")]))
    assert roles(session(pool, [SHEET, without(other, "row_key", "id", "selected_by")])) == ("ab", "cdevwxyz")


@with_and_without_the_pool
def test_a_second_person_may_correct_a_row_while_labeling_it(batch, pool):
    rows = load(SHEET)
    corrected = [cell + " yet" * (cell == batch[0].input) for cell in rows[1][:-1]]
    assert roles(session(pool, save(SHEET, [*rows, [*corrected, "z"]]))) == ("abz", "cde")


def test_a_whole_row_may_be_copied_for_a_second_label(batch):
    rows = load(SHEET)
    assert roles(session(labeled=save(SHEET, [*rows, [*rows[1][:-1], "z"]]))) == ("abz", "cde")


def test_a_misplaced_key_is_refused_after_the_rows_that_would_show_it_were_deleted(batch):
    rotate("row_key")
    with pytest.raises(DataError, match="line 2: the text belongs to another row"):
        session(labeled=save(SHEET, load(SHEET)[:2]))


def test_another_rows_text_is_refused_unless_it_is_a_correction():
    pool = ["The pritner is broken", "The printer is broken", "Was I charged twice?"]
    session(pool[:1]).select(1, output=SHEET)
    fill(SHEET, ["a"])
    assert [e.input for e in session(pool, fill(SHEET, pool[1:2], "input")).unlabeled] == pool[2:]
    with pytest.raises(DataError, match="line 2: the text belongs to another row"):
        session(pool, fill(SHEET, pool[2:], "input"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda key: key[:-1], "stands in the column of row keys, and is none"),
        (lambda key: "my label", "'my label' stands in the column of row keys"),
        (lambda key: key.replace("al4nlg1", "al4nlg2"), "written by a newer al4nlg"),
    ],
)
def test_a_key_that_cannot_be_read_is_named(batch, change, message):
    fill(SHEET, [change(cells(SHEET, "row_key")[0])], "row_key")
    with pytest.raises(DataError, match=f"line 2: .*{message}"):
        session(labeled=SHEET)


def test_a_rewritten_input_is_found_in_a_pool_that_was_sorted_extended_and_renumbered(batch):
    texts = ["Order 0 has not arrived", *(row["input"] for row in reversed(POOL))]
    pool = [{"id": n, "input": text} for n, text in enumerate(texts)]
    later = session(pool, fill(SHEET, ["Parcel missing", batch[1].input, "Where is it?"], "input"))
    assert roles(later) == ("ab", "cde")
    assert {e.references: e.input for e in later.labeled}[("c",)] == "Where is it?"
    assert {e.input for e in later.unlabeled} == set(texts) - {row.input for row in batch}


def test_a_row_that_was_corrected_in_the_pool_is_found_by_its_id(batch):
    pool = [row | {"input": row["input"] + " yet" * (row["id"] == batch[0].id)} for row in POOL]
    assert session(pool, SHEET).summary == "Rows: 3 labeled, 2 held out, 3 unlabeled."


def test_marks_outlast_a_prompt_with_a_further_column():
    pool = [row | {"Team": "post"} for row in POOL]
    session(pool).select(1, holdout=1, output=SHEET)
    without(fill(SHEET, "ab"), "selected_by")
    later = session(pool, SHEET, prompt="{Team}: {input}")
    assert (roles(later), len(later.unlabeled)) == (("a", "b"), 6)


@pytest.mark.parametrize(
    ("original", "saved"), [("007", "7"), ("1/2", "02-Jan"), ("=a b", "#NAME?"), ("Die Tür", "Die T?r")]
)
def test_text_that_a_spreadsheet_changed_is_restored_with_no_id(original, saved):
    session([original]).select(1, output=SHEET)
    later = session([original, "8"], without(fill(fill(SHEET, [saved], "input"), "a"), "id"))
    assert ([e.input for e in later.labeled], [e.input for e in later.unlabeled]) == ([original], ["8"])


@pytest.mark.parametrize(
    ("saved", "message"),
    [("7", "has become '7'"), ("#NAME?", "has become '#NAME"), ("x" * 32_767, "was cut")],
    ids=["number", "formula", "cut"],
)
def test_text_that_a_spreadsheet_changed_needs_the_pool(saved, message):
    session(["007"]).select(1, output=SHEET)
    assert [e.input for e in session(None, fill(SHEET, "a")).labeled] == ["007"]
    with pytest.raises(DataError, match=f"line 2: 'input' {message}.*--pool"):
        session(None, fill(SHEET, [saved], "input"))


@pytest.mark.parametrize(("original", "corrected"), [("16/03/2024", "25/04/2024"), ("3+3", "7+7")])
def test_other_digits_in_the_same_form_are_a_correction(original, corrected):
    session([original]).select(1, output=SHEET)
    later = session([original, "8"], fill(fill(SHEET, [corrected], "input"), "a"))
    assert [example.input for example in later.labeled] == [corrected]


def test_a_row_without_a_key_keeps_its_digits_where_its_id_is_another_rows():
    pool = [{"id": n, "input": f"{n}+{n}"} for n in range(1, 9)]
    labeled = [row | {"target": "x"} for row in pool[:2]] + [{"id": 3, "input": "7+7", "target": "14"}]
    assert {e.references: e.input for e in session(pool, labeled).labeled}[("14",)] == "7+7"


@with_and_without_the_pool
@pytest.mark.parametrize("text", ["original", "corrected"])
def test_a_corrected_test_row_is_not_trained_on_from_another_file(batch, pool, text):
    fill(SHEET, ["Parcel missing"], "input")
    other = [{"input": batch[0].input if text == "original" else "Parcel missing", "target": "z"}]
    later = session(pool, SHEET)
    later.label(other)
    assert labels(later.labeled) == "cde"
    later.write_labels("all.jsonl")
    again = session(None, "all.jsonl")
    again.label(other)
    assert labels(again.labeled) == "cde"


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize("options", [{}, {"columns": {"id": "Row key"}}, {"prompt": "{Row key}: {input}"}])
def test_a_users_own_column_of_that_name_stays_theirs(suffix, options):
    pool = [{"Row key": f"k{n}", "input": row["input"]} for n, row in enumerate(POOL)]
    session(pool, **options).select(1, holdout=1, output=(sheet := Path(f"1.{suffix}")))
    assert load(sheet)[0][:4] == ["Row key", "input", "id", "row_key (al4nlg)"]
    own = save(Path("own.csv"), [["row_key", "input", "target"], ["mine", "Elsewhere", "c"]])
    assert roles(session(pool, [without(fill(sheet, "ab"), "selected_by"), own], **options)) == ("a", "bc")


def test_a_sheet_may_be_the_pool_of_the_next_one(batch):
    later = session(without(fill(SHEET, ["a", "", "c", "", ""]), "selected_by"))
    assert later.summary == "Rows: 1 labeled, 2 held out (1 of them with no label yet), 2 unlabeled."
    later.select(2, output=(second := Path("2.csv")))
    assert load(second)[0] == ["id", "input", "target", "row_key", "selection_score"]


@with_and_without_the_pool
def test_tasks_for_label_studio_carry_the_key(pool):
    session().select(1, holdout=1, output="tasks.json")
    tasks = json.loads(Path("tasks.json").read_bytes())
    header = ["annotation_id", "annotator", "lead_time", "input", "row_key", "target"]
    rows = [
        [1, 1, 2.5, t["data"]["input"], t["data"]["row_key"], x] for t, x in zip(tasks, "ab", strict=True)
    ]
    assert roles(session(pool, save(Path("export.csv"), [header, *rows]))) == ("a", "b")


def test_without_the_cache_an_untouched_sheet_with_no_keys_is_replaced():
    written = '\ufeff"id","input","selection_score","target"\r\n"001","Order 1 has not arrived","",""\r\n'
    SHEET.write_bytes(written.encode())
    session().select(2, output=SHEET)
    assert len(cells(SHEET, "row_key")) == 2
