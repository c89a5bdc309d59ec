"""Every shape in which Label Studio exports, imitated after the source of its converter."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from al4nlg import DataError, Session
from tests.al4nlg.labeling.exporting import SHAPES, annotation, export
from tests.support.table_files import fill
from tests.support.workbench import ROOT

COMMENTED = ROOT / "tests/fixtures/cases/ls-comment.json"

every_shape = pytest.mark.parametrize("shape", SHAPES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(labeled, **columns):
    session = Session(task="summarization", labeled=labeled, columns=columns)
    return {example.input: sorted(example.references) for example in session.labeled}


def task(text, *annotations, **data):
    return {"data": {"input": text, **data}, "annotations": list(annotations)}


@every_shape
def test_a_comment_is_no_label(shape):
    path = export(json.loads(COMMENTED.read_bytes()), shape)
    assert labels(path, target="summary") == {"gate stuck": ["Gate repair"], "tap drips": ["Leak"]}


@every_shape
@pytest.mark.parametrize("columns", [{}, {"target": "answer"}])
def test_where_no_field_is_the_target_the_fields_are_named_even_in_a_folder(shape, columns):
    export(json.loads(COMMENTED.read_bytes()), shape, "labels/export")
    with pytest.raises(DataError, match=r"the annotations have no field .*'comment'.*--column"):
        labels("labels", **columns)


@every_shape
@pytest.mark.parametrize("field", ["target", "summary"])
def test_only_submitted_texts_are_labels_and_all_of_them(shape, field):
    def entered(number, *texts):
        return annotation(number, **{field: list(texts)})

    tasks = [
        task("two texts", entered(1, "a", "b")),
        task("two people", entered(2, "c"), entered(3, "d")),
        task("emptied", entered(4)),
        task("skipped by one", entered(5, "e") | {"was_cancelled": True}, entered(6, "f")),
        task("skipped", entered(7, "g") | {"was_cancelled": True}),
        task("begun") | {"drafts": [entered(8, "h")]},
        task("predicted") | {"predictions": [entered(9, "i")]},
        task("json", entered(10, '{"text": ["j"]}')),
        task("more json", entered(11, '{"text": ["k", "l"], "n": 2}')),
        task("empty list", entered(12, "[]")),
    ]
    assert labels(export(tasks, shape), target=field) == {
        "two texts": ["a", "b"],
        "two people": ["c", "d"],
        "skipped by one": ["f"],
        "json": ['{"text": ["j"]}'],
        "more json": ['{"text": ["k", "l"], "n": 2}'],
        "empty list": ["[]"],
    }


@every_shape
def test_a_list_is_one_label_in_our_tasks_and_ambiguous_in_another_projects_csv(shape):
    typed = annotation(1, target=['["eggs", "milk"]'])
    assert labels(export([task("buy", typed, row_id="1")], shape)) == {"buy": ['["eggs", "milk"]']}
    twice = annotation(1, target=["eggs"])
    twice["result"] += annotation(1, target=["milk"])["result"]
    path = export([task("buy", twice)], shape)
    if shape in ("csv", "tsv"):
        with pytest.raises(DataError, match=r"line 2: .* may be one label or 2"):
            labels(path)
    else:
        assert labels(path) == {"buy": ["eggs", "milk"]}


def test_a_field_replaces_no_text_and_a_tasks_own_column_is_no_annotation():
    tasks = [task("a", annotation(1, summary=["x"], input=["a note"])), task("b", summary="imported")]
    assert labels(export(tasks, "json"), target="summary") == {"a": ["x"]}


@every_shape
@pytest.mark.parametrize("name", ["row_id", "unusable", "selected_by", "draft_check", "created_at"])
def test_a_prompt_column_may_have_any_name(shape, name, parrot):
    pool = [{"No": n, "input": f"text {n}", name: f"cell {n}"} for n in range(3)]
    options = {"prompt": f"{{{name}}}: {{input}}", "columns": {"id": "No"}}
    batch = Session(pool, **options).select(2, holdout=1, drafts=True, output="tasks.json")
    tasks = json.loads(Path("tasks.json").read_bytes())
    shown = [tasks[0]["data"][text.get("value")[1:]] for text in ElementTree.parse("tasks.xml").iter("Text")]
    assert shown == [f"text {batch[0].id}", f"cell {batch[0].id}", ""]
    for number, written in enumerate(tasks):
        written["annotations"] = [annotation(number, target=["label"], unusable=number == 2)]
    read = Session(labeled=export(tasks, shape), **options)
    assert [(e.id, e.extras) for e in read.held_out + read.labeled] == [
        (row.id, ((name, f"cell {row.id}"),)) for row in batch[:2]
    ]
    assert "1 unusable" in read.summary


@pytest.mark.parametrize("name", ["row_id", "unusable"])
def test_such_a_column_is_text_in_tasks_that_do_not_set_it_apart(name):
    path = export([task("a", annotation(1, target=["x"]), **{name: "cell"})], "csv")
    (read,) = Session(prompt=f"{{{name}}}: {{input}}", labeled=path).labeled
    assert (read.extras, read.references) == (((name, "cell"),), ("x",))


@pytest.mark.parametrize("name", ["selected_by", "draft"])
@pytest.mark.parametrize("prompt", ["{%s}: {input}", "Improve: {%s}"])
def test_such_a_column_comes_back_from_sheets_and_from_python(name, prompt, parrot):
    pool = [{"input": f"text {n}", name: f"cell {n}"} for n in range(3)]
    session = Session(pool, prompt=prompt % name)
    batch = session.select(2, "longest", drafts=True, output="1.csv")
    session.label(pd.DataFrame(batch).assign(target=["a", None]))
    session.write_labels("all.jsonl")
    expected = [(batch[0].input, tuple(batch[0].extras.items()), ("a",))]
    for labeled in (fill(Path("1.csv"), "a"), "all.jsonl"):
        read = Session(prompt=prompt % name, labeled=labeled)
        assert [(e.input, e.extras, e.references) for e in read.labeled] == expected
