"""Users' rows in and out: reading whatever they hand over, and writing without replacing anybody's work."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from al4nlg.labeling.folders import FORMATS
from data_prep.atomic import replacing, write_text
from data_prep.csv_writing import write_delimited
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.fetch.cache import cache_folder
from data_prep.files import home_expanded
from data_prep.hashing import sha256_of, text_sha256
from data_prep.tables.cells import SheetValue, as_text
from data_prep.tables.reading import read_table
from data_prep.tables.records import stream_records
from data_prep.tables.table import Table
from data_prep.tables.text_files import INPUT_SUFFIXES, format_of, uncompressed
from data_prep.tasks import Task
from data_prep.xlsx_writing import write_results

# A path, several paths, a DataFrame, or a list of texts or of dicts. A lone string is always a path.
Rows = str | PathLike[str] | Iterable[Any]
Cells = Iterable[Sequence[object]]
Recognizer = Callable[[Path], bool]  # tells from a file alone that nobody has worked on it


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


def texts_of(example: Example, task: Task) -> dict[str, str]:
    """The columns that the prompt shows, by their names there."""
    return dict(zip(task.fields, example.content, strict=False)) | dict(example.extras)


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    try:
        exists = path.exists()
        if any(path.resolve() == f.resolve() or (exists and f.exists() and path.samefile(f)) for f in inputs):
            raise DataError(f"{path} is also an input; give the new file another name")
        if exists and not (path.is_file() and os.access(path, os.W_OK)):
            cause = "read-only" if path.is_file() else "not a file"
            raise DataError(f"{path} cannot be written: it is {cause}")
        tempfile.TemporaryFile(dir=next(f for f in path.absolute().parents if os.path.lexists(f))).close()
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}") from None


def is_replaceable(path: Path, recognize: Recognizer | None = None) -> bool:
    """Whether the file is missing, empty, or byte for byte what we last wrote there.

    `recognize` decides if the cache has no receipt for the path, as in a new container.
    """
    if not path.exists() or not path.stat().st_size:
        return True
    try:
        written = _receipt(path).read_bytes()
    except OSError:
        return recognize is not None and recognize(path)
    return written == sha256_of(path).encode()


def check_replaceable(path: Path, recognize: Recognizer | None = None) -> None:
    if not is_replaceable(path, recognize):
        raise DataError(
            f"{path} will not be overwritten: it may hold labels or other work, because it is not just as "
            "al4nlg wrote it. Give the new file another name"
        )


@contextmanager
def writing(path: Path, recognize: Recognizer | None = None) -> Iterator[Path]:
    """Yield a scratch file that becomes `path`. A later run may replace it for as long as it is unchanged."""
    with replacing(path) as scratch:
        yield scratch
        check_replaceable(path, recognize)  # somebody may have typed in it while the model ran
        digest = sha256_of(scratch)
    with suppress(OSError):  # the cache may be read-only
        write_text(_receipt(path), digest)


def write_rows(path: Path, header: Sequence[str], rows: Cells) -> None:
    """Cells keep their types as far as the format has them. Text formats are written as the rows come."""
    if format_of(path) not in (".csv", ".tsv", ".xlsx"):
        rows = ([*map(_stored, row)] for row in rows)
    with writing(path) as scratch:
        if format_of(path) == ".xlsx":
            write_results(scratch, list(_below(header, rows)), str(path))
            return
        if uncompressed(path) == path:
            write_cells(scratch, format_of(path), header, rows)
            return
        from fsspec.compression import compr
        from fsspec.utils import infer_compression

        compress = compr[infer_compression(path.name.lower())]
        member = {"filename": uncompressed(path).name} if path.suffix.lower() == ".zip" else {}
        with tempfile.NamedTemporaryFile(dir=scratch.parent, prefix=".") as plain:
            write_cells(Path(plain.name), format_of(path), header, rows)
            with scratch.open("wb") as file, compress(file, mode="w", **member) as packed:
                shutil.copyfileobj(plain, packed)


def write_json(path: Path, records: Iterable[dict[str, Any]], *, as_list: bool) -> None:
    # JSON can hold half a character, which goes back to being the escape that it was.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.write("[\n" * as_list)
        for number, record in enumerate(records):
            file.write(("," * as_list + "\n") * bool(number))
            file.write(json.dumps(record, ensure_ascii=False, default=as_text))
        file.write("\n" + "]\n" * as_list)


def write_cells(path: Path, suffix: str, header: Sequence[str], rows: Cells) -> None:
    firsts: dict[str, int] = {}
    keys = [t if firsts.setdefault(t, x) == x else f"{t} (column {x + 1})" for x, t in enumerate(header)]
    if suffix in (".csv", ".tsv"):
        write_delimited(path, _below(header, rows), "\t" if suffix == ".tsv" else ",")
    elif suffix == ".parquet":
        _write_parquet(path, keys, list(rows))
    else:
        records = (dict(zip(keys, map(_finite, row), strict=True)) for row in rows)
        write_json(path, records, as_list=suffix == ".json")


def _write_parquet(path: Path, keys: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    import pyarrow.parquet

    def column(values: Sequence[object]) -> Any:
        try:
            return pyarrow.array(values)
        except (pyarrow.ArrowException, OverflowError, UnicodeError):  # it mixes types
            return pyarrow.array([None if value is None else as_text(value) for value in values])

    columns = {key: column([row[x] for row in rows]) for x, key in enumerate(keys)}
    pyarrow.parquet.write_table(pyarrow.table(columns), path)


def _below(header: Sequence[str], rows: Cells) -> Iterator[Sequence[object]]:
    yield header
    for row in rows:
        yield [*map(_finite, row)]


def _stored(cell: object) -> object:
    """A worksheet's value without its number format, unless that pads a code such as 007."""
    if not isinstance(cell, SheetValue):
        return cell
    is_code = cell.number_format.startswith("00") and isinstance(cell.value, int)
    return cell.shown if is_code else cell.value


def _finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _receipt(path: Path) -> Path:
    return cache_folder() / "written-1" / text_sha256(ascii(str(path.resolve())))


def _may_be_path(row: object) -> bool:
    if isinstance(row, str):
        return len(row) < 250 and format_of(Path(row)) in (*FORMATS, *INPUT_SUFFIXES)
    return isinstance(row, PathLike)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and tuples, as the values that JSON has."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, tuple) else value
