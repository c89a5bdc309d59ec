"""Any source as a Table, whole or in pieces."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from data_prep.errors import DataError
from data_prep.tables.cells import unprotect
from data_prep.tables.locations import (
    HubTable,
    OneTable,
    ParallelFiles,
    TableSource,
    UrlTable,
    local_files,
    tables_in,
)
from data_prep.tables.records import stream_hub, stream_json, stream_parquet
from data_prep.tables.table import SCORE, Row, RowStream, Table, check_size, name_key
from data_prep.tables.text_files import (
    COMPRESSED,
    INPUT_SUFFIXES,
    check_unpacked_size,
    format_of,
    has_tab_header,
    reference_files,
    stream_delimited,
    stream_parallel,
)
from data_prep.tables.workbook import read_workbook

Source = TableSource | list[Path]


def read_table(source: Source, names: Sequence[str]) -> Table:
    """`names` are the columns that we look for. They tell the header from a title above it."""
    return stream_rows(source, names).table()


def stream_table(source: Source, names: Sequence[str], rows_per_piece: int) -> Iterator[Table]:
    """The table in pieces, of which there is at least one, without holding all of its rows.

    A first pass finds every column, and any fault in the file, before a piece is handed out.
    """
    first_pass = stream_rows(source, names)
    deque(first_pass.rows, maxlen=0)
    without_rows, rows = first_pass.table(), stream_rows(source, names).rows
    yield replace(without_rows, rows=list(islice(rows, rows_per_piece)))
    while piece := list(islice(rows, rows_per_piece)):
        yield replace(without_rows, rows=piece)


def stream_rows(source: Source, names: Sequence[str]) -> RowStream:
    streams = [_stream_one(table, names) for table in tables_in(source)]
    if not streams:
        raise DataError("the list of files is empty")
    streams = [replace(stream, rows=_refusing_empty(stream)) for stream in streams]
    return streams[0] if len(streams) == 1 else _joined(streams)


def _stream_one(table: OneTable, names: Sequence[str]) -> RowStream:
    for file in local_files(table):
        check_unpacked_size(file)
    match table:
        case HubTable():
            return stream_hub(table, names)
        case ParallelFiles():
            return stream_parallel(table.input, table.target)
        case UrlTable():
            raise DataError(f"{table.url} must be downloaded first; only a study reads tables by address")
    try:
        check_size(table, table.stat().st_size)
        return _stream_file(table, names)
    except OSError as error:
        raise DataError(f"{table} cannot be read: {error.strerror}") from None


def _stream_file(path: Path, names: Sequence[str]) -> RowStream:
    if path.is_dir():
        raise DataError(f"{path} is a folder; name the table in it")
    suffix = format_of(path)
    if suffix in (".csv", ".tsv") or (suffix == ".txt" and has_tab_header(path, names)):
        return _unprotected(stream_delimited(path, names))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return stream_json(path, names)
    if suffix in INPUT_SUFFIXES:
        return stream_parallel(path, reference_files(path))
    if path.suffix.lower() == ".parquet":
        return stream_parquet(path, names)
    if path.suffix.lower() == ".xlsx":
        sheet = read_workbook(path, names)
        return _unprotected(RowStream(sheet.name, sheet.header, iter(sheet.rows), sheet.passed_over))
    raise DataError(
        f"{path}: a table must be a file that ends in one of .csv, .tsv, .json, .jsonl, .ndjson, .xlsx and "
        f".parquet, or has one input a line and ends in one of {', '.join(INPUT_SUFFIXES)}. "
        f"Text files may be compressed, as in pool.csv.gz ({', '.join(COMPRESSED)})"
    )


def _refusing_empty(stream: RowStream) -> Iterator[Row]:
    yield from stream.rows
    if not stream.header:
        raise DataError(f"{stream.name} is empty")


def _joined(streams: Sequence[RowStream]) -> RowStream:
    """One table after the other, with their columns matched by name."""
    header: list[str] = []
    positions: dict[tuple[str, int], int] = {}

    def place(titles: Sequence[str]) -> list[int]:
        seen: Counter[str] = Counter()
        places = []
        for title in titles:
            seen[key := name_key(title)] += 1
            places.append(positions.setdefault((key, seen[key]), len(header)))
            if places[-1] == len(header):
                header.append(title)
        return places

    def rows() -> Iterator[Row]:
        for stream in streams:
            places = place(stream.header)
            for row in stream.rows:
                if (width := max(row.cells) + 1) > len(places):
                    places = place(stream.header + [""] * (width - len(stream.header)))
                cells = {places[x]: value for x, value in row.cells.items()}
                yield replace(row, cells=cells, merged=frozenset(places[x] for x in row.merged))

    parts = tuple(Table(stream.name, stream.header, []) for stream in streams)
    passed_over = tuple(table for stream in streams for table in stream.passed_over)
    return RowStream(" + ".join(stream.name for stream in streams), header, rows(), passed_over, parts)


def _unprotected(sheet: RowStream) -> RowStream:
    """Take back the apostrophes that we wrote into a sheet. We wrote no target, so those stay as typed."""
    titles = Table(sheet.name, sheet.header, [])
    if titles.find(SCORE) is None:
        return sheet
    target = titles.find("target")
    rows = (
        Row(
            row.place,
            {x: unprotect(v) if isinstance(v, str) and x != target else v for x, v in row.cells.items()},
        )
        for row in sheet.rows
    )
    return replace(sheet, header=[unprotect(title) for title in sheet.header], rows=rows)
