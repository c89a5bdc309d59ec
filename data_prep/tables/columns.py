"""From a table to examples: which columns hold what, and which rows are one example."""

import hashlib
import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby

from data_prep.corpora.rows import Tally
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.hashing import short_hash
from data_prep.tables.cells import CUT_MARK, SheetValue, as_text, tidy, written_list
from data_prep.tables.locations import TableSource
from data_prep.tables.reading import read_table
from data_prep.tables.table import (
    MAX_CELL_CHARACTERS,
    SCORE,
    Row,
    Table,
    header_fit,
    missing_column,
    name_key,
    nearest_column,
)
from data_prep.tasks import TASKS, Task

log = logging.getLogger(__name__)

Columns = Mapping[str, str | Sequence[str]]  # our names to the user's
Names = dict[str, tuple[str, ...]]  # the same, for the renamed columns only

TARGETS = ("target", "references")
DISPLACED = "target (pool)"  # a sheet's name for a pool's column "target" that holds no labels
_LIKE_A_LIST = re.compile(r"\s*[\[{]")

_MOST_INCOMPLETE = 0.1  # of a file's rows


def renames(task: Task, columns: Columns) -> Names:
    offset = ("answer_start",) if len(task.fields) > 1 else ()
    known = ("id", *task.fields, *task.extra_fields, *TARGETS, *offset)
    names: Names = {}
    for ours, theirs in columns.items():
        if ours not in known:
            raise DataError(f"columns: {task.name} has no {ours!r}; its columns are {', '.join(known)}")
        role = "target" if ours in TARGETS else ours
        names[role] = names.get(role, ()) + ((theirs,) if isinstance(theirs, str) else tuple(theirs))
        if not names[role] or (len(names[role]) > 1 and role != "target"):
            raise DataError(f"columns: {ours!r} must name one column, not {len(names[role])}")
    return names


def names_sought(task: Task, names: Names) -> list[str]:
    renamed = (name for theirs in names.values() for name in theirs)
    return ["id", *task.fields, *task.extra_fields, *TARGETS, SCORE, *renamed]


