"""From a table's rows to examples: which rows are left out, and which are one example."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, groupby

from data_prep.corpora.rows import Tally
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.hashing import short_hash
from data_prep.tables.cells import CUT_MARK
from data_prep.tables.columns import ColumnLayout, Columns, find_layout, names_sought, renames
from data_prep.tables.locations import TableSource
from data_prep.tables.reading import read_table
from data_prep.tables.table import (
    Row,
    Table,
    missing_column,
    name_key,
)
from data_prep.tasks import Task

log = logging.getLogger(__name__)

MOST_INCOMPLETE = 0.1  # of a file's rows


def read_table_examples(
    source: TableSource, task: Task, columns: Columns, *, alphabetical: bool, tally: Tally
) -> list[Example]:
    """The examples in the table's order. Rows with the same input and id, or no id, are one example.

    Rows that are left out are added to `tally`.
    """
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

    rows = _complete_rows(table, layout)
    tally.read += len(table.rows) - len(rows)
    tally.drop("empty input or target", len(table.rows) - len(rows))
    by_id: dict[str, list[Example]] = {}
    for row, example in zip(rows, identified(rows, layout), strict=True):
        if example.input.endswith(CUT_MARK):
            raise layout.error(row, layout.fields[0], "was cut to fit a spreadsheet; use the pool's text")
        by_id.setdefault(example.id, []).append(example)
    if repeats := len(rows) - len(by_id):
        log.info("%s: %d rows repeat an input; their targets are its references", table.name, repeats)
    return [merged(same, alphabetical=alphabetical) for same in by_id.values()]


def _complete_rows(table: Table, layout: ColumnLayout) -> list[Row]:
    """Public corpora have a few rows with an empty cell. Many such rows suggest the wrong file or column."""
    labeled = [bool(layout.references(row)) for row in table.rows]

    def texts(row: Row) -> tuple[str, ...]:
        return tuple(layout.text(row, column) for column in (*layout.fields, *dict(layout.extras).values()))

    # One of two annotators may have skipped a row.
    with_target = set() if all(labeled) else set(map(texts, compress(table.rows, labeled)))
    rows, gaps = [], []
    for row, has_target in zip(table.rows, labeled, strict=True):
        if not layout.has_text(row):
            gaps.append((row, layout.fields[texts(row).index("")]))
        elif has_target:
            rows.append(row)
        elif texts(row) not in with_target:
            gaps.append((row, layout.targets[0]))
    sizes = Counter(map(_file_of, table.rows))
    for file, group in groupby(gaps, key=lambda gap: _file_of(gap[0])):
        first, *others = group
        count = f"is empty. {1 + len(others):,} of {sizes[file]:,} rows lack an input or a target"
        if 1 + len(others) > MOST_INCOMPLETE * sizes[file]:
            raise layout.error(*first, f"{count}; fill them in or delete them")
        log.warning("%s", layout.error(*first, f"{count}, and are left out"))
    return rows


def _file_of(row: Row) -> str:
    return row.place.rpartition(", ")[0]


def identified(rows: Sequence[Row], layout: ColumnLayout) -> list[Example]:
    """Each row's example. A file may repeat an id only with the same input, as for a second annotator.

    Several files may each number their rows from 1. Ids that clash between files get a hash of their input.
    """
    examples = [layout.example(row) for row in rows]
    firsts: dict[str, dict[str, tuple[Row, Example]]] = defaultdict(dict)  # by id, then by file
    for row, example in zip(rows, examples, strict=True):
        first_row, first = firsts[example.id].setdefault(_file_of(row), (row, example))
        if first.content != example.content:
            raise DataError(
                f"{row.place}: the id {example.id!r} is repeated from {first_row.place.rpartition(', ')[2]} "
                "with another input; give each input its own id, or delete the column"
            )
    clashing = {name for name, files in firsts.items() if len({e.content for _, e in files.values()}) > 1}
    return [replace(e, id=f"{e.id}#{short_hash(*e.content)}") if e.id in clashing else e for e in examples]


def merged(same: Sequence[Example], *, alphabetical: bool = False) -> Example:
    """The first example with the references of all.

    They are ordered by a hash, so the one that is trained on depends neither on its wording nor on the order
    of the rows. Data that was prepared in the first version has them in `alphabetical` order.
    """
    if len(same) == 1:
        return same[0]
    first, groups = same[0], sorted(example.references for example in same)
    if not alphabetical:
        groups.sort(key=lambda texts: short_hash("reference", *first.content, *texts))
        starts = (e.answer_start for e in same if e.answer_start is not None and e.content == first.content)
        first = replace(first, answer_start=min(starts, default=None))
    return replace(first, references=tuple(dict.fromkeys(text for texts in groups for text in texts)))
