"""Reading a sheet: what it says about each of its rows, and what is wrong with it."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from al4nlg.labeling import exports
from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.damage import has_lost_letters, is_cut, is_unedited, looks_converted, plain
from al4nlg.labeling.keys import (
    DRAFT,
    DRAFT_BESIDE_THE_POOLS,
    DRAFT_CHECK,
    DRAFT_NOTE,
    HISTORY,
    HOLDOUT,
    SELECTED_BY,
    RowKey,
    displaced,
    draft_check,
    key_column,
    means_unusable,
    refuse_misplaced,
    text_key,
    the_pools,
)
from al4nlg.labeling.marks import Marks, refuse_doubtful
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.cells import CUT_MARK, SHOWN_ERROR, as_text, tidy
from data_prep.tables.columns import TARGETS, ColumnLayout, Names, find_layout, present
from data_prep.tables.rows import MOST_INCOMPLETE
from data_prep.tables.table import SCORE, Row, Table, missing_column, name_key
from data_prep.tasks import Task

log = logging.getLogger(__name__)

_ADDED_TO_A_TITLE = re.compile(r" \((?:pool|column \d+)\)$")  # by us, to keep columns apart


TextsByTitle = dict[str, list[str]]  # a row's cells by `name_key`; several columns may have the same name


class Sheet:
    """A table that may hold labels: one of our sheets, an export of Label Studio, or the user's own."""

    def __init__(self, table: Table, task: Task, names: Names, *, lenient: bool = True) -> None:
        shown = (*task.fields, *task.extra_fields)
        self.from_label_studio = exports.is_export(table)
        self._revisions: dict[str, exports.Revision] = {}
        if self.from_label_studio:
            table, self._revisions = exports.as_sheet(table, shown, names.get("target", ()))
            lenient = True
        self.table, self.names = table, names
        layout = find_layout(table, task, names | _set_apart(table, shown, names), lenient=lenient)
        texts = {*layout.fields, *dict(layout.extras).values(), *layout.targets}
        self._key, self._score = key_column(table, texts), table.find(SCORE)
        self.is_ours = self._key is not None or self._score is not None
        self._selected_by, self._check = table.find(SELECTED_BY), table.find(DRAFT_CHECK)
        self._history = table.find(HISTORY) if self._key is not None else None
        drafts = present(table, [DRAFT_BESIDE_THE_POOLS, DRAFT]) if self._check is not None else ()
        self._draft = drafts[0] if drafts and not self.from_label_studio else None
        layout = replace(layout, labels_are_texts=layout.labels_are_texts or self.is_ours)
        self._is_handed_back = lenient or self.is_ours  # and not a pool as the user made it
        self.layout = replace(layout, targets=self._label_columns(layout)) if self._is_handed_back else layout

    @property
    def own_columns(self) -> set[int]:
        """The columns that we added beside `id` and `target`."""
        note = self.table.find(DRAFT_NOTE)
        ours = (self._key, self._score, self._selected_by, self._draft, self._check, note, self._history)
        return {column for column in ours if column is not None and self.is_ours}

    def rows_with_text(self) -> list[Row]:
        """A label without its text is an error, apart from the few that studies also allow a corpus."""
        rows: list[Row] = []
        blank: list[Row] = []
        for row in self.table.rows:
            (rows if self.layout.has_text(row) else blank).append(row)
        orphans = [row for row in blank if self._labels(row)]
        if len(orphans) > (0 if self.is_ours else MOST_INCOMPLETE * len(self.table.rows)):
            self.layout.example(orphans[0])  # raises the error that names the empty cell
        if blank:
            log.warning("%s has no text to label; %d such rows are left out", blank[0].place, len(blank))
        return rows

    def require_target(self, advice: str = "") -> None:
        if not self.layout.targets:
            error = missing_column(self.table.name, self.names.get("target", TARGETS)[0], self.table.header)
            raise DataError(f"{error}{advice}")

    def annotations(self, rows: Sequence[Row], examples: Sequence[Example]) -> list[Annotation]:
        """`examples` are the rows' ids and texts."""
        keys = [
            RowKey.read(cell, row.place) if (cell := self._cell(row, self._key)) else None for row in rows
        ]
        if self._is_handed_back:
            refuse_misplaced(rows, keys, examples)
        marks = [*map(self._marks, rows, keys)]
        if self.is_ours:
            refuse_doubtful(marks)
        return [*map(self._annotation, rows, examples, marks)]

    def texts_by_title(self, row: Row) -> TextsByTitle:
        texts: TextsByTitle = {}
        for column, value in row.cells.items():
            texts.setdefault(name_key(self._title(column)), []).append(as_text(value))
        return texts

    def refuse_damaged_text(self, row: Row, annotation: Annotation) -> None:
        """For a labeled text that no pool has restored. A key shows that it is not what we wrote."""
        text, key = annotation.example.input, annotation.key
        if not annotation.example.references:
            return
        is_changed = key and annotation.origin is None and key.text != text_key(annotation.example)
        if text.endswith(CUT_MARK) or (is_changed and is_cut(text)):
            cause = "was cut to fit a spreadsheet"
        elif is_changed and (looks_converted(text) or SHOWN_ERROR.fullmatch(text)):
            cause = f"has become {text!r}, probably in a spreadsheet"
        else:
            return
        advice = "give a pool that holds its row (--pool for train and evaluate)"
        if key and not text.endswith(CUT_MARK):
            advice += ". If the text is right as it stands, empty its row key"
        raise self.layout.error(row, self.layout.fields[0], f"{cause}; {advice}")

    def report_drafts(self) -> None:
        if self._check is None:
            return
        rows = self.table.rows
        edited = sum(bool(self._labels(row)) and not self.layout.references(row) for row in rows)
        accepted = sum(
            draft_check(text) == self._cell(row, self._check) for row in rows for text in self._labels(row)
        )
        if edited:
            log.info(
                "%s: drafts that were edited in place, and count as labels: %d.", self.table.name, edited
            )
        if accepted:
            log.info("%s: labels that are the same as their draft: %d.", self.table.name, accepted)

    def refuse_unread_labels(
        self, rows: Sequence[tuple[Row, TextsByTitle | None]], *, is_all: bool, may_be_untouched: bool
    ) -> None:
        """The labels of these open rows may stand in another column. Each comes with the pool's, if known."""
        is_checked = not self.from_label_studio and (is_all or self.is_ours)
        typed = (
            (row.place, title)
            for row, original in rows
            if is_checked and (title := self._new_text(row, original))
        )
        place, title = next(typed, (None, None))
        advice = ""
        if place:
            advice = (
                f"the column {title!r} holds new text ({place.rpartition(', ')[2]}). If that is a label, "
                "move it to 'target'" + f' or pass --column "target={title}"' * _can_be_the_target(title)
            )
        if is_all and (advice or not may_be_untouched):
            raise self._no_labels(advice)
        if is_all and not self.is_ours:  # the summary counts the rows of ours
            log.info("%s holds no labels, and is passed over.", self.table.name)
        elif advice:
            raise DataError(
                f"{self.table.name}: a row has no label, but {advice}. Otherwise, empty that cell"
            )

    def _no_labels(self, advice: str) -> DataError:
        name = self.table.name
        other = next(filter(None, (self._new_text(row, {}) for row in self.table.rows)), None)
        hint = f'. If the labels are in the column {other!r}, pass --column "target={other}"'
        hint *= _can_be_the_target(other)
        if self.from_label_studio:
            return DataError(f"{name} holds no submitted annotation: pass Label Studio's export{hint}")
        problem = f"{name} holds no labels: its target column is empty"
        if advice:
            return DataError(f"{problem}, but {advice}")
        return DataError(f"{problem}. Fill it in and save the file, or leave the file out{hint}")

    def _new_text(self, row: Row, original: TextsByTitle | None) -> str | None:
        """The title of a column whose text is not in the pool's row.

        Without that row, only text to the right of our score is known to be new.
        """
        layout = self.layout
        known = {layout.id, *layout.fields, *dict(layout.extras).values(), *layout.targets, *self.own_columns}
        if self.is_ours:  # we add an id even if the pool has one under another name
            known.update(present(self.table, ["id"]))
        if original is None:
            known |= {x for x in row.cells if self._score is None or x < self._score}
        for column in sorted(row.cells.keys() - known - self._beside_every_label):
            title, text = self._title(column), self._cell(row, column)
            before = (original or {}).get(name_key(_ADDED_TO_A_TITLE.sub("", title)), [""])
            if plain(text) and not any(is_unedited(old, text) for old in before):
                return title
        return None

    @cached_property
    def _beside_every_label(self) -> set[int]:
        """Columns that say something else about each labeled row, such as its status, hold no labels."""
        filled = [
            {column for column in row.cells if self._cell(row, column) not in ("", *labels)}
            for row in self.table.rows
            if (labels := self._labels(row)) and not any(map(means_unusable, labels))
        ]
        return set.intersection(*filled) if len(filled) > 1 else set()

    def _labels(self, row: Row) -> tuple[str, ...]:
        """What is in the target or, while that is empty, a draft that was edited in place."""
        labels = self.layout.references(row) or self._edited_draft(row)
        if shown := next(filter(SHOWN_ERROR.fullmatch, labels), None):
            raise DataError(
                f"{row.place}: the label is the formula error {shown}; "
                "empty the cell, or format it as text and retype it"
            )
        return labels

    def _label_columns(self, layout: ColumnLayout) -> tuple[int, ...]:
        """Under a rename, `target` holds labels too, unless the file is the user's and has them elsewhere."""
        if not self.is_ours and any(layout.references(row) for row in self.table.rows):
            return layout.targets
        columns = dict.fromkeys(layout.targets + present(self.table, ["target"]))
        return tuple(column for column in columns if column not in (*layout.fields, self._draft))

    def _marks(self, row: Row, key: RowKey | None) -> Marks:
        """In a user's table, the cells may mean anything unless they say `holdout`."""
        named = None if self._selected_by is None else self._cell(row, self._selected_by)
        if not self.is_ours and name_key(named or "") != HOLDOUT:
            named = None
        has_draft = self.is_ours and any(self._cell(row, column) for column in self._draft_columns)
        is_editable = not row.typed and bool(self._cell(row, self.layout.id))
        return Marks(row.place, key, named, bool(self._cell(row, self._score)), has_draft, is_editable)

    def _annotation(self, row: Row, example: Example, marks: Marks) -> Annotation:
        labels, key = self._labels(row), marks.key
        unusable = any(map(means_unusable, labels))
        return Annotation(
            row.place,
            replace(example, references=() if unusable else labels),
            marks.selected_by,
            unusable,
            key,
            keeps_id=key is None or key.fits_id(example.id),
            had_draft=marks.has_draft or bool(key and key.had_draft),
            table=self.table.name,
            is_ours=self.is_ours,
            written_id=self._cell(row, self.layout.id),
            revision=self._revisions.get(row.place),
            history=tuple(self._cell(row, self._history).split()) if labels else (),
        )

    @cached_property
    def _draft_columns(self) -> list[int]:
        """Ours stand to the right of the score, where a pool's `draft` does not."""
        drafts = () if self.from_label_studio else present(self.table, [DRAFT_BESIDE_THE_POOLS, DRAFT])
        ours = [column for column in drafts[:1] if self._score is not None and column > self._score]
        return ours if self._check is None else [self._check]

    def _edited_draft(self, row: Row) -> tuple[str, ...]:
        draft = self._cell(row, self._draft)
        if not draft or draft_check(draft) == self._cell(row, self._check):
            return ()
        assert self._draft is not None
        if row.place in self._displaced_drafts:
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

    @cached_property
    def _displaced_drafts(self) -> set[str]:
        hashes = {
            row.place: (self._cell(row, self._check), draft_check(self._cell(row, self._draft)))
            for row in self.table.rows
        }
        return set(displaced(hashes))

    def _title(self, column: int) -> str:
        header = self.table.header
        return header[column] if column < len(header) and header[column].strip() else f"number {column + 1}"

    def _cell(self, row: Row, column: int | None) -> str:
        return "" if column is None else tidy(as_text(row.cells.get(column)))


def _set_apart(table: Table, shown: Sequence[str], names: Names) -> Names:
    """The prompt's columns that we wrote under another title, because one of ours has theirs."""
    return {
        name: (title,)
        for name in shown
        for title in map(the_pools, (name, *names.get(name, ())))
        if table.find(title) is not None
    }


def _can_be_the_target(title: str | None) -> bool:
    """A column of drafts cannot, because its untouched drafts would become labels."""
    return title not in (None, DRAFT, DRAFT_BESIDE_THE_POOLS)