def row_id(text: str, answer: str | None, extras: Sequence[tuple[str, str]] = ()) -> str:
    """The prefix keeps spreadsheets from taking the digits for a number."""
    return "row-" + hashlib.sha256(json.dumps([text, answer, *sorted(extras)]).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class ColumnLayout:
    """Positions in a table's header."""

    header: Sequence[str]
    id: int | None
    fields: tuple[int, ...]
    answer_start: int | None
    targets: tuple[int, ...]
    extras: tuple[tuple[str, int], ...] = ()  # the further columns of the prompt, by their name there

    def has_text(self, row: Row) -> bool:
        return all(self.text(row, column) for column in self.fields)

    def text(self, row: Row, column: int | None) -> str:
        if column is None:
            return ""
        texts = self._texts(row, column)
        if column not in (self.id, *self.fields[1:]):
            return " ".join(texts)  # a document as a list of its sentences
        if len(set(texts)) > 1:
            advice = f"the name {self.header[column] + '.0'!r} takes the first" if row.typed else "keep one"
            raise self.error(row, column, f"is a list of {len(texts)} texts, where one is needed; {advice}")
        return texts[0] if texts else ""

    def references(self, row: Row) -> tuple[str, ...]:
        return tuple(text for column in self.targets for text in self._texts(row, column))

    def example(self, row: Row) -> Example:
        text, *answers = (self.text(row, column) for column in self.fields)
        for column, value in zip(self.fields, (text, *answers), strict=True):
            if not value:
                raise self.error(row, column, "is empty")
        answer = answers[0] if answers else None
        extras = tuple((name, self.text(row, column)) for name, column in self.extras)
        identifier = self.text(row, self.id) or row_id(text, answer, extras)
        start = self._answer_start(row, text, answer)
        return Example(identifier, text, self.references(row), answer, start, extras)

    def error(self, row: Row, column: int, cause: str) -> DataError:
        return DataError(f"{row.place}: {self.header[column].strip()!r} {cause}")

    def _texts(self, row: Row, column: int) -> list[str]:
        texts = []
        for item in self._items(row, column):
            if isinstance(item, SheetValue) and item.fault:
                raise self.error(row, column, item.fault)
            if isinstance(item, dict | list):
                raise self.error(row, column, f"holds {as_text(item):.60}, where text is needed")
            texts.append(tidy(as_text(item)))
            if len(texts[-1]) > MAX_CELL_CHARACTERS:
                raise self.error(row, column, f"is over the limit of {MAX_CELL_CHARACTERS:,} characters")
        return [text for text in texts if text]

    def _items(self, row: Row, column: int) -> list[object]:
        value = row.cells.get(column)
        if isinstance(value, dict) and "text" in value:  # SQuAD's answers
            value = value["text"]
        elif isinstance(value, str) and column != self.id and _LIKE_A_LIST.match(value):
            promises_list = name_key(self.header[column]) == "references"
            if (promises_list or not row.typed) and (items := written_list(value)) is not None:
                return [*items]
            if promises_list and re.fullmatch(r"""\s*\[\s*["'].*\]\s*""", value, re.DOTALL):
                raise self.error(row, column, 'is not a JSON list such as ["one", "two"]')
        return value if isinstance(value, list) else [value]

    def _answer_start(self, row: Row, context: str, answer: str | None) -> int | None:
        """The offset in the tidied context, or None if it misses the answer: the prompt then searches."""
        if answer is None or self.answer_start is None:
            return None
        offset = next(iter(self._texts(row, self.answer_start)), "").removesuffix(".0")
        if not (offset.isdecimal() and len(offset) < 10):
            return None
        skipped = as_text(row.cells[self.fields[0]])[: int(offset)]
        starts = (int(offset), len(tidy(skipped + ".")) - 1)
        return next((start for start in starts if context.startswith(answer, start)), None)


def find_layout(table: Table, task: Task, names: Names, lenient: bool = False) -> ColumnLayout:
    """If `lenient`, a renamed column may be absent or have our name, as in files of different origins."""

    def find(ours: str) -> int | None:
        if ours not in names:
            return table.find(ours)
        if name_key(names[ours][0]) == "target" and DISPLACED in table.header:
            return table.header.index(DISPLACED)
        if not lenient:
            return table.require(names[ours][0])
        column = table.find(names[ours][0])
        return table.find(ours) if column is None else column

    def require(ours: str) -> int:
        if (column := find(ours)) is not None:
            return column
        error = missing_column(table.name, names.get(ours, (ours,))[0], table.header)
        if ours in names or ours in ("input", "context", "answer"):
            raise error
        raise DataError(f"{error} (if the prompt's {{{ours}}} is meant as text, write {{ {ours} }})")

    def is_text(name: str) -> bool:
        """Before version 3, a built-in task kept a name that resembles no column as text."""
        is_unknown = find(name) is None and not nearest_column(name, table.header)
        return task.table_version < 3 and task.name in TASKS and is_unknown

    fields = tuple(map(require, task.fields))
    extras = tuple((name, require(name)) for name in sorted(task.extra_fields) if not is_text(name))
    targets = tuple(column for column in present(table, names.get("target", TARGETS)) if column not in fields)
    if shown := [name for name, column in extras if column in targets]:
        raise DataError(f"{{{shown[0]}}} in the prompt would show the model its target; take it out")
    _refuse_second_worksheet(table, task, names)
    if task.table_version >= 3:
        _refuse_columns_as_text(table, task, targets)
    return ColumnLayout(table.header, find("id"), fields, find("answer_start"), targets, extras)


def _refuse_second_worksheet(table: Table, task: Task, names: Names) -> None:
    """One holds rows too if it has all of the prompt's columns, or one of them and a target."""
    for other in table.passed_over:
        columns = (*task.fields, *task.extra_fields)
        found = [header_fit(other.header, [name, *names.get(name, ())]) for name in columns]
        if all(found) or (any(found) and header_fit(other.header, [*TARGETS, *names.get("target", ())])):
            raise DataError(
                f"{table.name} and {other.name} both have the columns; "
                "put all rows on one worksheet, or each worksheet in a file of its own"
            )


def _refuse_columns_as_text(table: Table, task: Task, targets: Sequence[int]) -> None:
    titles = {name_key(title) for column, title in enumerate(table.header) if column not in targets}
    for text in task.braced_texts:
        if text.strip() and name_key(text) in titles:
            raise DataError(
                f"{table.name} has a column {text.strip()!r}, but the prompt's braces around that name are "
                "text. To show the column, write a plain name such as {note} in single braces, and give "
                f'it to the column with --column "note={text.strip()}" (in a study, `columns`)'
            )


def present(table: Table, names: Sequence[str]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(column for name in names if (column := table.find(name)) is not None))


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
        return tuple(layout.text(row, column) for column in layout.fields)

    # One of two annotators may have skipped a row.
    with_target = set() if all(labeled) else set(map(texts, compress(table.rows, labeled)))
    rows, gaps = [], []
    for row, has_target in zip(table.rows, labeled, strict=True):
        if "" in (inputs := texts(row)):
            gaps.append((row, layout.fields[inputs.index("")]))
        elif has_target:
            rows.append(row)
        elif inputs not in with_target:
            gaps.append((row, layout.targets[0]))
    sizes = Counter(map(_file_of, table.rows))
    for file, group in groupby(gaps, key=lambda gap: _file_of(gap[0])):
        first, *others = group
        count = f"is empty. {1 + len(others):,} of {sizes[file]:,} rows lack an input or a target"
        if 1 + len(others) > _MOST_INCOMPLETE * sizes[file]:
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
