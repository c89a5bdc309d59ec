"""Refusing a table of which rows or columns would be left out unnoticed."""

from collections.abc import Sequence
from itertools import chain

from data_prep.errors import DataError
from data_prep.tables.table import Table, header_fit, name_key, nearest_column


def refuse_second_worksheet(table: Table, columns: Sequence[Sequence[str]], targets: Sequence[str]) -> None:
    """One holds rows too if it has all of the prompt's columns, or a target and one that resembles them.

    `columns` has the names that each of the prompt's columns may have.
    """
    for other in table.passed_over:
        has_all = all(header_fit(other.header, names) for names in columns)
        has_one = any(nearest_column(name, other.header) for name in chain(*columns))
        if has_all or (has_one and header_fit(other.header, targets)):
            raise _second_worksheet(table, other)


def refuse_equal_worksheet(table: Table, names: Sequence[str]) -> None:
    """The rule before version 3: another worksheet is passed over only if it has fewer of our columns."""
    for other in table.passed_over:
        if header_fit(other.header, names) >= header_fit(table.header, names):
            raise _second_worksheet(table, other)


def _second_worksheet(table: Table, other: Table) -> DataError:
    return DataError(
        f"{table.name} and {other.name} both have the columns; "
        "put all rows on one worksheet, or each worksheet in a file of its own"
    )


def refuse_incomplete_files(table: Table, columns: Sequence[int]) -> None:
    """A prompt's cell may be empty, so a file that lacks the whole column would be read without it."""
    for part in table.parts:
        for column in columns:
            part.require(table.header[column])


def refuse_columns_as_text(table: Table, braced_texts: Sequence[str], targets: Sequence[int]) -> None:
    titles = {name_key(title) for column, title in enumerate(table.header) if column not in targets}
    for text in map(str.strip, braced_texts):
        if text and name_key(text) in titles:
            raise DataError(
                f"{table.name} has a column {text!r}, but the prompt's braces around that name are text. "
                "To show the column, write a plain name such as {note} in single braces, and give it to "
                f'the column with --column "note={text}" (in a study, `columns`)'
            )
