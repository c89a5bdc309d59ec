"""Tables in text files, which may be compressed: their lines, and CSV and TSV."""

import csv
import io
import logging
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from data_prep.errors import DataError
from data_prep.tables import table
from data_prep.tables.table import (
    HEADER_WITHIN_ROWS,
    MAX_CELL_CHARACTERS,
    Row,
    RowStream,
    header_fit,
    header_rank,
    stream_below_header,
)

log = logging.getLogger(__name__)

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\ud800"  # no UTF-8 file holds it
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def uncompressed(path: Path) -> Path:
    """The name without the suffix of its compression: pool.csv for pool.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def format_of(path: Path) -> str:
    return uncompressed(path).suffix.lower()


def text_lines(path: Path) -> Iterator[str]:
    """Each line with the line end that it has in the file."""
    from fsspec.implementations.local import LocalFileSystem

    count = size = 0
    try:
        if path.suffix.lower() == ".zip":
            _check_one_member(path)
        binary = LocalFileSystem().open(path.absolute(), "rb", compression="infer")
        with io.TextIOWrapper(binary, encoding="utf-8-sig", newline="") as file:
            while line := file.readline(table.MAX_BYTES + 1):
                count, size = count + 1, size + len(line)
                table.check_size(path, size, "unpacks to")
                yield line
    except UnicodeDecodeError as error:
        count += len(error.object[: error.start + 1].splitlines())
        raise DataError(
            f'{path}, line {count}: this is not UTF-8 text; save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from None
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _check_one_member(path: Path) -> None:
    """Only an archive's first file is read, so the rows of any other would be lost."""
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    names = [entry.filename for entry in entries if not entry.filename.startswith("__MACOSX")]
    if len(names) != 1 or entries[0].filename != names[0] or entries[0].flag_bits & 1:
        raise DataError(f"{path} must hold a single file and have no password; unpack it and name the table")


def stream_delimited(path: Path, names: Sequence[str]) -> RowStream:
    delimiter, top, width = _find_header(path, names)
    if delimiter == "\t" and _is_plain_tsv(islice(text_lines(path), top, None)):
        return stream_below_header(str(path), _plain_rows(path, top), names)
    return stream_below_header(str(path), _quoted_rows(path, top, delimiter, width), names)


def has_tab_header(path: Path, names: Sequence[str]) -> bool:
    """Whether a .txt file is a table, as spreadsheets save them, and not one input a line."""
    first = next((line for line in text_lines(path) if line.strip()), "")
    return header_fit((title.strip().strip('"') for title in first.split("\t")), names) > 0


def _records(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[tuple[list[str], list[str]]]:
    """Each record's cells, and the lines that it takes up."""
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(taking(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    while True:
        usual_limit = csv.field_size_limit(MAX_CELL_CHARACTERS)  # the limit is shared by the whole process
        try:
            cells = next(reader, None)
        finally:
            csv.field_size_limit(usual_limit)
        if cells is None:
            return
        yield cells, taken.copy()
        taken.clear()


def _find_header(path: Path, names: Sequence[str]) -> tuple[str, int, int]:
    """The delimiter and the line that show most of our column names, and the header's width."""
    best, found = (0, 0), (",", 0, 0)
    for delimiter in _DELIMITERS:
        start = 0
        try:
            for cells, lines in islice(
                _records(text_lines(path), delimiter, strict=False), HEADER_WITHIN_ROWS
            ):
                rank = header_rank(Row("", dict(enumerate(cells))), names)
                if not rank[0]:  # prose is full of commas, so only the first line that splits is a candidate
                    rank = (0, -start if rank[1] > 1 else -sys.maxsize)
                if not found[2] or rank > best:
                    best, found = rank, (delimiter if len(cells) > 1 else _NO_DELIMITER, start, len(cells))
                start += len(lines)
        except csv.Error:
            continue  # reading the rows reports it, with its line
    return found


def _is_plain_tsv(lines: Iterator[str]) -> bool:
    """Corpora often have one row a line and no quoting, so that a cell may begin with a lone quote."""
    header = next(lines)
    tabs = header.count("\t")
    return '"' not in header and all(line.count("\t") == tabs for line in lines if line.strip())


def _plain_rows(path: Path, top: int) -> Iterator[Row]:
    for number, line in enumerate(islice(text_lines(path), top, None), top + 1):
        cells = (
            quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(cell.strip())) else cell
            for cell in line.rstrip("\r\n").split("\t")
        )
        yield Row(f"{path}, line {number}", dict(enumerate(cells)))


def _look_like_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Two stray quotes make one valid cell of the rows between them. Prose has a space after its commas."""
    first, *others = (line for line in lines if line.strip())
    counts = {line.count(delimiter) for line in others}
    return counts == {width - 1} == {first.count(delimiter) - first.count(delimiter + " ")}


def _quoted_rows(path: Path, top: int, delimiter: str, width: int) -> Iterator[Row]:
    start, suspect = top, None
    try:
        for cells, own_lines in _records(islice(text_lines(path), top, None), delimiter, strict=True):
            place = f"{path}, line {start + 1}"
            if any(cell.strip() for cell in cells[width:]):
                raise DataError(
                    f"{place}: {len(cells)} cells under a header of {width}; "
                    f"put text that holds {delimiter!r} in double quotes"
                )
            if len(own_lines) > 1 and width > 1 and _look_like_rows(own_lines, delimiter, width):
                suspect = suspect or place
            yield Row(place, dict(enumerate(cells[:width])))
            start += len(own_lines)
    except csv.Error as error:
        cause = f'a quote is not closed, or one inside a quoted cell is not doubled as "" ({error})'
        if "field limit" in str(error):
            cause = (
                f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters, or a quote is not closed"
            )
        raise DataError(f"{path}, line {start + 1}: {cause}") from None
    if suspect:
        log.warning("%s: the lines of a quoted cell look like rows; check that its quote is meant", suspect)
