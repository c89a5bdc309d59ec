"""Which columns of a table hold what, and the example that one row gives."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.cells import ChatInput, SheetValue, as_text, tidy, written_list
from data_prep.tables.checks import (
    refuse_columns_as_text,
    refuse_equal_worksheet,
    refuse_incomplete_files,
    refuse_second_worksheet,
)
from data_prep.tables.table import (
    MAX_CELL_CHARACTERS,
    SCORE,
    Row,
    Table,
    missing_column,
    name_key,
    nearest_column,
)
from data_prep.tasks import TABLE_VERSION, TASKS, Task

Columns = Mapping[str, str | Sequence[str]]  # our names to the user's
Names = dict[str, tuple[str, ...]]  # the same, for the renamed columns only

TARGETS = ("target", "references")
TARGET_TEXT = "target:text"  # in `columns`, a target whose cells are never lists
TARGET_ROLES = (*TARGETS, TARGET_TEXT)
DISPLACED = "target (pool)"  # a sheet's name for a pool's column "target" that holds no labels
_LIKE_A_LIST = re.compile(r"\s*[\[{]")
_SENTENCE_END = re.compile(r"""[.!?。।؟\uff01\uff1f]["')]?\s*$""")


def renames(task: Task, columns: Columns) -> Names:
    offset = ("answer_start",) if len(task.fields) > 1 else ()
    known = ("id", *task.fields, *task.extra_fields, *TARGET_ROLES, *offset)
    names: Names = {}
    for ours, theirs in columns.items():
        if ours not in known:
            raise DataError(f"columns: {task.name} has no {ours!r}; its columns are {', '.join(known)}")
        role = "target" if ours in TARGET_ROLES else ours
        given = (theirs,) if isinstance(theirs, str) else tuple(theirs)
        names[role] = names.get(role, ()) + given
        if ours != role:  # it also says how a cell that looks like a list is read
            names[ours] = given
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
    lists: tuple[int, ...] = ()  # the columns that are known to hold lists of references
    labels_are_texts: bool = False  # whether other targets are known to hold none, as in our own sheets
    version: int = TABLE_VERSION

    def has_text(self, row: Row) -> bool:
        """A question needs its context and its answer. Any other prompt needs one of its columns."""
        if all(self.text(row, column) for column in self.fields):
            return True
        return self.version >= 3 and len(self.fields) == 1 and any(self.text(row, x) for _, x in self.extras)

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
            if not (value or self.has_text(row)):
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
                advice = "store it as a string, or name a part of it with a dot, as in answers.text"
                raise self.error(row, column, f"holds {as_text(item):.60}, where text is needed; {advice}")
            texts.append(tidy(as_text(item)))
            if len(texts[-1]) > MAX_CELL_CHARACTERS:
                raise self.error(row, column, f"is over the limit of {MAX_CELL_CHARACTERS:,} characters")
        return [text for text in texts if text]

    def _items(self, row: Row, column: int) -> list[object]:
        value = None if self.version < 3 and column in row.merged else row.cells.get(column)
        if isinstance(value, SheetValue | ChatInput):
            value = value.as_of(self.version)
        if isinstance(value, dict) and "text" in value:
            is_answers = all(key == "text" or key.startswith("answer") for key in value)  # as in SQuAD
            if is_answers or column not in self.targets or self._has_lists(column) or self.version < 3:
                value = value["text"]
        elif isinstance(value, str) and column != self.id and _LIKE_A_LIST.match(value):
            if (items := written_list(value)) is not None and self._is_list(row, column, value, items):
                return [*items]
            if self._has_lists(column) and re.fullmatch(r"""\s*\[\s*["'].*\]\s*""", value, re.DOTALL):
                raise self.error(row, column, 'is not a JSON list such as ["one", "two"]')
        return value if isinstance(value, list) else [value]

    def _has_lists(self, column: int) -> bool:
        return column in self.lists or name_key(self.header[column]) == "references"

    def _is_list(self, row: Row, column: int, text: str, items: Sequence[str]) -> bool:
        """Whether text that reads as a list was one before it was saved in a format that has none."""
        if self._has_lists(column):
            return True
        if row.typed or (column in self.targets and self.labels_are_texts):
            return False
        if column in (*self.fields[1:], self.answer_start) or self.version < 3:
            return True
        if column not in self.targets:  # a document's sentences are joined, and data keeps its form
            return text.lstrip().startswith("[") and any(map(_SENTENCE_END.search, items))
        title = self.header[column].strip()
        raise self.error(
            row,
            column,
            f"holds {text.strip():.60}, which may be one text or a list of references. For one text, pass "
            f'--column "{TARGET_TEXT}={title}", and for a list --column "references={title}". '
            f'In a study, write columns = {{ "{TARGET_TEXT}" = "{title}" }} or {{ references = "{title}" }}',
        )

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
    if task.table_version >= 3:
        titles = [[name, *names.get(name, ())] for name in (*task.fields, *task.extra_fields)]
        refuse_second_worksheet(table, titles, [*TARGETS, *names.get("target", ())])
        refuse_incomplete_files(table, [*fields, *dict(extras).values()])
        refuse_columns_as_text(table, task.braced_texts, targets)
    else:
        refuse_equal_worksheet(table, names_sought(task, names))
    return ColumnLayout(
        *(table.header, find("id"), fields, find("answer_start"), targets, extras),
        lists=present(table, names.get("references", ())),
        labels_are_texts=TARGET_TEXT in names or table.find(SCORE) is not None,
        version=task.table_version,
    )


def present(table: Table, names: Sequence[str]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(column for name in names if (column := table.find(name)) is not None))
