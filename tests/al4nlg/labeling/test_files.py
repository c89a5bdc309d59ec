"""Files in and out of a session whose model shouts its input."""

import errno
import json
import tempfile
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest

from al4nlg import Session
from al4nlg.labeling.model import SessionModel
from data_prep.tables.cells import CUT_MARK
from repro.models.learner import Output
from tests.support.table_files import load, save


@pytest.fixture(autouse=True)
def _shouting_model(tmp_path, monkeypatch):
    def shout(_, prompts, **options):
        return [Output(prompt.text.upper(), False) for prompt in prompts]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SessionModel, "generate", shout)
    monkeypatch.setattr(SessionModel, "train", lambda *_, **options: None)
    monkeypatch.setattr(SessionModel, "audit", lambda *_, **options: None)
    monkeypatch.setattr(SessionModel, "checkpoint", SimpleNamespace(revision="r1"))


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
