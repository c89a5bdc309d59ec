"""Reading xlsx as a spreadsheet shows it."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from data_prep.errors import DataError
from data_prep.tables.cells import SheetValue, as_text, unspell
from data_prep.tables.number_formats import UnknownFormatError, shown
from data_prep.tables.table import (
    HEADER_WITHIN_ROWS,
    Row,
    Table,
    check_size,
    header_fit,
    header_position,
    stream_below_header,
)

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_TO_BE_COMPUTED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|\[[^\[\]]*\]""")
_NO_FORMULA = re.compile(r"^=\s*[=<>)/*:.,!?]|\w\s+\w")  # as in "=) thanks" and "=see above"
_WIDEST_GAP = 26  # columns
# Built-in formats by their number, where openpyxl's list is mistaken or reads East Asian dates as General.
_BUILT_IN_FORMATS = {
    44: r'"$"#,##0.00;"$"\(#,##0.00\);"$"-',
    47: "mm:ss.0",
    **dict.fromkeys([*range(27, 37), *range(50, 59)], "[East Asian date]"),
}


@dataclass(frozen=True)
class _Worksheet:
    cells: dict[int, dict[int, Any]]  # openpyxl's, by row from 1 and by column from 0
    merged: list[tuple[int, int, int]]  # each merged area's first column, first row and last row


def read_workbook(path: Path, names: Sequence[str]) -> Table:
    """The worksheet that has most of our columns. It knows the headers of the others that have rows."""
    tables = [table for table in _read_worksheets(path, names) if table.header]
    if not tables:
        return Table(str(path), [], [])
    best = max(tables, key=lambda table: (header_fit(table.header, names), bool(table.rows)))
    others = (table for table in tables if table is not best and table.rows)
    return replace(best, passed_over=tuple(replace(t, rows=[]) for t in others if not _is_legend(t, names)))


def _is_legend(table: Table, names: Sequence[str]) -> bool:
    """Instructions explain the columns one below the other, so any of their rows looks like a header."""
    first_rows = [table.header, *(row.texts() for row in table.rows[:HEADER_WITHIN_ROWS])]
    columns = ([texts[x] for texts in first_rows if x < len(texts)] for x in range(len(table.header)))
    return any(header_fit(column, names) > header_fit(table.header, names) for column in columns)


def _read_worksheets(path: Path, names: Sequence[str]) -> list[Table]:
    try:
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), "unpacks to")
            books = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
            # Libraries that cannot compute a formula store no result or a 0, and ask the spreadsheet for it.
            no_result = (None, 0) if any(map(_TO_BE_COMPUTED.search, books)) else (None,)
            typed = _load(path, archive, results=False)
            cells = (
                cell for sheet in typed.values() for row in sheet.cells.values() for cell in row.values()
            )
            has_formulas = any(cell.data_type == "f" for cell in cells)
            computed = _load(path, archive, results=True) if has_formulas else typed
    except (DataError, PermissionError):
        raise
    except Exception as error:  # a damaged file fails anywhere in the zip, XML and openpyxl code
        raise DataError(f"{path} cannot be read as xlsx ({error}); save it again, with no password") from None
    tables = []
    for title, sheet in typed.items():
        name = f"{path}, sheet {title!r}" if len(typed) > 1 else str(path)
        results, places = computed[title].cells, _places(x for row in sheet.cells.values() for x in row)
        rows = {
            y: Row(
                f"{name}, row {y}",
                {places[x]: _value(cell, results[y][x], no_result) for x, cell in cells_of_row.items()},
            )
            for y, cells_of_row in sheet.cells.items()
        }
        rows = {y: row for y, row in rows.items() if not row.is_empty}
        _fill_merged(rows, [(places[x], top, end) for x, top, end in sheet.merged if x in places], names)
        tables.append(stream_below_header(name, rows.values(), names).table())
    return tables


def _load(path: Path, archive: ZipFile, *, results: bool) -> dict[str, _Worksheet]:
    """Every worksheet, with either its formulas or their stored results."""
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL
    from openpyxl.worksheet.cell_range import CellRange

    sheets = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions that it skips
        book: Any = load_workbook(path, read_only=True, data_only=results, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store a wrong size, which would drop rows
                cells = {
                    y: {
                        x: c
                        for x, c in enumerate(row)
                        if c is not EMPTY_CELL and (results or c.value is not None)
                    }
                    for y, row in enumerate(sheet.iter_rows(), 1)
                    if row
                }
                # The read-only mode leaves merged areas out, and the other makes an object of each cell.
                areas = (
                    CellRange(ref.decode()) for ref in _MERGED.findall(archive.read(sheet._worksheet_path))
                )
                sheets[sheet.title] = _Worksheet(
                    cells, [(a.min_col - 1, a.min_row, a.max_row) for a in areas]
                )
    return sheets


def _places(used: Iterable[int]) -> dict[int, int]:
    """The table's column for each used one. A stray cell far to the right must not widen every row."""
    places: dict[int, int] = {}
    last = place = -1
    for x in sorted(set(used)):
        place += x - last if x - last <= _WIDEST_GAP else 1
        places[x], last = place, x
    return places


def _fill_merged(rows: dict[int, Row], merged: Sequence[tuple[int, int, int]], names: Sequence[str]) -> None:
    """Below the header, a merged cell belongs to each row that it spans. It stays in its first column."""
    if not rows:
        return
    numbers = list(rows)
    header = numbers[header_position(list(rows.values())[:HEADER_WITHIN_ROWS], names)]
    for x, top, end in merged:
        if top > header and top in rows and x in rows[top].cells:
            for y in numbers[bisect_right(numbers, top) : bisect_right(numbers, end)]:
                rows[y].cells[x] = rows[top].cells[x]
                rows[y] = replace(rows[y], merged=rows[y].merged | {x})


def _value(typed: Any, result: Any, no_result: Sequence[object]) -> object:
    value, number_format = (
        result.value,
        _BUILT_IN_FORMATS.get(typed.style_array.numFmtId, typed.number_format),
    )
    if typed.data_type == "f" and result.data_type == "n" and value in no_result:
        formula = as_text(getattr(typed.value, "text", typed.value))
        # Libraries store any text that begins with "=" as a formula.
        if number_format == "@" or _NO_FORMULA.search(_QUOTED.sub('""', formula)):
            return unspell(formula)
        fault = (
            f"is a formula with no stored result (cell {typed.coordinate}); open the file in a spreadsheet "
            f"and save it or, if {formula[:40]!r} is meant as text, format the cell as text and retype it"
        )
        return SheetValue(formula, formula, "@", fault)
    if typed.data_type == "f" and result.data_type == "e":
        return SheetValue(
            value, value, "General", f"is the formula error {value}; format it as text and retype it"
        )
    if value is None or isinstance(value, str):
        return value and unspell(value)
    if isinstance(value, bool):
        return SheetValue(str(value).upper(), value, "General")
    number = float(f"{value:.15g}") if isinstance(value, float) else value  # all that a spreadsheet shows
    if number_format == "General":
        return number
    try:
        return SheetValue(shown(number, number_format), value, number_format)
    except (UnknownFormatError, ArithmeticError):
        fault = (
            f"has the number format {number_format!r} (cell {typed.coordinate}), and what that shows is not "
            "known here; choose a simpler format, or format the cell as text and retype it"
        )
        return SheetValue(as_text(number), value, typed.number_format, fault)
