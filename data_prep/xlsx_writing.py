"""Writing xlsx. No cell becomes a formula."""

import io
import logging
from bisect import bisect_right
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from data_prep.errors import DataError
from data_prep.tables.cells import (
    CUT_MARK,
    EXCEL_CELL_LIMIT,
    SheetValue,
    as_text,
    excel_length,
    protect,
    spell,
)

log = logging.getLogger(__name__)

_NARROWEST, _FOR_A_LABEL, _WIDEST = 8, 50, 70  # characters
_LINE, _TALLEST = 15, 409  # points
_MOST_COLUMNS = 16_384

Rows = Sequence[Sequence[object]]  # the first is the header


def write_workbook(path: Path, rows: Rows, target: int) -> None:
    """A sheet to label, in which `target` is the column to fill in."""
    # The cell's type keeps a formula from running. Only text that looks protected needs more.
    rows = [[protect(v) if isinstance(v, str) and v.startswith("'") else v for v in row] for row in rows]
    _save(_workbook(rows, "to label", target), path)


def write_results(path: Path, rows: Rows, name: str) -> None:
    """A user's rows, without the columns that hold nothing. `name` is the file's, for messages."""
    used = [x for x, column in enumerate(zip(*rows, strict=True)) if any(map(as_text, column))]
    if len(used) > _MOST_COLUMNS:
        raise DataError(f"{name}: a worksheet cannot hold {len(used):,} columns; write a .csv file")
    rows = [[row[x] for x in used] for row in rows]
    _save(_workbook(rows, "rows", None), path)
    cut = [(y, x) for y, row in enumerate(rows) for x, value in enumerate(row) if not _fits(as_text(value))]
    if cut:
        log.warning(
            "%s, row %d: %r is longer than Excel allows, so it ends in %r (%d cells in all). "
            "A .csv, .jsonl or .parquet file holds the whole text",
            *(name, cut[0][0] + 1, rows[0][cut[0][1]], CUT_MARK.strip(), len(cut)),
        )


def _workbook(rows: Rows, title: str, target: int | None) -> Any:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet: Any = book.active
    sheet.title, sheet.freeze_panes = title, "A2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    heights = [_LINE] + [2 * _LINE] * (len(rows) - 1)  # with room for a label
    for x, column in enumerate(zip(*rows, strict=True)):
        longest = max(_characters(value) for value in column)
        width = _FOR_A_LABEL if x == target else min(max(longest + 3, _NARROWEST), _WIDEST)
        sheet.column_dimensions[get_column_letter(x + 1)].width = width
        for y, value in enumerate(column):
            cell = sheet.cell(y + 1, x + 1)
            cell.alignment = wrapped
            if isinstance(value, SheetValue) and not isinstance(value.value, str):
                cell.value, cell.number_format = value.value, value.number_format
            elif _has_a_cell_type(value):
                cell.value = value
            else:
                cell.number_format = "@"  # also while empty, so that a label such as 1/2 stays as it is typed
                if text := as_text(value):
                    cell.value, cell.data_type = _fitted(text), "s"
                    lines = sum(len(line) // width + 1 for line in text.splitlines())
                    heights[y] = max(heights[y], lines * _LINE)
    for y, height in enumerate(heights, 1):  # LibreOffice does not fit rows to wrapped text on opening
        sheet.row_dimensions[y].height = min(height, _TALLEST)
    for cell in sheet[1]:
        cell.font = Font(name=cell.font.name, size=cell.font.size, bold=True)
    return book


def _characters(value: object) -> int:
    """A number is rounded to fit its column, but a date that does not fit is shown as ###."""
    return 0 if isinstance(value, float) else len(str(value) if isinstance(value, date) else as_text(value))


def _has_a_cell_type(value: object) -> bool:
    """A spreadsheet keeps 15 digits, and knows no time zones and no dates before 1900."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= 15
    if isinstance(value, date | time):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return isinstance(value, float | timedelta)


def _fits(text: str) -> bool:
    return excel_length(spell(text)) <= EXCEL_CELL_LIMIT


def _fitted(text: str) -> str:
    if _fits(text):
        return spell(text)
    room = EXCEL_CELL_LIMIT - len(CUT_MARK)
    end = bisect_right(range(1, room + 1), room, key=lambda length: excel_length(spell(text[:length])))
    return spell(text[:end]) + CUT_MARK


def _save(book: Any, path: Path) -> None:
    """`book.save` passes worksheets through the temporary folder, and may not notice that it is full."""
    from openpyxl.worksheet._writer import WorksheetWriter
    from openpyxl.writer.excel import ExcelWriter

    content = io.BytesIO()
    archive = ZipFile(content, "w", ZIP_DEFLATED)

    class InMemory(ExcelWriter):
        def write_worksheet(self, ws: Any) -> None:
            writer: Any = WorksheetWriter(ws, io.BytesIO())
            writer.write()
            archive.writestr(ws.path[1:], writer.read())
            self.manifest.append(ws)

    InMemory(book, archive).save()
    path.write_bytes(content.getvalue())
