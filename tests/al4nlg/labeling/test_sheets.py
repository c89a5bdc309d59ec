"""What a sheet holds, and where it may be written."""

import random

import openpyxl
import pytest

from al4nlg import DataError, Session
from data_prep.tables.cells import EXCEL_CELL_LIMIT, excel_length, protect, spell, unprotect, unspell
from data_prep.tables.reading import read_table
from tests.al4nlg.labeling.editing import without, write_sheet
from tests.support.table_files import examples_in, fill, load, save

SUFFIXES = ["csv", "tsv", "xlsx", "jsonl"]
FORMULAS = ["=1+1", "+49 30", "- item", "@home", "\tindented", "\rreturned"]
AWKWARD = [*FORMULAS, "'=1+1", "''=1+1", "'tis", "007", "#N/A", "a\x0b\x1bb", "a_x000D_b", 'é "😀",\t;\r\nx']


def session(pool, labeled=(), task="summarization", **options):
    return Session(pool, labeled=labeled, task=task, **options)


@pytest.fixture
def written(tmp_path):
    """Write all of a pool's rows into a sheet."""

    def write(name, rows=(["input"], ["a"], ["b"])):
        state = session(save(tmp_path / "pool.jsonl", rows))
        write_sheet(state, tmp_path / name, state.unlabeled, [-0.5] * len(state.unlabeled))
        return tmp_path / name

    return write


def test_the_columns_and_their_order(tmp_path):
    pool = save(tmp_path / "pool.csv", [["Team ", "Input"], ["é", "a"], ["007", "b"], ["", "c"]])
    state = session(pool)
    a, b, c = state.unlabeled
    sheet = tmp_path / "new" / "next.csv"
    write_sheet(state, sheet, [b, a, c], [-1 / 3, None, None])
    assert sheet.read_bytes().startswith(b"\xef\xbb\xbf")
    assert load(sheet)[0][2:5] == ["id", "row_key", "selection_score"]
    assert load(without(sheet, "row_key")) == [
        ["Team ", "Input", "id", "selection_score", "target"],
        ["007", "b", b.id, "-0.333333", ""],
        ["é", "a", a.id, "", ""],
        ["", "c", c.id, "", ""],
    ]


