"""Tables in text files, which may be compressed: CSV, TSV, and parallel text with one input a line."""

import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

from data_prep.errors import DataError
from data_prep.files import CsvRow, Member, aligned_lines, archive_members, csv_rows
from data_prep.tables.table import (
    HEADER_WITHIN_ROWS,
    MAX_CELL_CHARACTERS,
    Row,
    RowStream,
    check_size,
    header_fit,
    header_rank,
    stream_below_header,
)

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\ud800"  # no UTF-8 file holds it
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

INPUT_SUFFIXES = (".src", ".source", ".txt")
_REFERENCE_SUFFIX = re.compile(r"\.(?:tgt|trg|target|ref)(\d*)")


def uncompressed(path: Path) -> Path:
    """The name without the suffix of its compression: pool.csv for pool.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def format_of(path: Path) -> str:
    return uncompressed(path).suffix.lower()


def check_unpacked_size(path: Path) -> None:
    """Unpacking is far quicker than parsing, so a file that is too large is refused before any row."""
    if uncompressed(path) == path:
        return
    size = 0
    with _content(path).open() as stream:
        while block := stream.read(1 << 20):
            size += len(block)
            check_size(path, size, "unpacks to")


def _content(path: Path) -> Member:
    members = archive_members(path) if path.suffix.lower() == ".zip" else [Member(path)]
    if len(members) != 1:
        raise DataError(f"{path} must hold a single file; unpack it and name the table")
    return members[0]


def text_lines(path: Path) -> Iterator[str]:
    """Each line with the line end that it has in the file."""
    count = 0
    try:
        with _content(path).open() as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as file:
            for line in file:
                count += 1
                yield line
    except UnicodeDecodeError as error:
        count += len(error.object[: error.start + 1].splitlines())
        raise DataError(
            f'{path}, line {count}: this is not UTF-8 text; save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from None


def has_tab_header(path: Path, names: Sequence[str]) -> bool:
    """Whether a .txt file is a table, as spreadsheets save them, and not one input a line."""
    first = next((line for line in text_lines(path) if line.strip()), "")
    return header_fit((title.strip().strip('"') for title in first.split("\t")), names) > 0


def stream_delimited(path: Path, names: Sequence[str]) -> RowStream:
    delimiter, top, width = _find_header(path, names)
    if delimiter == "\t" and _is_plain_tsv(path, top):
        return stream_below_header(str(path), _plain_rows(path, top), names)
    return stream_below_header(str(path), _quoted_rows(path, top, delimiter, width), names)


def _parsed(path: Path, top: int, delimiter: str, *, strict: bool) -> Iterator[CsvRow]:
    """The rows below the first `top` lines, which their line numbers leave out."""
    lines = islice(text_lines(path), top, None)
    return csv_rows(lines, MAX_CELL_CHARACTERS, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(path: Path, names: Sequence[str]) -> tuple[str, int, int]:
    """The delimiter that shows most of our column names, the number of lines above them, and their width."""
    best, found = (0, 0), (",", 0, 0)
    for delimiter in _DELIMITERS:
        candidates = islice(_parsed(path, 0, delimiter, strict=False), HEADER_WITHIN_ROWS)
        # A fault is reported when the rows are read.
        for row in takewhile(lambda row: row.fault is None, candidates):
            top, width = row.start - 1, len(row.cells)
            rank = header_rank(Row("", dict(enumerate(row.cells))), names)
            if not rank[0]:  # prose is full of commas, so only the first line that splits is a candidate
                rank = (0, -top if rank[1] > 1 else -sys.maxsize)
            if not found[2] or rank > best:
                best, found = rank, (delimiter if width > 1 else _NO_DELIMITER, top, width)
    return found


def _is_plain_tsv(path: Path, top: int) -> bool:
    """Corpora often have one row a line and no quoting, so that a cell may begin with a lone quote."""
    lines = islice(text_lines(path), top, None)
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


def _quoted_rows(path: Path, top: int, delimiter: str, width: int) -> Iterator[Row]:
    suspect, is_spaced = None, False
    knows_quoting = False  # whoever quotes titles and line breaks, or doubles a quote, leaves no stray ones
    for start, lines, cells, fault in _parsed(path, top, delimiter, strict=True):
        place = f"{path}, line {top + start}"
        if fault:
            raise DataError(f"{place}: {_cause(fault)}")
        if any(cell.strip() for cell in cells[width:]):
            raise DataError(
                f"{place}: {len(cells)} cells under a header of {width}; "
                f"put text that holds {delimiter!r} in double quotes"
            )
        if start == 1:
            knows_quoting, is_spaced = lines[0].startswith('"'), delimiter + " " in lines[0]
        elif len(lines) > 1 and _holds_rows(lines, cells, delimiter, width, is_spaced=is_spaced):
            suspect = suspect or f"{path}, lines {top + start} to {top + start + len(lines) - 1}"
        elif len(lines) > 1:
            knows_quoting = True
        knows_quoting = knows_quoting or ('""' in "".join(lines) and '"' in "".join(cells))
        yield Row(place, dict(enumerate(cells[:width])))
    if suspect and not knows_quoting:
        raise DataError(
            f"{suspect}: two quotes make one cell of lines that look like rows. If they are rows, put each "
            'cell that has a quote in quotes and double its own, as in "2"" pipe". If they are one cell, '
            "put the header's first name in quotes"
        )


def _cause(fault: csv.Error) -> str:
    if "field limit" in str(fault):
        return f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters, or a quote is not closed"
    return f'a quote is not closed, or one inside a quoted cell is not doubled as "" ({fault})'


def _holds_rows(lines: list[str], cells: list[str], delimiter: str, width: int, *, is_spaced: bool) -> bool:
    """Two stray quotes make one valid cell of the rows between them.

    Unlike the commas of prose, those between cells have no space after them, unless the header `is_spaced`.
    """
    are_rows = [line.count(delimiter) == width - 1 for line in lines if line.strip()]
    if not (are_rows[0] and are_rows[-1] and sum(are_rows) > len(are_rows) / 2):
        return False
    between_cells = re.compile(re.escape(delimiter) + " " * is_spaced + r"(?!\d{3}\b)\S")  # not as in 1,700
    return any(between_cells.search(cell) for cell in cells if "\n" in cell or "\r" in cell)


def reference_files(path: Path) -> tuple[Path, ...]:
    """The files beside an input file that share its stem: dev.ref0 and dev.ref1 for dev.src."""
    if format_of(path) not in INPUT_SUFFIXES or not path.is_file():
        return ()
    stem = uncompressed(path).stem.casefold()
    found: dict[tuple[int, str], Path] = {}
    for other in sorted(path.parent.iterdir()):  # a file comes before its compressed copy
        suffix = _REFERENCE_SUFFIX.fullmatch(format_of(other))
        if suffix and uncompressed(other).stem.casefold() == stem:
            found.setdefault((int(suffix[1] or -1), suffix[0]), other)
    return tuple(found[key] for key in sorted(found))


def stream_parallel(inputs: Path, references: Sequence[Path]) -> RowStream:
    def rows() -> Iterator[Row]:
        for number, (text, *targets) in aligned_lines([inputs, *references], text_lines):
            cells: dict[int, object] = {0: text.strip()}
            if targets := [*filter(None, map(str.strip, targets))]:
                cells[1] = targets
            yield Row(f"{inputs}, line {number}", cells, typed=True)

    return RowStream(str(inputs), ["input", "target"] if references else ["input"], rows())
