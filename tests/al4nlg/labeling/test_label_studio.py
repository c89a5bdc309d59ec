"""Against the files that a real Label Studio took and gave."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from al4nlg import DataError, Session
from repro.models.learner import Output
from tests.support.table_files import fill, load, save
from tests.support.workbench import ROOT

REAL = ROOT / "tests/fixtures/labeling/label-studio"
RELEASED = REAL / "released"
LABELED = {"008": {"Cracked lid", "Parcel lid was cracked"}, "009": {"I was billed twice"}}
HELD_OUT = {
    "011": {'Login fails after the "new" rules,\nfor everyone', "Nobody can log in"},
    "013": {"- Rooms 4 & 5 are cold"},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def session(labeled=()):
    columns = {"id": "Key", "input": "Ticket"}
    return Session(REAL / "pool.csv", task="summarization", columns=columns, labeled=labeled)


def labels(examples):
    return {example.id: set(example.references) for example in examples}


def edited_export(change):
    tasks = json.loads((RELEASED / "export.json").read_bytes())
    Path("export.json").write_text(json.dumps(change(tasks) or tasks))
    return "export.json"


def test_we_write_the_files_that_it_imported(parrot):
    parrot.generate = lambda prompts: [
        Output(" ".join(p.body.split()[:4]), "billed" in p.body) for p in prompts
    ]
    session().select(5, holdout=2, drafts=True, output="tasks.json")
    for name in ("tasks.json", "tasks.xml"):
        assert Path(name).read_bytes() == (REAL / name).read_bytes()


@pytest.mark.parametrize("shape", ["json", "min.json", "csv", "tsv.csv"])
def test_every_shape_is_read_and_yields_to_a_later_export(shape):
    first = session(REAL / f"first.{shape}")
    assert labels(first.labeled) == {"008": {"Cracked lid"}, "009": {"I was billed twice"}}
    assert labels(first.held_out) == {
        "011": {'Login fails after the "new" rules,\nfor\teveryone', "Nobody can log in"},
        "013": {'["room 4", "room 5"]'},
    }
    assert [example.id for example in first.unlabeled] == ["010", "012"]
    corrected = labels(first.labeled) | {"007": {"Kettle trips the fuse"}, "008": {"Parcel lid was cracked"}}
    for later in ("second.json", "second.csv"):
        assert labels(session([REAL / later, REAL / f"first.{shape}"]).labeled) == corrected


@pytest.mark.parametrize("old", ["second.json", "second.csv"])
@pytest.mark.parametrize("new", ["third.json", "third.csv"])
def test_a_deleted_annotation_is_not_trained_on_from_an_older_export(old, new):
    with pytest.raises(DataError, match=rf"{old}, .* that the later export .*{new} lacks"):
        session([REAL / old, REAL / new])


def test_an_export_that_was_corrected_in_a_spreadsheet_does_not_yield_to_its_json_twin():
    edited = fill(save(Path("edited.csv"), load(REAL / "first.csv")), ["Locked out"])
    with pytest.raises(DataError, match="label the same row differently"):
        session([REAL / "first.json", edited])


@pytest.mark.parametrize("name", ["own.min.json", "own.csv"])
def test_the_flat_exports_of_a_project_with_several_text_areas(name):
    read = Session(task="summarization", labeled=REAL / name, columns={"target": "summary"})
    assert [sorted(e.references) for e in read.labeled] == [["42"], ["Gate repair"], ["Dripping tap", "Leak"]]


@pytest.mark.parametrize("name", ["export.json", "export.csv", "export-with-copied-prediction.csv"])
def test_its_exports_need_no_column_mapping(name):
    """Ticket 007 is marked unusable beside its draft, 012 was skipped, and nobody opened 010."""
    for read in (Session(task="summarization", labeled=RELEASED / name), session(RELEASED / name)):
        assert (labels(read.labeled), labels(read.held_out)) == (LABELED, HELD_OUT)
    assert [example.id for example in read.unlabeled] == ["010", "012"]


@pytest.mark.parametrize("dropped", ["", "lead_time", "annotator"])
def test_a_csv_export_that_was_tidied(dropped):
    header, *rows = load(RELEASED / "export.csv")
    titles = [f" {title.replace('_', ' ').title()}" for title in header]
    kept = [
        [cell for title, cell in zip(header, row, strict=True) if title != dropped] for row in (titles, *rows)
    ]
    assert labels(session(save(Path("tidied.csv"), kept)).labeled) == LABELED


def test_tasks_are_no_labels_but_may_share_a_folder_with_the_export():
    with pytest.raises(DataError, match="no submitted annotation"):
        session(RELEASED / "tasks.json")
    Path("labels").mkdir()
    for name in ("tasks.json", "tasks.xml", "released/export.json"):
        shutil.copy(REAL / name, "labels")
    assert labels(session("labels").labeled) == LABELED


def test_an_export_of_one_task_and_an_annotation_that_was_never_submitted(caplog):
    read = session(edited_export(lambda tasks: [tasks[3] | {"drafts": [{"result": []}]}]))
    assert labels(read.labeled) == {"009": LABELED["009"]}
    assert "record 1: an annotation was begun and never submitted" in caplog.text


def test_a_project_with_the_users_own_config():
    result = {"from_name": "summary", "to_name": "text", "type": "textarea", "value": {"text": ["a", "b"]}}
    tasks = [
        {"id": 1, "data": {"Ticket": "Done"}, "annotations": [{"result": [result]}]},
        {"id": 2, "data": {"Ticket": "Open", "target": "imported"}, "annotations": []},
    ]
    assert [(e.input, e.references) for e in session(edited_export(lambda _: tasks)).labeled] == [
        ("Done", ("a", "b"))
    ]


def test_several_texts_in_one_annotation_of_a_csv_export():
    export = fill(save(Path("export.csv"), load(RELEASED / "export.csv")[:2]), ['[{"text": ["a", "b"]}]'])
    assert labels(session(export).held_out) == {"011": {"a", "b"}}


@pytest.mark.parametrize("annotation", ["?", {"result": [{"from_name": None, "value": {"text": ["a"]}}]}])
def test_a_damaged_export_is_named(annotation):
    with pytest.raises(DataError, match="record 2 is not a task as Label Studio exports it"):
        session(edited_export(lambda tasks: tasks[1].update(annotations=[annotation])))


def test_the_config_shows_each_column_and_an_edited_one_is_kept():
    pool = [{"Größe": "<L>", "context": "It opens at 9", "answer": "9"}]
    asking = Session(pool, task='ask "<$x>"', prompt="{Größe} {context} {answer}")
    asking.select(1, output="tasks.json")
    data = json.loads(Path("tasks.json").read_bytes())[0]["data"]
    view = ElementTree.parse("tasks.xml")
    assert [data[text.get("value")[1:]] for text in view.iter("Text")] == ["It opens at 9", "9", "<L>", ""]
    assert [header.get("value") for header in view.iter("Header")] == [
        "Context",
        "Answer",
        "Größe",
        'Ask "<x>"',
    ]
    Path("tasks.xml").write_text("<View>mine</View>")
    asking.select(1, output="tasks.json")
    assert Path("tasks.xml").read_text() == "<View>mine</View>"


def test_tasks_are_known_without_the_cache_unless_somebody_worked_on_them(parrot, monkeypatch):
    session().select(2, holdout=1, drafts=True, output="tasks.json")
    monkeypatch.setenv("AL4NLG_CACHE", "second")
    session().select(3, holdout=1, drafts=True, output="tasks.json")
    written = Path("tasks.json").read_bytes()
    assert len(json.loads(written)) == 4
    monkeypatch.setenv("AL4NLG_CACHE", "third")
    edited = written.replace(b'"text": ["', b'"text": ["My ', 1)
    for work in (edited, (RELEASED / "export.json").read_bytes(), b"notes"):
        Path("tasks.json").write_bytes(work)
        with pytest.raises(DataError, match="will not be overwritten"):
            session().select(1, output="tasks.json")