def test_the_pools_own_id_and_target_are_not_doubled_and_json_keeps_its_types(written):
    sheet = written("next.jsonl", [["ID", "target", "input", "tags"], [7, None, "a", {"n": [1]}]])
    assert load(without(sheet, "row_key")) == [
        ["ID", "target", "input", "tags", "selection_score"],
        [7, None, "a", {"n": [1]}, -0.5],
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_text_comes_back_unchanged(written, suffix):
    sheet = written(f"next.{suffix}", [["input", "=note"], *([text, text] for text in AWKWARD)])
    table = read_table(sheet, ["input"])
    assert table.header[:2] == ["input", "=note"]
    assert [row.texts()[:2] for row in table.rows] == [[text, text] for text in AWKWARD]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_formulas_are_disarmed_in_text_files(written, suffix):
    header, *rows = load(written(f"next.{suffix}", [["input", "=note"], *([text, ""] for text in FORMULAS)]))
    assert [header[1], *(row[0] for row in rows)] == ["'" + text for text in ["=note", *FORMULAS]]


def test_a_workbook_has_text_cells_and_is_laid_out_for_reading(written):
    path = written("next.xlsx", [["input", "=note"], *([text, "long " * 99] for text in AWKWARD)])
    sheet = openpyxl.load_workbook(path).active
    assert {cell.data_type for column in "ABCD" for cell in sheet[column]} == {"s"}
    assert (sheet["A2"].value, sheet["E2"].value, sheet["F2"].number_format) == ("=1+1", -0.5, "@")
    assert (sheet.freeze_panes, sheet["B2"].alignment.wrap_text) == ("A2", True)
    assert [sheet.column_dimensions[column].width for column in "BF"] == [70, 50]
    assert sheet.row_dimensions[2].height == 8 * 15


def test_escapes_are_exact():
    generator = random.Random(0)
    pieces = ["'", "=", "-", "\t", "\r", "a", "_", "x", "000D", "005F", "_x", "\x01"]
    for _ in range(5000):
        text = "".join(generator.choices(pieces, k=generator.randrange(8)))
        assert unprotect(protect(text)) == unspell(spell(text)) == text


def test_a_spreadsheet_that_takes_the_apostrophe_away(written, tmp_path):
    texts = ["=a", "'=b", "'c"]
    header, *rows = load(written("next.csv", [["input"], *([text] for text in texts)]))
    saved = save(tmp_path / "saved.csv", [header, *([row[0][1:], *row[1:-1], "'-x"] for row in rows)])
    state = session(tmp_path / "pool.jsonl", [saved])
    assert {e.input: e.references for e in state.labeled} == dict.fromkeys(texts, ("'-x",))


@pytest.mark.parametrize("deleted", [(), ("row_key",)], ids=["keys", "no keys"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_training_text_is_whole_whatever_the_sheet_could_hold(written, tmp_path, suffix, deleted):
    texts = ["a\0b\uffff", "word " * 8000 + "one", "word " * 8000 + "two", "😀" * 20_000, "\x01." * 20_000]
    sheet = written(f"next.{suffix}", [["id", "input"], *enumerate(texts)])
    if suffix == "xlsx":
        assert max(excel_length(row[1]) for row in load(sheet)) == EXCEL_CELL_LIMIT
    state = session(tmp_path / "pool.jsonl", [without(fill(sheet, "01234"), *deleted)])
    assert {e.references[0]: e.input for e in state.labeled} == dict(zip("01234", texts, strict=True))


def test_cut_text_is_never_trained_on(written, tmp_path, caplog):
    text = "word " * 8000 + "end"
    sheet = fill(written("next.xlsx", [["input"], [text]]), ["x"])
    assert "longer than Excel allows" in caplog.text
    cut_by_excel = save(tmp_path / "saved.csv", [["input", "target"], [text[:EXCEL_CELL_LIMIT], "x"]])
    assert session(tmp_path / "pool.jsonl", [cut_by_excel]).labeled[0].input == text
    with pytest.raises(DataError, match="row 2: 'input' was cut"):
        session(save(tmp_path / "other.csv", [["input"], ["a"]]), [sheet])
    with pytest.raises(DataError, match="row 2: 'input' was cut"):
        examples_in(sheet)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_an_empty_sheet_is_overwritten(written, suffix):
    written(f"next.{suffix}")
    sheet = fill(written(f"next.{suffix}"), ["", "=typed"])
    before = sheet.read_bytes()
    with pytest.raises(DataError, match=f"{sheet.name} will not be overwritten: it may hold labels"):
        written(sheet.name)
    assert sheet.read_bytes() == before


def test_work_beside_the_target_column_is_kept(written):
    sheet = written("next.xlsx")
    book = openpyxl.load_workbook(sheet)
    book.active["G2"] = "a label in the wrong column"
    book.save(sheet)
    with pytest.raises(DataError, match="xlsx will not be overwritten"):
        written(sheet.name)
    book.active["G2"] = None
    book.create_sheet().append(["notes"])
    book.save(sheet)
    with pytest.raises(DataError, match="xlsx will not be overwritten"):
        written(sheet.name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("next.txt", "must end in one of"),
        ("pool.csv", "is also an input"),
        ("link.csv", "is also an input"),
        ("other.csv", "other.csv will not be overwritten"),
        ("damaged.xlsx", "may hold labels"),
        ("folder.csv", "it is not a file"),
        ("pool.csv/next.csv", "cannot be written"),
        ("n" * 300 + ".csv", "cannot be written"),
    ],
    ids=lambda value: value[:20],
)
def test_outputs_that_are_refused(tmp_path, name, message):
    pool = save(tmp_path / "pool.csv", [["input"], ["a"]])
    save(tmp_path / "other.csv", [["input", "label"], ["a", "b"]])
    (tmp_path / "link.csv").hardlink_to(pool)
    (tmp_path / "damaged.xlsx").write_text("PK")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(DataError, match=message):
        session(pool).select(1, output=tmp_path / name)
