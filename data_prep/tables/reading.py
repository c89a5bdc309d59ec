"""Any source as a Table."""

from collections.abc import Sequence
from pathlib import Path

from data_prep.errors import DataError
from data_prep.spec import HubTable, TableSource
from data_prep.tables.cells import unprotect
from data_prep.tables.delimited import read_delimited
from data_prep.tables.records import read_hub, read_json, read_parquet
from data_prep.tables.table import SCORE, Row, Table, check_size
from data_prep.tables.workbook import read_workbook

READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".xlsx": read_workbook,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
}


def read_table(source: TableSource, names: Sequence[str]) -> Table:
    """`names` are the columns that we look for. They tell the header from a title above it."""
    table = read_hub(source, names) if isinstance(source, HubTable) else _read_file(source, names)
    if not table.header:
        raise DataError(f"{table.name} is empty")
    spreadsheet = isinstance(source, Path) and READERS[source.suffix.lower()] in (
        read_delimited,
        read_workbook,
    )
    return _unprotected(table) if spreadsheet and table.find(SCORE) is not None else table


def _read_file(path: Path, names: Sequence[str]) -> Table:
    try:
        size = path.stat().st_size
        if path.suffix.lower() not in READERS or path.is_dir():
            raise DataError(f"{path}: a table must be a file that ends in one of {', '.join(READERS)}")
        check_size(path, size)
        return READERS[path.suffix.lower()](path, names)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None


def _unprotected(sheet: Table) -> Table:
    """Take back the apostrophes that we wrote. We wrote no target, so those stay as they were typed."""
    target = sheet.find("target")
    rows = [
        Row(
            row.place,
            {x: unprotect(v) if isinstance(v, str) and x != target else v for x, v in row.cells.items()},
        )
        for row in sheet.rows
    ]
    return Table(sheet.name, [unprotect(title) for title in sheet.header], rows)
