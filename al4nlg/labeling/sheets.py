"""What one sheet says about each of its rows: its labels, how it was selected, and whether it is unusable."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from al4nlg.labeling import label_studio
from al4nlg.labeling.damage import has_lost_letters, is_damaged, looks_converted, plain
from al4nlg.labeling.keys import (
    DRAFT,
    DRAFT_BESIDE_THE_POOLS,
    DRAFT_CHECK,
    HOLDOUT,
    SELECTED_BY,
    draft_check,
    means_unusable,
)
from al4nlg.labeling.writing import FORMATS
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.paths import home_expanded
from data_prep.tables.cells import CUT_MARK, SHOWN_ERROR, as_text, tidy
from data_prep.tables.columns import TARGETS, ColumnLayout, Names, find_layout, present
from data_prep.tables.locations import tables_in
from data_prep.tables.parallel import INPUT_SUFFIXES
from data_prep.tables.reading import read_table
from data_prep.tables.records import stream_records
from data_prep.tables.table import SCORE, Row, Table, missing_column, name_key
from data_prep.tables.text_files import format_of
from data_prep.tasks import Task

log = logging.getLogger(__name__)

A_STRATEGY = "a strategy"  # how a row was selected, if only its score shows that it was not at random
_ADDED_TO_A_TITLE = re.compile(r" \((?:pool|column \d+)\)$")  # by us, to keep columns apart


@dataclass(frozen=True)
class Match:
    example: Example  # to train on: the pool's text, unless a person has edited it
    origins: tuple[Example, ...]  # the pool's rows that it labels, the one it came from first

    @property
    def origin(self) -> Example:
        return (*self.origins, self.example)[0]


@dataclass(frozen=True)
class Entry:
    match: Match  # its example has no references unless the row is labeled
    selected_by: str = ""
    unusable: bool = False

    @property
    def is_answered(self) -> bool:
        return self.unusable or bool(self.match.example.references)


class Sheet:
    """A table that may hold labels: one of our sheets, an export of Label Studio, or the user's own."""

    def __init__(self, table: Table, task: Task, names: Names, *, lenient: bool = True) -> None:
        self.from_label_studio = label_studio.is_label_studio(table)
        if self.from_label_studio:
            table, lenient = label_studio.as_sheet(table), True
        self.table, self.names = table, names
        layout = find_layout(table, task, names, lenient=lenient)
        self._score = table.find(SCORE)
        self.is_ours = self._score is not None
        self._selected_by, self._check = table.find(SELECTED_BY), table.find(DRAFT_CHECK)
        drafts = present(table, [DRAFT_BESIDE_THE_POOLS, DRAFT]) if self._check is not None else ()
        self._draft = drafts[0] if drafts and not self.from_label_studio else None
        self.layout = (
            replace(layout, targets=self._label_columns(layout)) if lenient or self.is_ours else layout
        )
        # The checks of the drafts that no longer stand in their own row.
        self._displaced = {
            self._cell(row, self._check)
            for row in (table.rows if self._draft is not None else ())
            if draft_check(self._cell(row, self._draft)) != self._cell(row, self._check)
        }

    @property
    def own_columns(self) -> set[int]:
        """The columns that we added beside `id` and `target`."""
        ours = (self._score, self._selected_by, self._draft, self._check) if self.is_ours else ()
        return {column for column in ours if column is not None}

    def require_targets(self) -> None:
        if not self.layout.targets:
            raise missing_column(self.table.name, self.names.get("target", TARGETS)[0], self.table.header)

    def has_text(self, row: Row) -> bool:
        return all(self.layout.text(row, column) for column in self.layout.fields)

    def labels(self, row: Row) -> tuple[str, ...]:
        """What is in the target or, while that is empty, a draft that was edited in place."""
        labels = self.layout.references(row) or self._edited_draft(row)
        if shown := next(filter(SHOWN_ERROR.fullmatch, labels), None):
            raise DataError(
                f"{row.place}: the label is the formula error {shown}; "
                "empty the cell, or format it as text and retype it"
            )
        return labels

    def example(self, row: Row) -> Example:
        return replace(self.layout.example(row), references=self.labels(row))

    def entry(self, row: Row, match: Match) -> Entry:
        labels = self.labels(row)
        unusable = any(map(means_unusable, labels))
        example = replace(match.example, references=() if unusable else labels)
        if example.references and example.input.endswith(CUT_MARK):
            advice = (
                "was cut to fit a spreadsheet; give a pool that holds its row (--pool for train and evaluate)"
            )
            raise self.layout.error(row, self.layout.fields[0], advice)
        return Entry(replace(match, example=example), self._way(row), unusable)

    def report_drafts(self) -> None:
        if self._check is None:
            return
        rows = self.table.rows
        edited = sum(bool(self.labels(row)) and not self.layout.references(row) for row in rows)
        accepted = sum(
            draft_check(text) == self._cell(row, self._check) for row in rows for text in self.labels(row)
        )
        if edited:
            log.info(
                "%s: drafts that were edited in place, and count as labels: %d.", self.table.name, edited
            )
        if accepted:
            log.info("%s: labels that are the same as their draft: %d.", self.table.name, accepted)

    def new_text(self, row: Row, original: dict[str, list[str]] | None) -> str | None:
        """The title of a column whose text is not in `original`, which is the pool's row by column name.

        Without that row, only text to the right of our score is known to be new.
        """
        layout, header = self.layout, self.table.header
        known = {layout.id, *layout.fields, *dict(layout.extras).values(), *layout.targets, *self.own_columns}
        if self.is_ours:  # we add an id even if the pool has one under another name
            known.update(present(self.table, ["id"]))
        if original is None:
            known |= {x for x in row.cells if self._score is None or x < self._score}
        for column in sorted(row.cells.keys() - known):
            title = (
                header[column] if column < len(header) and header[column].strip() else f"number {column + 1}"
            )
            before = (original or {}).get(name_key(_ADDED_TO_A_TITLE.sub("", title)), [""])
            text = plain(self._cell(row, column))
            if text and not any(text == plain(old) or is_damaged(old, text) for old in before):
                return title
        return None

    def _label_columns(self, layout: ColumnLayout) -> tuple[int, ...]:
        """Under a rename, `target` holds labels too, unless the file is the user's and has them elsewhere."""
        if not self.is_ours and any(layout.references(row) for row in self.table.rows):
            return layout.targets
        columns = dict.fromkeys(layout.targets + present(self.table, ["target"]))
        return tuple(column for column in columns if column not in (*layout.fields, self._draft))

    def _way(self, row: Row) -> str:
        """How the row was selected. In a table of the user's, a column of that name may mean anything."""
        named = self._cell(row, self._selected_by)
        if name_key(named) == HOLDOUT:
            return HOLDOUT
        return (named or A_STRATEGY * bool(self._cell(row, self._score))) if self.is_ours else ""

    def _edited_draft(self, row: Row) -> tuple[str, ...]:
        draft = self._cell(row, self._draft)
        if not draft or draft_check(draft) == self._cell(row, self._check):
            return ()
        assert self._draft is not None
        if draft_check(draft) in self._displaced:
            raise self.layout.error(
                row,
                self._draft,
                "holds another row's draft, as happens when one column is sorted alone. "
                "Undo the sort or, if it is a label, move it to 'target'",
            )
        changed_by_saving = looks_converted(draft) or has_lost_letters(draft) or SHOWN_ERROR.fullmatch(draft)
        if changed_by_saving or not self._cell(row, self._check):
            raise self.layout.error(
                row,
                self._draft,
                f"is not the draft that was written, and a spreadsheet may have changed it ({draft[:40]!r}). "
                "Move it to 'target' if it is a label, or else empty the cell",
            )
        return (draft,)

    def _cell(self, row: Row, column: int | None) -> str:
        return "" if column is None else tidy(as_text(row.cells.get(column)))


