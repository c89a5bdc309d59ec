"""A prompt over several columns, from the pool to a saved model."""

import json
from pathlib import Path

import pytest

from al4nlg import Session
from tests.support.table_files import fill, load, save

pytestmark = pytest.mark.usefixtures("parrot")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_rows_with_an_empty_input_are_labeled(suffix):
    pool = save(Path("pool.xlsx"), [["instruction", "input"], ["A fruit?"], ["A tree?"], ["Plural?", "ox"]])
    Session(pool, prompt="{instruction} {input}").select(3, output=(sheet := Path(f"1.{suffix}")))
    done = Session(pool, prompt="{instruction} {input}", labeled=fill(sheet, "abc"))
    assert (len(done.labeled), done.unlabeled) == (3, [])


def test_a_saved_model_keeps_the_rules_that_filled_its_prompt(parrot):
    rows = [{"input": "a", "Urgent?": "yes", "refs": "x"}]
    Session(prompt="{input} {Urgent?}", columns={"references": "refs"}, labeled=rows).save("model")
    Session.load("model").predict(rows)
    recipe = json.loads(Path("model/al4nlg.json").read_text())
    del recipe["table_version"]
    Path("model/al4nlg.json").write_text(json.dumps(recipe))
    Session.load("model").predict(rows)
    assert ([prompt.text for prompt in parrot.asked], recipe["columns"]) == (["a yes", "a {Urgent?}"], {})


def test_a_sheet_from_the_earlier_rules_still_finds_its_rows():
    pool = save(Path("pool.csv"), [["input"], ['["gate", "stuck"]'], ['["tap", "drips"]']])
    Session(pool, prompt="{input}", table_version=2).select(1, output="1.csv")
    header, row = load(fill(Path("1.csv"), ["x"]))
    row[0] = " ".join(json.loads(row[0]))
    done = Session(pool, prompt="{input}", labeled=save(Path("1.csv"), [header, row]))
    assert (len(done.labeled), len(done.unlabeled)) == (1, 1)


def test_a_label_is_one_text_in_a_sheet_that_lost_its_scores():
    Session(["a"], prompt="{input}").select(1, output="1.csv")
    header, row = load(fill(Path("1.csv"), ['["x", "y"]']))
    header[header.index("selection_score")] = "other"
    [example] = Session(prompt="{input}", labeled=save(Path("1.csv"), [header, row])).labeled
    assert example.references == ('["x", "y"]',)


def test_a_folder_within_the_labels_may_be_passed_too():
    Path("labels/march").mkdir(parents=True)
    save(Path("labels/march/1.csv"), [["input", "target"], ["a", "x"]])
    assert len(Session(prompt="{input}", labeled=["labels", "labels/march"]).labeled) == 1
