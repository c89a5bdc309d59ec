"""A model is never scored against its own drafts, whichever way they come back."""

import json
from pathlib import Path

import pandas as pd
import pytest

from al4nlg import Session, StudyError
from tests.al4nlg.labeling.editing import cells, without
from tests.al4nlg.labeling.exporting import SHAPES, annotation, export
from tests.support.table_files import fill, load, save
from tests.support.workbench import al4nlg

pytestmark = pytest.mark.usefixtures("parrot")

TEXTS = ["The gate is stuck", "A tap drips", "No light in the hall", "Lift out of order", "Our roof leaks"]
SHEET = Path("1.csv")


def session(pool=TEXTS, **options):
    labeling = Session(pool, task="summarization", metric="chrf", **options)
    labeling.label([{"input": "Elsewhere", "target": "a label"}])
    return labeling


def refused():
    return pytest.raises(StudyError, match=r"3 rows \(such as .*\) were labeled from the model's drafts")


@pytest.fixture
def accepted():
    session().select(3, drafts=True, output=SHEET)
    return fill(SHEET, cells(SHEET, "draft"))


def test_the_command_refuses_accepted_drafts(accepted):
    own = save(Path("own.csv"), [["input", "target"], ["Elsewhere", "a label"]])
    result = al4nlg("evaluate", "--labeled", own, "--test", accepted, "--task", "summarization", "--out", "e")
    assert (result.exit_code, "labeled from the model's drafts" in result.output) == (1, True)


@pytest.mark.parametrize(
    "deleted", [("row_key",), ("row_key", "draft"), ("row_key", "draft_check"), ("draft", "draft_check")]
)
def test_any_one_of_our_columns_shows_them(accepted, deleted):
    with refused():
        session().evaluate(without(accepted, *deleted))


def test_edited_drafts_are_the_models_text_too(accepted):
    fill(fill(accepted, [""] * 3), [f"{draft}." for draft in cells(SHEET, "draft")], "draft")
    with refused():
        session().evaluate(accepted)


def test_they_cannot_be_stored_copied_or_marked_as_held_out(accepted):
    session(labeled=accepted).write_labels("all.jsonl")
    with refused():
        session().evaluate("all.jsonl")
    header, *rows = load(accepted)
    with refused():
        session(labeled=accepted).evaluate([{"input": row[0], "target": row[-1]} for row in rows])
    save(accepted, [[*header, "selected_by"], *([*row, "holdout"] for row in rows)])
    with refused():
        session(labeled=without(accepted, "row_key")).evaluate()


@pytest.mark.parametrize("shape", SHAPES)
def test_they_are_known_in_an_export_of_label_studio(shape):
    batch = session().select(3, drafts=True, output="tasks.json")
    tasks = json.loads(Path("tasks.json").read_bytes())
    for number, (task, row) in enumerate(zip(tasks, batch, strict=True)):
        del task["data"]["row_key"]
        task["annotations"] = [annotation(number, target=[row.draft])]
    with refused():
        session().evaluate(export(tasks, shape))


def test_they_are_known_in_python():
    labeling = session()
    batch = labeling.select(3, drafts=True)
    with refused():
        session().evaluate(pd.DataFrame(batch).assign(target=lambda rows: rows["draft"]))
    with refused():
        labeling.evaluate([{"input": row.input, "target": row.draft} for row in batch])
    labeling.label({row.id: row.draft for row in batch})
    labeling.write_labels("all.jsonl")
    with refused():
        session().evaluate("all.jsonl")


def test_the_output_of_predict_is_no_test_label_but_the_users_own_column_is():
    session().predict_file(
        save(Path("new.csv"), [["input", "target"], *zip(TEXTS, "abcde", strict=True)]), "o.csv"
    )
    assert session().evaluate("o.csv").test_rows == 5
    own = save(Path("own.csv"), [["input", "output"], *zip(TEXTS, "abcde", strict=True)])
    renamed = session(own, columns={"target": "output"})
    assert renamed.evaluate(own).test_rows == 5
    for test in ("o.csv", fill(save(Path("edited.csv"), load(Path("o.csv"))), ["edited"], "output")):
        with pytest.raises(StudyError, match="`predict` wrote the column 'output'"):
            renamed.evaluate(test)


def test_other_labels_for_the_same_rows_and_a_pools_own_drafts_are_fine(accepted):
    own = [{"input": text, "target": "independent"} for text in cells(accepted, "input")]
    assert session(labeled=accepted).evaluate(own).test_rows == 3
    pool = [{"input": text, "draft": "theirs"} for text in TEXTS]
    session(pool).select(3, output="theirs/1.csv")
    assert session(pool).evaluate(fill(Path("theirs/1.csv"), ["theirs"] * 3)).test_rows == 3


def test_a_row_whose_draft_nobody_used_may_be_held_out_later():
    labeling = session()
    labeling.select(5, drafts=True, output="labels/1.csv")
    labeling.label(fill(Path("labels/1.csv"), ["typed"]))
    labeling.label({row.id: "typed" for row in labeling.select(0, holdout=3)})
    assert labeling.evaluate().test_rows == 3
