"""A study's labelled table."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.spec import TableSource
from data_prep.tables.cells import CUT_MARK
from data_prep.tables.columns import ColumnLayout, Columns, find_layout, names_sought, renames
from data_prep.tables.reading import read_table
from data_prep.tables.table import Row, missing_column, name_key
from data_prep.tasks import Task

log = logging.getLogger(__name__)


def read_table_examples(source: TableSource, task: Task, columns: Columns) -> list[Example]:
    """The examples in the table's order. Rows with equal input and no id are one example."""
    names = renames(task, columns)
    table = read_table(source, names_sought(task, names))
    layout = find_layout(table, task, names)
    for name in names.get("target", ()):
        table.require(name)
    if not layout.targets:
        others = [title for title in table.header if name_key(title) != "target"]
        raise missing_column(table.name, "target", others)
    if not table.rows:
        raise DataError(f"{table.name} has a header but no rows")

    by_id: dict[str, list[Example]] = {}
    for row, example in zip(table.rows, identified(table.rows, layout), strict=True):
        if not example.references:
            raise layout.error(row, layout.targets[0], "is empty; every row of a study needs a target")
        if example.input.endswith(CUT_MARK):
            raise layout.error(row, layout.fields[0], "was cut to fit a spreadsheet; use the pool's text")
        by_id.setdefault(example.id, []).append(example)
    if repeats := len(table.rows) - len(by_id):
        log.info("%s: %d rows repeat an input; their targets are its references", table.name, repeats)
    return [merged(same) for same in by_id.values()]


def identified(rows: Sequence[Row], layout: ColumnLayout) -> Iterable[Example]:
    """Each row's example, refusing an id that the file gives twice."""
    places: dict[str, str] = {}
    for row in rows:
        example = layout.example(row)
        if example.id in places and layout.text(row, layout.id):
            first = places[example.id].rpartition(", ")[2]
            raise DataError(f"{row.place}: the id {example.id!r} is repeated from {first}")
        places[example.id] = row.place
        yield example


def merged(same: Sequence[Example]) -> Example:
    """The first example with the references of all, in an order that re-sorting the rows does not change."""
    if len(same) == 1:
        return same[0]
    references = (text for texts in sorted(example.references for example in same) for text in texts)
    return replace(same[0], references=tuple(dict.fromkeys(references)))