def refuse_unknown_targets(names: Names, sheets: Sequence[Sheet]) -> None:
    """A renamed target may be missing from the pool or from a sheet, but not from all of them."""
    for name in names.get("target", ()):
        if sheets and name not in TARGETS and all(sheet.table.find(name) is None for sheet in sheets):
            raise missing_column(sheets[0].table.name, name, sheets[0].table.header)


# A path, several paths, a DataFrame, or a list of texts or of dicts. A lone string is always a path.
Rows = str | PathLike[str] | Iterable[Any]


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


def sheets_in(folder: Path, others: Sequence[Path]) -> list[Path]:
    """The tables in a folder, apart from `others` and from the hidden and lock files of editors."""
    skipped = {path.resolve() for path in others}
    files = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith((".", "~$")) and path.suffix != ".xml" and path.resolve() not in skipped
    ]
    sheets = []
    for path in tables_in(files):
        assert isinstance(path, Path)
        if path.is_file() and format_of(path) in {*FORMATS, *INPUT_SUFFIXES} - {".txt"}:
            sheets.append(path)
        else:
            log.warning("%s is not read. If it holds labels, save it in %s as .xlsx or .csv", path, folder)
    return sheets


def _may_be_path(row: object) -> bool:
    if isinstance(row, str):
        return len(row) < 250 and format_of(Path(row)) in (*FORMATS, *INPUT_SUFFIXES)
    return isinstance(row, PathLike)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and tuples, as the values that JSON has."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, tuple) else value
