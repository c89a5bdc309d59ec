import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from data_prep.errors import DataError
from data_prep.tables.reading import read_table
from data_prep.tasks import make_task
from tests.support.table_files import examples_in

HEADER = ["input", "target"]
TONED = make_task(prompt="{tone}: {input}")


@pytest.fixture
def workbook(tmp_path):
    def save(rows, merged=(), formats=None, **other_sheets):
        book = openpyxl.Workbook()
        sheet = book.active
        for title, lines in {sheet.title: rows, **other_sheets}.items():
            for line in lines:
                (book[title] if title in book else book.create_sheet(title)).append(line)
        for area in merged:
            sheet.merge_cells(area)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def repacked(path, old, new, member="xl/worksheets/sheet1.xml"):
    """The workbook with its XML changed, as another program would have written it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member], count = re.subn(old, new, members[member])
    assert count
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def labels(path, task=None):
    examples = examples_in(path, task) if task else examples_in(path)
    return [(*filter(None, example.content), *example.references) for example in examples]


def test_values_read_as_they_look(workbook):
    cases = [
        (7, "000", "007"),
        (2.5, "0.00", "2.50"),
        (0.15, "0%", "15%"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
        (1200.5, '"$"#,##0.00', "$1,200.50"),
        (1200.5, r"#,##0.00\ [$€-407]", "1,200.50 €"),
        (-3, "#,##0_);[Red](#,##0)", "(3)"),
        (-3, '_("$"* #,##0.00_)_("$"* \\(#,##0.00\\)_("$"* "-"??_)_(@_)', "$(3.00)"),
        (-0.001, "0.00", "0.00"),
        (0, '+0;-0;"none"', "none"),
        (2, '0.0 "kg"', "2.0 kg"),
        (2, 'General" m"', "2 m"),
        (12500, '0,"k"', "13k"),
        (0.00999, "0.0E+00", "1.0E-02"),
        (0.75, "# ?/?", "3/4"),
        (2.5, "# ?/?", "2 1/2"),
        (5550123456, "(000) 000-0000", "(555) 012-3456"),
        (True, "General", "TRUE"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
        (time(14, 30), "h:mm AM/PM", "2:30 PM"),
        (time(0, 2, 5), "mm:ss", "02:05"),
        (date(2025, 3, 1), "mmm yyyy", "Mar 2025"),
        (date(2025, 3, 1), "[$-409]dddd, mmmm d;@", "Saturday, March 1"),
        (datetime(2024, 3, 1, 9, 30), "dd.mm.yy hh:mm", "01.03.24 09:30"),
        (date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),  # the short date of the viewer's country
        ("=A1", "@", "=A1"),
        ("=see above", "General", "=see above"),
        ("== Title ==", "General", "== Title =="),
        ("a_x000D_\nb", "General", "a\nb"),
    ]
    rows = [["A title"], [], [None, "Input", "Target"], *([None, n, c[0]] for n, c in enumerate(cases))]
    path = workbook(rows, formats={f"C{y}": case[1] for y, case in enumerate(cases, 4)})
    assert [label for _, label in labels(path)] == [text for *_, text in cases]


@pytest.mark.parametrize(
    ("value", "number_format"), [(5, "[<10]0.0;0"), (date(2025, 3, 1), "[$-407]mmmm yyyy"), (0.5, "# ?/8")]
)
def test_a_format_that_is_not_followed_is_refused_only_where_it_matters(workbook, value, number_format):
    rows = [[*HEADER, "other"], ["a", "x", value]]
    assert labels(workbook(rows, formats={"C2": number_format})) == [("a", "x")]
    with pytest.raises(DataError, match=r"row 2: 'target' has the number format .* \(cell B2\)"):
        labels(workbook([HEADER, ["a", value]], formats={"B2": number_format}))


def test_earlier_rules_read_values_as_they_did(workbook):
    rows = [HEADER, ["a", 7], ["b", 1200.5], ["c", date(2024, 3, 1)], ["d", "=A2"], ["e", True]]
    path = workbook(rows, formats={"B2": "000", "B3": '"$"#,##0.00', "B4": "dd/mm/yyyy"})
    read = labels(path, make_task("summarization", table_version=2))
    assert [label for _, label in read] == ["007", "1200.5", "2024-03-01", "=A2", "TRUE"]


def test_an_east_asian_date_is_not_read_as_a_count_of_days(workbook):
    path = workbook([HEADER, ["a", 45717]], formats={"B2": "0.00"})
    with pytest.raises(DataError, match="'target' has the number format"):
        labels(repacked(path, b'numFmtId="2"', b'numFmtId="31"', "xl/styles.xml"))


def test_formulas_give_their_stored_result(workbook):
    def computed(kind, result):
        cell = b'<c r="B2" t="%s"><f>A2&amp;"to be done"</f><v>%s</v></c>' % (kind, result)
        return repacked(workbook([HEADER, ["a", "=A2"]]), rb'<c r="B2">.*?</c>', cell)

    assert labels(computed(b"str", b"a")) == [("a", "a")]
    by_a_spreadsheet = repacked(computed(b"n", b"0"), b'fullCalcOnLoad="1"', b"", "xl/workbook.xml")
    assert labels(by_a_spreadsheet) == [("a", "0")]
    for kind, result, message in [
        (b"str", b"", "is empty"),
        (b"e", b"#REF!", "is the formula error #REF!"),
        (b"n", b"", r"is a formula with no stored result \(cell B2\)"),
        (b"n", b"0", "is a formula with no stored result"),  # as XlsxWriter leaves it
    ]:
        with pytest.raises(DataError, match=f"row 2: 'target' {message}"):
            labels(computed(kind, result))


def test_a_merged_cell_is_in_each_of_its_rows(workbook):
    rows = [["tone", *HEADER], ["formal", "a", "x"], [None, "b"], ["casual", "c", "y"], [], [None, "d", "z"]]
    assert labels(workbook(rows, ["A2:A3", "C2:C3", "A4:A6", "B4:B5"]), TONED) == [
        ("a", "formal", "x"),
        ("b", "formal", "x"),
        ("c", "casual", "y"),
        ("d", "casual", "z"),
    ]


def test_a_merged_title_or_header_makes_no_row(workbook):
    rows = [["Tickets"], [*HEADER, "Checked"], [None, None, "by", "on"], ["a", "x"]]
    table = read_table(workbook(rows, ["A1:D1", "A2:A3", "B2:B3", "C2:D2"]), HEADER)
    assert [row.texts() for row in table.rows] == [["", "", "by", "on"], ["a", "x"]]


@pytest.mark.parametrize(
    "header", [["id", "tone", *HEADER], ["Input", "Tone"], ["input", "references"], ["Inputs", "target"]]
)
def test_a_second_worksheet_of_rows_is_not_passed_over(workbook, header):
    path = workbook([["id", "tone", *HEADER], [1, "a", "b", "x"]], April=[header, ["c"] * len(header)])
    with pytest.raises(DataError, match=r"sheet 'Sheet' and .*sheet 'April' both have the columns"):
        labels(path, TONED)


def test_earlier_rules_pass_over_only_a_worksheet_with_fewer_columns(workbook):
    earlier, april = make_task("summarization", table_version=2), [HEADER, ["b", "y"]]
    assert labels(workbook([["id", *HEADER], [1, "a", "x"]], April=april), earlier) == [("a", "x")]
    with pytest.raises(DataError, match="sheet 'April' both have the columns"):
        labels(workbook([HEADER, ["a", "x"]], April=april), earlier)


def test_instructions_choices_and_empty_worksheets_are_passed_over(workbook):
    path = workbook(
        [["Column", "Meaning"], ["input", "The ticket"], ["target", "Its title"]],
        rows_=[["id", "tone", *HEADER], [1, "a", "b", "x"]],
        choices=[["id", "tone"], [1, "formal"]],
        pivot=[["target", "Count of input"], ["x", 1]],
        template=[["id", "tone", *HEADER]],
    )
    assert labels(path, TONED) == labels(path, make_task(prompt="{input}{tone}")) == [("b", "a", "x")]
    assert labels(path) == [("b", "x")]


def test_a_worksheet_that_understates_its_size(workbook):
    path = repacked(workbook([HEADER, ["a", "x"], ["b", "y"]]), b'ref="A1:B3"', b'ref="A1:B2"')
    assert labels(path) == [("a", "x"), ("b", "y")]


def test_a_stray_cell_far_to_the_right_widens_no_row(workbook):
    table = read_table(workbook([["input", None, "note"], {"A": "a", "XFD": "x"}]), HEADER)
    assert table.rows[0].texts() == ["a", "", "", "x"]
