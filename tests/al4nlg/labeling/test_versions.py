"""Of two versions of one annotation the later counts, and nothing is guessed."""

import json
import shutil
from itertools import product
from pathlib import Path

import pytest

from al4nlg import DataError, Session
from tests.al4nlg.labeling.editing import cells, without
from tests.al4nlg.labeling.exporting import SHAPES, annotation, export, on
from tests.support.table_files import fill, load, save
from tests.support.workbench import ROOT, al4nlg

TWO_EXPORTS = ROOT / "tests/fixtures/cases/ls-two-exports"
POOL = [
    {"id": f"00{n}", "input": f"The {thing} is broken"} for n, thing in enumerate(["gate", "tap", "lamp"])
]
OLD, NEW = Path("labels/1.csv"), Path("labels/1 corrected.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def session(labeled=(), pool=None):
    return Session(pool, task="summarization", labeled=labeled)


def labels(labeling):
    return sorted(text for row in labeling.labeled + labeling.held_out for text in row.references)


def exports(*versions, shapes=("json", "json")):
    """Each version is the annotations of one task, or the whole task."""
    tasks = [version if isinstance(version, dict) else {"annotations": version} for version in versions]
    files = enumerate(zip(tasks, shapes, strict=True))
    return [export([{"data": {"input": "a"}} | task], shape, str(n)) for n, (task, shape) in files]


@pytest.fixture
def copies():
    """A labeled sheet and its copy. The first row is held out."""
    session(pool=POOL).select(2, holdout=1, output=OLD)
    shutil.copy(fill(OLD, "abc"), NEW)


@pytest.mark.parametrize("shapes", list(product(SHAPES, ["json", "csv"])), ids="+".join)
def test_the_later_export_wins_whatever_the_files_names_order_and_shapes(shapes):
    old, new = (json.loads(path.read_bytes()) for path in sorted(TWO_EXPORTS.iterdir()))
    files = [export(new, shapes[0], "a"), export(old, shapes[1], "b")]
    for labeled in (files, files[::-1], TWO_EXPORTS):
        assert [e.references for e in session(labeled).labeled] == [
            (f"corrected {text}",) for text in sorted(task["data"]["input"] for task in new)
        ]


@pytest.mark.parametrize("shape", ["json", "csv"])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([], [annotation(1, target=["x"])], ["x"]),
        (
            [annotation(1, target=["x"])],
            [annotation(1, target=["x"]), annotation(2, created=2, target=["y"])],
            ["x", "y"],
        ),
        (
            [annotation(1, target=["x"]), annotation(2, created=2, target=["y"])],
            [annotation(1, updated=3, target=["z"]), annotation(2, created=2, target=["y"])],
            ["y", "z"],
        ),
        ([annotation(1, target=["x"])], [annotation(1, updated=2, target=[])], []),
        ([annotation(1, unusable=True)], [annotation(1, updated=2, target=["x"])], ["x"]),
    ],
    ids=["first label", "second annotator", "one of two corrected", "emptied", "usable after all"],
)
def test_a_later_export_replaces_the_task(shape, before, after, expected):
    exports(before, after, shapes=[shape] * 2)
    assert labels(session(".")) == expected


@pytest.mark.parametrize("shape", ["json", "csv"])
def test_no_annotation_is_missed_that_was_skipped_or_is_of_another_project(shape):
    skipped, later = annotation(1) | {"was_cancelled": True}, annotation(3, created=2, target=["y"])
    first = {"data": {"input": "a"}, "annotations": [skipped, annotation(2, target=["x"])]}
    export([first], "json", "old")
    export([first, {"data": {"input": "b"}, "annotations": [later]}], shape, "new")
    export(
        [{"data": {"input": "c"}, "annotations": [annotation(2, created=3, target=["z"])]}], shape, "other"
    )
    assert labels(session(".")) == ["x", "y", "z"]


def test_a_skipped_task_that_was_labeled_after_all_is_not_missed_in_the_older_export():
    first = {"data": {"input": "a"}, "annotations": [annotation(2, created=2, target=["x"])]}
    export([first], "csv", "old")
    export([first, {"data": {"input": "b"}, "annotations": [annotation(1, updated=3, target=["y"])]}], "csv")
    assert labels(session(".")) == ["x", "y"]


def test_an_annotation_that_was_deleted_and_made_again():
    before = {"created_at": on(1), "updated_at": on(1), "annotations": [annotation(1, target=["x"])]}
    after = before | {"updated_at": on(2), "annotations": [annotation(2, created=2, target=["y"])]}
    assert labels(session(exports(before, after))) == ["y"]


@pytest.mark.parametrize(
    "other",
    [
        annotation(1, target=["y"]),
        annotation(1, created=2, target=["y"]),
        annotation(1, target=["y"]) | {"updated_at": "08/03/2026 10:00"},
    ],
    ids=["edited outside", "another installation", "no time"],
)
def test_exports_that_do_not_show_which_is_later_are_refused(other):
    with pytest.raises(DataError, match=r"0\.json, record 1 and 1\.json, record 1 label the same row"):
        session(exports([annotation(1, target=["x"])], [other]))


