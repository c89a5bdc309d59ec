"""The folder of sheets as a project, with a stand-in for the model."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tomli

from al4nlg import Session
from tests.al4nlg.labeling.editing import cells, without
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


def test_nor_does_forgetting_a_sheet_without_keys_or_one_in_another_folder():
    begin("--n", 30)
    begin("--n", 30, "--labeled", answer("labels/1.csv"), sheet="second/2.csv")
    without(answer("second/2.csv"), "row_key")
    begin("--n", 30, sheet="second/3.csv")
    assert texts("labels/1.csv") | texts("second/2.csv") | texts("second/3.csv") == set(TEXTS)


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


def test_a_sheet_stays_untouched_when_somebody_else_labels_one_of_its_rows():
    begin("--n", 40)
    fill(Path("labels/1.csv"), ["a", "b"])
    succeeds("select", "labels", "--n", 40)
    assert texts("labels/1.csv") & texts("labels/2.csv")
    answer("labels/1.csv")
    left = set(TEXTS) - texts("labels/1.csv") - texts("labels/2.csv")
    assert f"in untouched sheets, {len(left)} unlabeled" in succeeds("select", "labels", "--n", len(left))
    assert texts("labels/3.csv") == left


def test_a_folder_with_other_files_gets_no_copy_of_the_pool():
    Path("shared").mkdir()
    Path("shared/budget.csv").write_bytes(b'"unclosed\0')
    begin(sheet="shared/1.csv")
    begin("--labeled", answer("shared/1.csv"), sheet="second/2.csv")
    assert not [*Path().glob("*/pool-*")]
    assert (stored("second")["pool"], stored("second")["labeled"]) == (["../pool.csv"], ["../shared/1.csv"])
    assert "20 labeled, 20 waiting" in succeeds("select", "second")

    shutil.move("second", "away/second")
    assert "Put pool.csv into away/second" in fails("select", "away/second")
    shutil.copy("pool.csv", "away/second")
    Path("away/second/2.csv").rename("away/second/1.csv")  # the name of the labels that were left behind
    assert "Put 1.csv into away/second under a name that is free" in fails("select", "away/second")
    shutil.copy("shared/1.csv", "away/second/first.csv")
    (path := Path("away/second/al4nlg.toml")).write_text(path.read_text().replace('"../shared/1.csv"', ""))
    assert "20 labeled, 40 waiting" in succeeds("select", "away/second")


@pytest.mark.parametrize("project", [["labels"], ["pool.csv", *TASK, "--labeled", "labels"]])
def test_a_sheet_that_is_written_elsewhere_stays_a_part_of_the_project(project):
    begin()
    assert "move it into the folder `labels`" in succeeds("select", *project, "--output", "outbox/ann.xlsx")
    assert [path.name for path in Path("outbox").iterdir()] == ["ann.xlsx"]
    assert "to labels/3.xlsx" in succeeds("select", "labels", "--n", 50, "--output", "labels")
    assert texts("labels/3.xlsx").isdisjoint(texts("outbox/ann.xlsx"))
    shutil.move(answer("outbox/ann.xlsx"), "labels")
    assert "20 labeled, 70 waiting" in fails("select", "labels")


def test_a_changed_pool_gets_a_copy_of_its_own_and_none_is_lost():
    Path("pool.csv").chmod(0o600)
    begin("--n", 1)
    (first,) = Path("labels").glob("pool-*/*")
    assert first.stat().st_mode & 0o777 == 0o600
    write_pool(first, [*TEXTS, "typed into the copy"])
    assert "90 unlabeled" in succeeds("select", "labels", "--n", 1)
    assert "pool is now" in succeeds("select", "labels", "--n", 1, "--pool", "pool.csv")
    assert "typed into the copy" not in texts(Path("labels", *stored()["pool"]))
    assert "typed into the copy" in texts(first)


def test_rows_from_python_leave_the_pool_that_the_project_points_to():
    Path("labels").mkdir()
    Path("labels/README.md").touch()
    begin()
    rows = [{"Ticket text": text} for text in TEXTS]
    Session(rows, prompt=PROMPT, columns={"input": "Ticket text"}, labeled="labels").select(
        5, output="labels"
    )
    assert "25 waiting" in succeeds("select", "labels")


def test_another_model_does_not_get_the_revision_of_the_first():
    Session("pool.csv", prompt="{Ticket text}", model="a/b", revision="v2").select(1, output="labels/1.csv")
    succeeds("select", "labels")
    assert stored()["revision"] == "v2"
    succeeds("select", "labels", "--model", "c/d")
    assert (stored()["model"], "revision" in stored()) == ("c/d", False)


def test_a_table_without_labels_is_to_be_moved_out():
    begin()
    save(Path("labels/large.csv"), [["Ticket text", "output"], [TEXTS[0], "text"]])
    assert "If it holds no labels, move it out of labels" in fails("train", "labels")


def next_command(*arguments):
    return shlex.split(succeeds("evaluate", *arguments, "--points", 2).rpartition("  al4nlg")[2])


def write_edits(name, texts):
    save(Path(name), [["Ticket text", "Fixed"], *([text, text.replace("about ", "")] for text in texts)])


@pytest.mark.slow
@pytest.mark.parametrize("project", [["labels"], TASK], ids=["project", "options"])
def test_the_next_command_goes_on_with_the_same_rows_and_settings(parrot, project):
    begin()
    write_edits("extra.csv", TEXTS[:10])
    write_edits("test.csv", TEXTS[60:])
    given = [
        *project,
        "--labeled",
        "extra.csv",
        "--column",
        "target=Fixed",
        "--test",
        "test.csv",
        "--seed",
        4,
    ]
    parrot.guess = lambda text: text.replace("things", "")
    command, fits = next_command(*given, "--metric", "chrf", "--out", "e"), len(parrot.fits)
    assert "sari on 30 test rows" in succeeds(*command)
    assert (len(parrot.fits), "sari" in Path("e/curve.csv").read_text()) == (fits, True)

    command = [{"POOL": "pool.csv"}.get(word, word) for word in next_command(*given)]
    assert (command[0], "Rows: 10 labeled" in succeeds(*command)) == ("select", True)
    write_edits("test.csv", TEXTS[85:])
    assert "on 5 test rows" in succeeds(*next_command(*given))


@pytest.mark.slow
def test_the_next_commands_keep_the_rows_of_a_test_file_apart(parrot):
    begin("--n", 40)
    answer("labels/1.csv")
    save(Path("test.csv"), [["Ticket text", "target"], *([text, "a title"] for text in TEXTS[:40])])
    succeeds(*next_command("labels", "--test", "test.csv"))
    assert texts("labels/2.csv") == set(TEXTS[40:]) - texts("labels/1.csv")
    answer("labels/2.csv")
    assert "Saved the model" in succeeds(*next_command("labels", "--test", "test.csv"))
    assert set(parrot.known) == set(TEXTS[40:])
    assert "on 40 test rows" in succeeds("evaluate", "labels/model-50", "--test", "test.csv")


@pytest.mark.slow
def test_the_next_command_holds_out_only_rows_that_can_be():
    rows = [[f"context {n // 4} {'ab' * (n // 4)} " * 3, f"answer {n}"] for n in range(48)]
    save(Path("questions.csv"), [["context", "answer"], *rows])
    task = ["--task", "question_generation", "--output", "labels/1.csv"]
    succeeds("select", "questions.csv", *task, "--holdout", 12, "--n", 6)
    fill(Path("labels/1.csv"), [""] * 4 + ["Why is it so?"] * 14)
    assert "label the 4 held-out rows" in succeeds("evaluate", "labels", "--points", 2)
    fill(Path("labels/1.csv"), ["Why is it so?"] * 18)
    command = next_command("labels")
    assert 0 < int(command[-1]) < len(Session.open("labels").unlabeled)
    assert "held out for testing" in succeeds(*command)


@pytest.mark.slow
def test_select_stores_its_options_and_the_other_commands_only_pass_them_on():
    begin("--holdout", 20)
    answer("labels/1.csv")
    (path := Path("labels/al4nlg.toml")).write_text("# mine\nepochs = 5\n" + path.read_text())
    succeeds("select", "labels", "--n", 1)
    assert succeeds("evaluate", "labels", "--epochs", 9).endswith("select labels --epochs 9 --n 20\n")
    assert path.read_text().startswith("# mine\nepochs = 5")
    assert "prompt is now" in succeeds("select", "labels", "--n", 1, "--prompt", "T: {input}")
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
