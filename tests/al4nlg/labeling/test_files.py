"""Files in and out of a session whose model shouts its input."""

import errno
import json
import tempfile
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import openpyxl
import pytest

from al4nlg import DataError, Session
from data_prep.tables.cells import CUT_MARK
from tests.support.table_files import fill, load, save

pytestmark = pytest.mark.usefixtures("parrot")


def predicted(source, output):
    Session(prompt="{input}", progress=False).predict_file(source, output)
    return Path(output)


def test_predict_keeps_the_types_and_formats_of_cells():
    cells = {
        "input": ("a", "@"),
        "count": (12, "General"),
        "price": (1200.555, '"$"#,##0.00'),
        "code": (7, "000"),
        "day": (datetime(2024, 3, 1), "mmm yyyy"),
        "hours": (timedelta(hours=36), "[h]:mm"),
        "flag": (False, "General"),
        "digits": ("012", "@"),
        "quoted": ("'=b", "@"),
    }
    book = openpyxl.Workbook()
    for x, (title, (value, number_format)) in enumerate(cells.items(), 1):
        book.active.cell(1, x, title)
        book.active.cell(2, x, value).number_format = number_format
    book.save("new.xlsx")
    row = openpyxl.load_workbook(predicted("new.xlsx", "out.xlsx")).active[2][: len(cells)]
    assert [(type(c.value), c.value, c.number_format) for c in row] == [
        (type(value), value, number_format) for value, number_format in cells.values()
    ]
    record = json.loads(predicted("new.xlsx", "out.jsonl").read_text())
    assert [record[title] for title in ("count", "price", "code", "flag")] == [12, 1200.555, "007", False]
    assert load(predicted("new.xlsx", "out.csv"))[1][1:6] == ["12", "$1,200.56", "007", "Mar 2024", "36:00"]


def test_what_a_worksheet_would_change_is_written_as_text():
    values = ["a", 3, 12345678901234567, date(1850, 1, 2), datetime(2024, 3, 1, 9, tzinfo=timezone.utc)]
    save(Path("new.parquet"), [["input", *"bcde"], values])
    written = load(predicted("new.parquet", "out.xlsx"))[1]
    assert written[1:5] == [3, "12345678901234567", "1850-01-02", "2024-03-01 09:00:00+00:00"]


def test_a_cell_that_is_too_long_for_excel_is_marked_and_named(caplog):
    save(Path("new.csv"), [["input", "log"], ["a", "short"], ["b", "x" * 40_000]])
    assert load(predicted("new.csv", "out.xlsx"))[2][1].endswith("x" + CUT_MARK)
    assert "out.xlsx, row 3: 'log' is longer than Excel allows" in caplog.text


def test_empty_columns_do_not_push_the_output_off_the_worksheet():
    save(Path("new.csv"), [["input", *[""] * 16_383], ["a", *[""] * 16_382, "x"]])
    assert [row[:3] for row in load(predicted("new.csv", "out.xlsx"))] == [
        ["input", "", "output"],
        ["a", "x", "A"],
    ]


def test_a_workbook_needs_no_temporary_folder(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "unusable")
    assert load(predicted(save(Path("new.csv"), [["input"], ["a"]]), "out.xlsx"))[1][:2] == ["a", "A"]
    Session(["a"], prompt="{input}").select(1, output="1.xlsx")
    assert load(Path("1.xlsx"))[1][0] == "a"


def test_a_full_disk_leaves_the_old_workbook(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = predicted(save(Path("new.csv"), [["input"], ["a"]]), "out.xlsx").read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OSError, match=r"No space left on device: 'out\.xlsx'"):
        predicted("new.csv", "out.xlsx")
    assert Path("out.xlsx").read_bytes() == before


@pytest.fixture
def labels():
    """A folder with one label, and a way to put other files there."""

    def add(name, content="x"):
        path = Path("labels", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    add("1.csv", "input,target\na,x\n")
    return add


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((name, "x") for name in ("2.ods", "2.XLS", "2.xlsm", "2.numbers", "2.docx", "2.tgt", "more")),
        ("2.xml", "<Workbook/>"),
        ("2.txt", "Ticket\tTitle\nb\ty\n".encode("utf-16")),
        ("2.txt", "input,target\r\nb,y\r\n"),
        ("march/2.csv", "input,target\nb,y\n"),
    ],
)
def test_a_file_that_may_hold_labels_is_never_passed_over(labels, name, content):
    labels(name, content)
    with pytest.raises(DataError, match=f"labels/{name} may hold labels"):
        Session(prompt="{input}", labeled="labels")


def test_what_else_lies_among_the_labels_is_no_false_alarm(labels, caplog):
    Session(["b"], prompt="{input}").select(1, output="labels/tasks.json")
    Path("labels/tasks.json").unlink()
    for name in ("README", "Read me.md", "guidelines.docx", "~$1.xlsx", ".~lock.1.csv#", "Thumbs.db"):
        labels(name)
    for name in ("curve.png", "model/config.json", "model/pytorch_model.bin", "evaluation/curve.png"):
        labels(name)
    for name in ("curve.csv", "evaluation/curve.csv"):
        labels(name, "labeled,score,low,high,copy,metric\n0,1,1,1,1,chrf\n")
    labels("notes.txt", "Keep each target short, and plain.\n")
    assert Path("labels/tasks.xml").exists()
    assert [row.references for row in Session(prompt="{input}", labeled="labels").labeled] == [("x",)]
    assert not caplog.text


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_label_typed_into_a_sheet_is_one_text(suffix):
    pool, typed = [{"input": text, "Q&A": "no"} for text in "ab"], ['["eggs", "milk"]', "[]"]
    Session(pool, prompt="{input} {Q&A}").select(2, output=(sheet := Path(f"1.{suffix}")))
    labeled = Session(pool, prompt="{input} {Q&A}", labeled=fill(sheet, typed)).labeled
    assert {(row.references, row.extras) for row in labeled} == {((t,), (("Q&A", "no"),)) for t in typed}
