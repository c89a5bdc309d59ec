"""What every format is read into: a header, and rows that know their place in the file."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, islice

from data_prep.errors import DataError
from data_prep.tables.cells import as_text

MAX_BYTES = 1_000_000_000  # of a file, and of what it unpacks to
MAX_CELL_CHARACTERS = 1_000_000
HEADER_WITHIN_ROWS = 50
SCORE = "selection_score"  # the column that marks a file as one of our sheets


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # for messages: "pool.csv, line 7"
    cells: dict[int, object]  # by column, from 0; empty ones may be left out
    typed: bool = False  # whether its format has lists of its own, so that text which looks like one is text
    merged: frozenset[int] = frozenset()  # the columns that are filled from a merged cell above

    @property
    def is_empty(self) -> bool:
        return not any(as_text(value).strip() for value in self.cells.values())

    def texts(self) -> list[str]:
        return [as_text(self.cells.get(column)) for column in range(max(self.cells, default=-1) + 1)]


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[Row]
    passed_over: tuple["Table", ...] = ()  # the other worksheets of its files, without their rows
    parts: tuple["Table", ...] = ()  # the files that it was joined from, without their rows

    def find(self, name: str) -> int | None:
        """The column of that name; its exact spelling decides only between several that resemble it."""
        found = [column for column, title in enumerate(self.header) if name_key(title) == name_key(name)]
        exact = [column for column in found if self.header[column] == name]
        if len(found) > 1 and len(exact) != 1:
            titles = " and ".join(repr(self.header[column]) for column in found)
            raise DataError(f"{self.name}: the columns {titles} could each be {name!r}; rename all but one")
        return next(iter(exact or found), None)

    def require(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            raise missing_column(self.name, name, self.header)
        return column


@dataclass(frozen=True)
class RowStream:
    """A table that is being read. Where the rows name their columns, the header grows as they come."""

    name: str
    header: list[str]
    rows: Iterator[Row]
    passed_over: tuple[Table, ...] = ()
    parts: tuple[Table, ...] = ()

    def table(self) -> Table:
        return Table(self.name, self.header, list(self.rows), self.passed_over, self.parts)


def name_key(name: str) -> str:
    """The same for "Ticket text", " ticket_text" and "TICKET-TEXT"."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip("\ufeff\u200b")
    return re.sub(r"[\s_-]+", "_", plain.strip().lstrip("'"))


def missing_column(table: str, name: str, header: Sequence[str]) -> DataError:
    found = ", ".join(repr(title[:60]) for title in header[:40] if title.strip()) or "none"
    hint = f". Did you mean {nearest!r}?" if (nearest := nearest_column(name, header)) else ""
    return DataError(f"{table}: no column {name!r}; the columns found are {found}{hint}")


def nearest_column(name: str, header: Sequence[str]) -> str | None:
    titles = {name_key(title[:60]): title for title in header}
    return next((titles[key] for key in get_close_matches(name_key(name), titles, n=1, cutoff=0.7)), None)


def header_fit(titles: Iterable[str], names: Sequence[str]) -> int:
    """How many of the column names that we look for stand in a row."""
    return len({name_key(title[:500]) for title in titles} & {name_key(name) for name in names})


def header_rank(row: Row, names: Sequence[str]) -> tuple[int, int]:
    """Highest for the header. A row without any name is ranked by its width, for the error message."""
    titles = [title for title in row.texts() if title.strip()]
    fit = header_fit(titles, names)
    return fit, min(len(titles), 2) if fit else len(titles)


def header_position(first_rows: Sequence[Row], names: Sequence[str]) -> int:
    return max(range(len(first_rows)), key=lambda at: header_rank(first_rows[at], names))


def stream_below_header(name: str, rows: Iterable[Row], names: Sequence[str]) -> RowStream:
    """Make a table of a grid, without its title, its empty rows and repeats of its header."""
    filled = (row for row in rows if not row.is_empty)
    first = list(islice(filled, HEADER_WITHIN_ROWS))
    if not first:
        return RowStream(name, [], filled)
    top = header_position(first, names)
    header = first[top]
    below = (row for row in chain(first[top + 1 :], filled) if row.cells != header.cells)
    return RowStream(name, header.texts(), below)


def check_size(name: object, size: int, verb: str = "is") -> None:
    if size > MAX_BYTES:
        raise DataError(f"{name} {verb} over the limit of {MAX_BYTES / 1e9:g} GB; use a sample of its rows")
