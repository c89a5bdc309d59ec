"""Reading xlsx."""

import re
import warnings
from collections.abc import Sequence
from contextlib import closing
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from data_prep.errors import DataError
from data_prep.tables.cells import FormulaError, unspell
from data_prep.tables.table import Row, Table, check_size, header_fit, stream_below_header

_PLAIN_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")

Grid = dict[int, dict[int, Any]]  # openpyxl's cells by row and column


def read_workbook(path: Path, names: Sequence[str]) -> Table:
    """The one worksheet that has our columns."""
    tables = [table for table in read_worksheets(path, names) if table.header]
    fits = [header_fit(table.header, names) for table in tables]
    best = [table for table, fit in zip(tables, fits, strict=True) if fit == max(fits)]
    filled = [table for table in best if table.rows] or best
    if len(filled) > 1 and max(fits):
        raise DataError(f"{filled[0].name} and {filled[1].name} both have the columns; keep one in a file")
    return filled[0] if filled else Table(str(path), [], [])


def read_worksheets(path: Path, names: Sequence[str]) -> list[Table]:
    try:
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), "unpacks to")
        typed = _grids(path, results=False)
        cells = (cell for grid in typed.values() for row in grid.values() for cell in row.values())
        shown = _grids(path, results=True) if any(cell.data_type == "f" for cell in cells) else typed
    except (DataError, PermissionError):
        raise
    except Exception as error:  # a damaged file fails anywhere in the zip, XML and openpyxl code
        raise DataError(f"{path} cannot be read as xlsx ({error}); save it again, with no password") from None
    tables = []
    for title, grid in typed.items():
        name = f"{path}, sheet {title!r}" if len(typed) > 1 else str(path)
        rows = (
            Row(f"{name}, row {y}", {x: _value(cell, shown[title][y][x]) for x, cell in row.items()})
            for y, row in grid.items()
        )
        tables.append(stream_below_header(name, rows, names).table())
    return tables


def _grids(path: Path, results: bool) -> dict[str, Grid]:
    """Every worksheet, with either its formulas or their stored results."""
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    grids: dict[str, Grid] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions that it skips
        book: Any = load_workbook(path, read_only=True, data_only=results, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store a wrong size, which would drop rows
                grids[sheet.title] = {
                    y: {
                        x: c
                        for x, c in enumerate(row)
                        if c is not EMPTY_CELL and (results or c.value is not None)
                    }
                    for y, row in enumerate(sheet.iter_rows(), 1)
                    if row
                }
    return grids


def _value(typed: Any, shown: Any) -> object:
    value = shown.value
    if value is None:  # a formula never computed: libraries store any text that begins with "=" as one
        return typed.value if shown.data_type == "n" and isinstance(typed.value, str) else None
    if shown.data_type == "e" and typed.data_type == "f":
        return FormulaError(value)
    if isinstance(value, str):
        return unspell(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, shown.number_format)
    return value


def _number(value: float, number_format: str) -> object:
    """Follow the formats that carry meaning in text: 007, 2.50 and 15%."""
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # all that a spreadsheet shows
    if not (plain := _PLAIN_FORMAT.fullmatch(number_format)):
        return value
    digits, decimals, percent = plain.groups("")
    number = Decimal(str(value)) * (100 if percent else 1)
    rounded = number.quantize(Decimal(10) ** -len(decimals), ROUND_HALF_UP, Context(prec=400))
    return f"{rounded:0{len(digits)}f}{percent}"
