"""Writing rows as xlsx, laid out for reading."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_prep.tables.cells import CUT_MARK, EXCEL_CELL_LIMIT, as_text, excel_length, protect, spell

_NARROWEST, _WIDEST = 8, 70  # characters
_LINE, _TALLEST = 15, 409  # points


def write_workbook(
    path: Path, rows: Sequence[Sequence[object]], target: int, title: str = "to label"
) -> None:
    """Floats are written as numbers and all else as text. The first row is the header."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet: Any = book.active
    sheet.title, sheet.freeze_panes = title, "A2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    heights = [_LINE] + [2 * _LINE] * (len(rows) - 1)  # with room for a label
    for x, column in enumerate(zip(*rows, strict=True)):
        longest = max(len(as_text(value)) for value in column if not isinstance(value, float))
        width = 50 if x == target else min(max(longest + 3, _NARROWEST), _WIDEST)
        sheet.column_dimensions[get_column_letter(x + 1)].width = width
        for y, value in enumerate(column):
            cell = sheet.cell(y + 1, x + 1)
            cell.alignment = wrapped
            if isinstance(value, float):
                cell.value = value
                continue
            cell.number_format = "@"  # also while empty, so that a label such as 1/2 stays as it is typed
            if text := as_text(value):
                # The cell's type keeps a formula from running. Only text that looks protected needs more.
                cell.value = _fitted(protect(text) if text.startswith("'") else text)
                cell.data_type = "s"
                lines = sum(len(line) // width + 1 for line in text.splitlines())
                heights[y] = max(heights[y], lines * _LINE)
    for y, height in enumerate(heights, 1):  # LibreOffice does not fit rows to wrapped text on opening
        sheet.row_dimensions[y].height = min(height, _TALLEST)
    for cell in sheet[1]:
        cell.font = Font(name=cell.font.name, size=cell.font.size, bold=True)
    book.save(path)


def _fitted(text: str) -> str:
    if excel_length(spell(text)) <= EXCEL_CELL_LIMIT:
        return spell(text)
    room = EXCEL_CELL_LIMIT - len(CUT_MARK)
    end = bisect_right(range(1, room + 1), room, key=lambda length: excel_length(spell(text[:length])))
    return spell(text[:end]) + CUT_MARK