@pytest.mark.parametrize("pool", [POOL, None], ids=["pool", "no pool"])
@pytest.mark.parametrize("deleted", [(), ("row_key",), ("row_key", "selection_score", "selected_by")])
@pytest.mark.parametrize("row", [0, 1], ids=["test row", "training row"])
def test_an_old_and_a_corrected_copy_of_a_sheet_are_refused(copies, pool, deleted, row):
    without(OLD, *deleted)
    fill(without(NEW, *deleted), [int(number) for number in cells(OLD, "id")], "id")
    assert labels(session("labels", pool)) == ["a", "b", "c"]
    fill(NEW, [*"ab"[:row], "corrected"])
    with pytest.raises(
        DataError, match=rf"1 corrected\.csv, line {row + 2} and .*1\.csv, line {row + 2} label"
    ):
        session("labels", pool)


@pytest.mark.parametrize("pool", [POOL, [row["input"] for row in POOL]], ids=["own ids", "our ids"])
def test_copies_without_keys_are_known_although_the_text_was_corrected_too(pool):
    session(pool=pool).select(1, output=OLD)
    shutil.copy(fill(without(OLD, "row_key"), "a"), NEW)
    fill(fill(NEW, [cells(OLD, "input")[0] + " now"], "input"), "b")
    with pytest.raises(DataError, match="label the same row differently"):
        session("labels")


def test_the_command_names_both_files_and_its_advice_works(copies, caplog):
    fill(NEW, "axy")
    result = al4nlg("train", "--labeled", "labels", "--task", "summarization", "--output", "model")
    assert (result.exit_code, "nothing shows which is later (2 in all)" in result.output) == (1, True)
    caplog.clear()
    assert labels(session(save(OLD, load(OLD) + load(NEW)[1:]))) == list("abcxy")
    assert not caplog.text


def test_records_with_one_text_and_their_own_ids_are_no_versions():
    files = [
        save(Path(f"{n}.csv"), [["id", "input", "target"], [n, "Thanks!", x]]) for n, x in enumerate("ab")
    ]
    assert labels(session(files)) == ["a", "b"]


def test_a_refused_file_leaves_the_session_as_it_was(copies):
    labeling = session(OLD)
    with pytest.raises(DataError, match="label the same row differently"):
        labeling.label(fill(NEW, "axy"))
    assert labels(labeling) == ["a", "b", "c"]


def test_a_label_from_python_corrects_a_files_until_the_file_changes(copies):
    fill(OLD, [*cells(OLD, "input")[:2], "Corrected text"], "input")
    labeling, identifier = session(OLD, POOL), cells(OLD, "id")[2]
    labeling.label({identifier: "x"})
    labeling.label(OLD)
    assert {e.id: (e.input, *e.references) for e in labeling.labeled}[identifier] == ("Corrected text", "x")
    with pytest.raises(DataError, match=r"1\.csv, line 4 and the labels, row 1 label the same row"):
        labeling.label(fill(OLD, "aby"))


@pytest.mark.parametrize("pool", [POOL, None], ids=["pool", "no pool"])
def test_stored_corrections_outlast_the_sheet_and_each_other(copies, pool):
    """The label goes back and forth, and every session leaves a file."""
    files, identifier = [OLD], cells(OLD, "id")[2]
    for number, label in enumerate(["x", "c", "unusable", "x"]):
        labeling = session(files, POOL)
        labeling.label({identifier: label})
        files.append(Path(f"{number}.jsonl"))
        labeling.write_labels(files[-1])
        for order in (files, files[::-1]):
            assert labels(session(order, pool)) == ["a", "b", label][: 2 + (label != "unusable")]
    session(files[-1], pool).write_labels("again.jsonl")
    assert labels(session([OLD, "again.jsonl"], pool)) == ["a", "b", "x"]
    with pytest.raises(DataError, match="label the same row differently"):
        session([fill(OLD, "aby"), "again.jsonl"], pool)


def test_a_stored_correction_may_be_of_one_space(copies):
    labeling = session(fill(OLD, ["a", "b", "ls-l"]), POOL)
    labeling.label({cells(OLD, "id")[2]: "ls -l"})
    labeling.write_labels("all.jsonl")
    assert labels(session([OLD, "all.jsonl"])) == ["a", "b", "ls -l"]


def test_stored_labels_agree_with_the_files_that_they_were_merged_from(copies):
    texts = cells(OLD, "input")
    more = save(Path("more.csv"), [["input", "target"], [texts[0], "z"], [texts[1], "unusable"]])
    session([OLD, more]).write_labels("all.jsonl")
    for files in ([OLD, more], [OLD], []):
        assert labels(session([*files, "all.jsonl"])) == ["a", "c", "z"]


def test_a_reference_that_was_deleted_from_a_sheet_does_not_come_back_from_stored_labels(copies):
    session(save(OLD, load(OLD) + load(fill(NEW, "abx"))[3:])).write_labels("all.jsonl")
    with pytest.raises(DataError, match="label the same row differently"):
        session([NEW, "all.jsonl"])


def test_unusable_in_one_copy_of_a_sheet_may_be_the_old_answer(copies):
    fill(OLD, ["a", "unusable"])
    with pytest.raises(DataError, match=r"corrected\.csv, line 3 and .*1\.csv, line 3 label the same row"):
        session("labels")
    own = save(Path("own.csv"), [["input", "target"], [cells(OLD, "input")[1], "z"]])
    assert labels(session([OLD, own])) == ["a", "c"]
