"""Whatever a user hands over as rows, as tables: files, folders, lists and DataFrames."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from al4nlg.labeling.writing import FORMATS
from data_prep.errors import DataError
from data_prep.paths import home_expanded
from data_prep.tables.locations import tables_in
from data_prep.tables.parallel import INPUT_SUFFIXES
from data_prep.tables.reading import read_table
from data_prep.tables.records import stream_records
from data_prep.tables.table import Table
from data_prep.tables.text_files import format_of
from data_prep.tasks import Task

log = logging.getLogger(__name__)

# A path, several paths, a DataFrame, or a list of texts or of dicts. A lone string is always a path.
Rows = str | PathLike[str] | Iterable[Any]


def paths_in(rows: Rows) -> list[Path] | None:
    """The files that `rows` names, or None if it holds the rows themselves."""
    if isinstance(rows, str | PathLike):
        return [home_expanded(rows)]
    if not (isinstance(rows, list | tuple) and all(map(_may_be_path, rows))):
        return None
    # Strings are texts unless one names a file. A missing file among the others is then reported.
    if any(isinstance(row, PathLike) or home_expanded(row).is_file() for row in rows):
        return [home_expanded(row) for row in rows]
    return None


def table_of(rows: Rows, title: str, task: Task, names: Sequence[str]) -> Table:
    if paths := paths_in(rows):
        return read_table(paths, names)
    records = ((f"{title}, row {n}", record) for n, record in enumerate(records_in(rows, task), 1))
    table = stream_records(title, records, names).table()
    if not table.rows:
        raise DataError(f"there are no rows in {title}")
    return table


def records_in(rows: Any, task: Task) -> Iterator[Any]:
    if isinstance(rows, Mapping):
        raise DataError("rows must be a list or a DataFrame, not a dict: wrap it in pandas.DataFrame(...)")
    if hasattr(rows, "notna"):  # pandas has several values for an empty cell
        rows = rows.astype(object).where(rows.notna(), None)
        rows = rows.rename(columns=str).to_dict("records") if hasattr(rows, "columns") else rows
    for row in rows:
        if is_dataclass(row) and not isinstance(row, type):
            row = asdict(row)
        elif row is None or isinstance(row, str):
            row = {task.fields[0]: row}
        if isinstance(row, Mapping):
            row = {str(key): _plain(value) for key, value in row.items()}
        yield row


def sheets_in(folder: Path, others: Sequence[Path]) -> list[Path]:
    """The tables in a folder, apart from `others` and from the hidden and lock files of editors."""
    skipped = {path.resolve() for path in others}
    files = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith((".", "~$")) and path.suffix != ".xml" and path.resolve() not in skipped
    ]
    sheets = []
    for path in tables_in(files):
        assert isinstance(path, Path)
        if path.is_file() and format_of(path) in {*FORMATS, *INPUT_SUFFIXES} - {".txt"}:
            sheets.append(path)
        else:
            log.warning("%s is not read. If it holds labels, save it in %s as .xlsx or .csv", path, folder)
    return sheets


def _may_be_path(row: object) -> bool:
    if isinstance(row, str):
        return len(row) < 250 and format_of(Path(row)) in (*FORMATS, *INPUT_SUFFIXES)
    return isinstance(row, PathLike)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and tuples, as the values that JSON has."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, tuple) else value
