"""Other systems' outputs: scored on the test rows, and used as drafts."""

import json
from pathlib import Path

import pytest

from al4nlg import DataError, Session, StudyError
from tests.al4nlg.labeling.editing import cells
from tests.support.table_files import fill, save
from tests.support.workbench import al4nlg

THINGS = ["lift", "door", "roof", "lamp"]
LABELED = [{"Mail": f"please mend that {thing}", "target": f"fix {thing}"} for thing in THINGS]
TEST = [
    {"id": f"t{n}", "Mail": f"the {THINGS[n % 4]} in room {n} broke", "target": f"fix {THINGS[n % 4]}"}
    for n in range(24)
]
RIGHT = [[row["id"], row["Mail"], row["target"]] for row in TEST]
OPTIONS = {"task": "summarization", "columns": {"input": "Mail"}}

pytestmark = pytest.mark.usefixtures("parrot")


def compared(outputs, test=TEST):
    return Session(labeled=LABELED, **OPTIONS).evaluate(test, outputs=outputs, points=2).comparisons[-1]


def test_the_nearest_example_is_a_baseline():
    nearest = compared(())
    assert ("nearest" in nearest.name, nearest.score.score, nearest.outcome) == (True, 100, "worse than")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
@pytest.mark.parametrize("columns", [(0, 1, 2), (1, 2), (0, 2)], ids=["both", "text", "id"])
def test_a_table_is_matched_to_the_test_rows_in_any_order(suffix, columns):
    rows = [["id", "Mail", "Output"], ["x", "another row", "anything"], *RIGHT[::-1]]
    path = save(Path("large" + suffix), [[row[at] for at in columns] for row in rows])
    found = compared(path)
    assert (found.name, found.score.score) == (str(path), 100)
    assert found.lead.value == pytest.approx(compared(()).lead.value)


def test_the_text_outranks_an_id_of_another_numbering_and_the_id_finds_a_corrected_text():
    renumbered = [{"id": f"t{(n + 1) % 24}", "Mail": row[1], "output": row[2]} for n, row in enumerate(RIGHT)]
    assert compared({"renumbered": renumbered}).score.score == 100
    corrected = [{"id": name, "input": text + "n", "output": output} for name, text, output in RIGHT]
    assert compared({"corrected": corrected}).score.score == 100
    assert compared({"by id": {row[0]: row[2] for row in RIGHT}}).score.score == 100


def test_an_empty_output_scores_nothing():
    assert compared({"half": {row[0]: row[2] * (n % 2) for n, row in enumerate(RIGHT)}}).score.score == 50


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "Mail", "output"], *RIGHT[1:]], "lacks 1 of the 24 test rows, such as the id 't0'"),
        ([["id", "Mail", "output"], ["t0", "something else", "x"], *RIGHT[1:]], "lacks 1 of the 24"),
        ([["id", "Mail", "output"], [*RIGHT[0][:2], "x"], *RIGHT], "has 2 outputs for the id 't0'"),
        ([["id", "Mail", "target"], *RIGHT], "no column 'output'"),
        ([["no", "text", "output"], *RIGHT], "no column 'Mail'"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_before_training(parrot, rows, message):
    with pytest.raises(DataError, match=message):
        compared(save(Path("large.csv"), rows))
    assert not parrot.fits


@pytest.mark.slow
def test_an_earlier_evaluations_outputs_can_be_compared():
    Session(labeled=LABELED, **OPTIONS).evaluate(TEST, out="e")
    assert compared("e/outputs.csv").lead.interval == (0, 0)


def test_a_saved_model_is_scored_but_not_on_its_own_training_rows():
    Session(labeled=[*LABELED, TEST[0]], **OPTIONS).save("saved")
    assert "lift" not in Path("saved/al4nlg.json").read_text()
    for evaluate in (lambda: compared("saved"), lambda: Session.load("saved").evaluate(TEST)):
        with pytest.raises(StudyError, match="saved was trained on 1 of the 24 test rows"):
            evaluate()
    assert compared("saved", TEST[1:]).name == "saved"

    Session.load("saved", labeled=LABELED).save("further")
    with pytest.raises(StudyError, match="further was trained on 1 of"):
        compared("further")
    recipe = json.loads((path := Path("saved/al4nlg.json")).read_text())
    path.write_text(json.dumps({key: recipe[key] for key in recipe.keys() - {"trained_on"}}))  # as released
    assert Session.load("saved").evaluate(TEST).verdict == "no labels"


@pytest.mark.slow
def test_the_command_scores_a_saved_model_alone(parrot):
    Session(labeled=LABELED, **OPTIONS).save("saved")
    save(Path("test.csv"), [["id", "Mail", "target"], *RIGHT])
    result = al4nlg("evaluate", "saved", "--test", "test.csv")
    assert (result.exit_code, "rouge_l on 24 test rows" in result.output, len(parrot.fits)) == (0, True, 1)
    assert "on --test alone" in al4nlg("evaluate", "saved", "--labeled", "test.csv").output


def test_drafts_come_from_a_table_without_a_model_and_never_reach_a_test_row(parrot):
    save(Path("pool.csv"), [["Mail"], *([row[1]] for row in RIGHT)])
    save(Path("large.csv"), [["Mail", "output"], *(row[1:] for row in RIGHT if "lift" not in row[1])])
    task = ["--task", "summarization", "--column", "input=Mail", "--output", sheet := Path("labels/1.csv")]
    result = al4nlg("select", "pool.csv", *task, "--n", 20, "--holdout", 4, "--drafts-from", "large.csv")
    assert (result.exit_code, parrot.loads) == (0, 0), result.output

    things = [text.split()[1] for text in cells(sheet, "Mail")[4:]]
    assert cells(sheet, "draft") == [""] * 4 + [f"fix {thing}" * (thing != "lift") for thing in things]
    assert [*map(bool, cells(sheet, "draft_note")[4:])] == [thing == "lift" for thing in things]
    with pytest.raises(StudyError, match="labeled from the model's drafts"):
        Session(labeled=LABELED, **OPTIONS).evaluate(fill(sheet, ["typed"] * 24))
    with pytest.raises(DataError, match="no output for any picked row"):
        Session("pool.csv", **OPTIONS).select(2, drafts_from={"unknown": "text"})
