"""The folder of sheets as a project, with a stand-in for the model."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tomli

from al4nlg import Session
from tests.al4nlg.labeling.editing import cells
from tests.support.table_files import fill, load, save
from tests.support.workbench import al4nlg

TEXTS = [f"ticket {n} about {'ab' * (n % 7)} things" for n in range(90)]
PROMPT = 'Title "this" \\ é\x7f:\n{input}'
TASK = ["--prompt", PROMPT, "--column", "input=Ticket text"]


@pytest.fixture(autouse=True)
def _pool(parrot):
    write_pool("pool.csv", TEXTS)


def write_pool(name, texts):
    save(Path(name), [["Ticket text"], *([text] for text in texts)])


def succeeds(*arguments):
    result = al4nlg(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def fails(*arguments):
    result = al4nlg(*arguments)
    assert result.exit_code != 0, result.output
    return result.output


def texts(sheet):
    return set(cells(Path(sheet), "Ticket text"))


def answer(sheet):
    return fill(Path(sheet), [f"on {row[0].split()[1]}" for row in load(Path(sheet))[1:]])


def begin(*options, sheet="labels/1.csv"):
    return succeeds("select", "pool.csv", *TASK, "--output", sheet, *options)


def stored(folder="labels"):
    return tomli.loads(Path(folder, "al4nlg.toml").read_text())


@pytest.mark.slow
def test_a_mailed_folder_needs_nothing_else(parrot, monkeypatch):
    assert "holds a copy of the whole pool" in begin("--holdout", 20, "--epochs", 7, sheet="labels/1.xlsx")
    answer("labels/1.xlsx")
    succeeds("evaluate", "labels")
    assert str(Path.cwd()) not in Path("labels/al4nlg.toml").read_text()
    Path("pool.csv").unlink()
    shutil.move("labels", folder := Path("elsewhere/my labels"))
    monkeypatch.setenv("AL4NLG_CACHE", "another")

    command = shlex.split(succeeds("evaluate", folder).splitlines()[-1])
    assert command == ["al4nlg", "select", str(folder), "--n", "20"]
    assert "20 labeled, 20 held out, 50 unlabeled" in succeeds(*command[1:])
    assert texts(folder / "1.xlsx").isdisjoint(texts(answer(folder / "2.xlsx")))
    succeeds("train", folder)
    recipe = json.loads((folder / "model-40/al4nlg.json").read_text())
    assert (recipe["prompt"], recipe["trained"]["epochs"]) == (PROMPT, 7)
    assert "40 labeled" in succeeds("select", folder)
    assert "40 labeled" in succeeds("train", "--labeled", folder, *TASK, "--output", "as-before")


@pytest.mark.parametrize("name", ["1.csv", "done by Ann.xlsx", "export.json"])
@pytest.mark.parametrize("task", [TASK, []], ids=["with the task", "without"])
def test_forgetting_the_labels_offers_no_labeled_row_again(name, task):
    begin("--n", 60)
    done, rows = texts(answer("labels/1.csv")), load(Path("labels/1.csv"))
    Path("labels/1.csv").unlink()
    save(Path("labels", name), rows)
    succeeds("select", "pool.csv", *task, "--n", 30, "--output", "labels/2.csv")
    assert texts("labels/2.csv") == set(TEXTS) - done


@pytest.mark.parametrize("sheet", ["labels/1.csv", "labels/1.json"])
def test_an_untouched_sheet_keeps_its_rows_until_it_is_deleted(sheet):
    begin("--n", 60, sheet=sheet)
    assert "60 waiting in untouched sheets, 30 unlabeled" in fails("select", "labels", "--n", 31)
    assert "exhausted" in fails("select", "pool.csv", *TASK, "--n", 31, "--output", "labels/2.csv")
    begin("--n", 90, sheet=sheet)  # it may still be written again
    Path(sheet).unlink()
    assert "Wrote 90 rows" in succeeds("select", "labels", "--n", 90)


def test_a_sheet_that_came_back_as_a_copy_frees_its_open_rows():
    begin("--n", 60)
    fill(Path(shutil.copy("labels/1.csv", "labels/1 (Ann).csv")), ["a", "b"])
    assert "Rows: 2 labeled, 88 unlabeled" in succeeds("select", "labels")
    assert Path("labels/2.csv").exists()


def test_a_folder_with_other_files_gets_no_copy_of_the_pool():
    Path("shared").mkdir()
    Path("shared/budget.csv").write_bytes(b'"unclosed\0')
    begin(sheet="shared/1.csv")
    begin("--labeled", answer("shared/1.csv"), sheet="second/2.csv")
    assert not [*Path().glob("*/pool-*")]
    assert (stored("second")["pool"], stored("second")["labeled"]) == (["../pool.csv"], ["../shared/1.csv"])
    assert "20 labeled, 20 waiting" in succeeds("select", "second")

    shutil.move("second", "away/second")
    for left_behind in ("pool.csv", "shared/1.csv"):
        assert f"Put {Path(left_behind).name} into away/second" in fails("select", "away/second")
        shutil.copy(left_behind, "away/second")
    assert "20 labeled, 40 waiting" in succeeds("select", "away/second")


def test_a_sheet_that_is_written_elsewhere_begins_no_second_project():
    begin()
    assert "move it into the folder `labels`" in succeeds("select", "labels", "--output", "outbox/ann.csv")
    assert [path.name for path in Path("outbox").iterdir()] == ["ann.csv"]


def test_a_changed_pool_replaces_the_copy_unless_that_was_edited():
    begin()
    write_pool("pool.csv", [*TEXTS, "a new ticket"])
    assert "71 unlabeled" in succeeds("select", "labels", "--pool", "pool.csv")
    (copy,) = Path("labels").glob("pool-*/*")
    write_pool(copy, [*TEXTS, "a new ticket", "another one"])
    assert "has been edited" in fails("select", "labels", "--pool", "pool.csv")
    assert "52 unlabeled" in succeeds("select", "labels")
    assert len(load(copy)) == 93


@pytest.mark.slow
def test_select_stores_its_options_and_the_other_commands_only_pass_them_on():
    begin("--holdout", 20)
    answer("labels/1.csv")
    (path := Path("labels/al4nlg.toml")).write_text("# mine\nepochs = 5\n" + path.read_text())
    succeeds("select", "labels", "--n", 1)
    assert succeeds("evaluate", "labels", "--epochs", 9).endswith("select labels --epochs 9 --n 20\n")
    assert path.read_text().startswith("# mine\nepochs = 5")
    assert "now has this command's prompt" in succeeds("select", "labels", "--n", 1, "--prompt", "T: {input}")
    assert (stored()["epochs"], stored()["columns"]) == (5, {"input": ["Ticket text"]})


def test_a_models_folder_is_found_from_any_working_directory(monkeypatch):
    Path("base").mkdir()
    begin("--model", "base")
    answer("labels/1.csv")
    monkeypatch.chdir("labels")
    succeeds("select", ".")
    succeeds("train", ".", "--output", "saved")
    assert stored(".")["model"] == "../base"
    assert json.loads(Path("saved/al4nlg.json").read_text())["trained"]["model"] == "base"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "written by a newer al4nlg"),
        ("format = 1", "epoch = 2", "unknown key 'epoch' (did you mean 'epochs'?)"),
        ("format = 1", "epochs = 0", "al4nlg.toml: epochs: "),
        ("format = 1", 'metric = "theirs.py:run"', "metric must be one of"),
        ("format = 1", "format = ", "not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(old, new, message):
    begin()
    (path := Path("labels/al4nlg.toml")).write_text(path.read_text().replace(old, new))
    assert message in fails("select", "labels")


def test_the_file_may_be_saved_on_windows():
    begin()
    (path := Path("labels/al4nlg.toml")).write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert "20 waiting" in succeeds("select", "labels")


def test_a_folder_that_is_no_project_says_how_to_become_one():
    Path("labels").mkdir()
    assert all("has no al4nlg.toml" in fails(name, "labels") for name in ("select", "evaluate", "train"))
    assert "Name the first sheet" in fails("select", "pool.csv", *TASK)
    assert "Name a project's folder" in fails("train")


def test_a_session_begins_a_project_with_rows_from_python():
    pool = pd.DataFrame({"Ticket text": TEXTS, "No": range(90)})
    first = Session(pool, prompt=PROMPT, columns={"input": "Ticket text", "id": "No"}, seed=3)
    picks = first.select(5, output="labels/1.csv")
    answer("labels/1.csv")
    later = Session.open("labels")
    assert {row.id for row in later.labeled} == {row.id for row in picks}
    assert later.select(5, output="labels") == Session.open("labels", leave_out=["labels/2.csv"]).select(5)
    assert stored()["seed"] == 3
