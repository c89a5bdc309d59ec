"""Sheets and a model that the first release made go on as they were."""

import json
import shutil
from pathlib import Path

import pytest

from al4nlg import Session
from tests.support.table_files import fill, load
from tests.support.workbench import ROOT, al4nlg

RELEASED = ROOT / "tests/fixtures/released_labels"
UNTOUCHED = Path("labels/4.xlsx")
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))


def session(pool="pool.csv", labeled="labels"):
    return Session(pool, task="summarization", columns={"input": "Text", "id": "No"}, labeled=labeled)


def contents(labeling):
    kinds = ("labeled", "held_out", "unlabeled")
    rows = {kind: [[e.id, e.input, *e.references] for e in getattr(labeling, kind)] for kind in kinds}
    return {"summary": labeling.summary, **rows}


def test_the_rows_of_the_untouched_sheet_wait_for_their_labels():
    found, expected = contents(session()), EXPECTED["with the pool"]
    assert (found["labeled"], found["held_out"]) == (expected["labeled"], expected["held_out"])
    assert len(expected["unlabeled"]) - len(found["unlabeled"]) == len(load(UNTOUCHED)[1:]) > 0


@pytest.mark.parametrize("labeled", ["labels", "written.jsonl", ["labels", "written.jsonl"]])
def test_the_same_rows_are_labeled_held_out_and_left(labeled):
    UNTOUCHED.unlink()
    assert contents(session(labeled=labeled)) == EXPECTED["with the pool"]


def test_the_sheets_are_read_without_their_pool():
    assert contents(session(None)) == EXPECTED["without the pool"]


def test_the_next_batch_is_the_same_and_its_sheet_joins_the_older_ones():
    UNTOUCHED.unlink()
    batch = session().select(3, holdout=2, output="labels/5.csv")
    assert [row.id for row in batch] == EXPECTED["next batch"]
    fill(Path("labels/5.csv"), "abcde")
    later = session()
    assert later.summary.startswith("Rows: 12 labeled, 7 held out (1 of them with no label yet), 1 unusable")
    left = {row[0] for row in EXPECTED["with the pool"]["unlabeled"]} - set(EXPECTED["next batch"])
    assert {row.id for row in later.select(4)} == left


def test_stored_labels_can_be_written_again():
    session(labeled="written.jsonl").write_labels("written.jsonl")
    assert contents(session(labeled="written.jsonl")) == EXPECTED["with the pool"]


@pytest.mark.slow
def test_the_saved_model_predicts_the_same_with_no_training():
    result = al4nlg("predict", "model", "pool.csv", "--output", "again.csv")
    assert (result.exit_code, "Fine-tuning" in result.output) == (0, False), result.output
    assert [row[:-1] for row in load(Path("again.csv"))] == load(Path("predictions.csv"))
