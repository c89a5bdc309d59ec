"""The rows that can be labeled, and finding them again in a sheet that a person has edited."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.damage import (
    ALIKE,
    first_shuffled,
    has_lost_letters,
    is_garbled,
    is_unedited,
    likeness,
    looks_garbled,
    same_value,
)
from al4nlg.labeling.keys import misplaced, text_key
from al4nlg.labeling.sheets import Sheet
from al4nlg.labeling.unkeyed import UnkeyedIndex
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.rows import identified
from data_prep.tables.table import Row


class Pool:
    def __init__(self, sheet: Sheet | None) -> None:
        """With no sheet, the pool is empty, and labeled rows are taken as they stand."""
        self.sheet = sheet
        self.by_id: dict[str, Example] = {}
        self.rows: dict[str, Row] = {}  # by id
        self.annotations: list[Annotation] = []  # the labels and marks that the pool has itself
        if sheet is None:
            return
        if not (rows := sheet.rows_with_text()):
            raise DataError(f"{sheet.table.name} has a header but no rows with text")
        examples = identified(rows, sheet.layout)
        for row, example, found in zip(rows, examples, sheet.annotations(rows, examples), strict=True):
            self.by_id.setdefault(example.id, example)
            self.rows.setdefault(example.id, row)
            sheet.refuse_damaged_text(row, found)
            if found.is_answered or found.selected_by:
                self.annotations.append(replace(found, origin=example))

    def with_key(self, key: str) -> list[Example]:
        """The rows with this `text_key`. They have the same text, apart from what saving can change."""
        return self._by_key.get(key, [])

    def read(self, sheet: Sheet, *, may_be_untouched: bool = False) -> list[Annotation]:
        """What the sheet says of each of its rows, with the pool's text wherever no person changed it."""
        sheet.require_target()
        rows = sheet.rows_with_text()
        saved = sheet.annotations(rows, [*map(sheet.layout.example, rows)])
        origins = self._origins(sheet.table.name, saved)
        annotations = [_restored(*pair) for pair in zip(saved, origins, strict=True)]
        self._refuse_lost_letters(saved, annotations)
        for row, annotation in zip(rows, annotations, strict=True):
            sheet.refuse_damaged_text(row, annotation)
        sheet.report_drafts()
        open_rows = [
            (row, self.sheet.texts_by_title(self.rows[origin.id]) if self.sheet and origin else None)
            for row, origin, annotation in zip(rows, origins, annotations, strict=True)
            if not annotation.is_answered
        ]
        sheet.refuse_unread_labels(
            open_rows, is_all=len(open_rows) == len(rows), may_be_untouched=may_be_untouched
        )
        return annotations

    @cached_property
    def _by_key(self) -> dict[str, list[Example]]:
        index: dict[str, list[Example]] = {}
        for example in sorted(self.by_id.values(), key=lambda example: (example.input, example.id)):
            index.setdefault(text_key(example), []).append(example)
        return index

    @cached_property
    def _by_earlier_hash(self) -> dict[str, Example]:
        """The rows that version 2 of the rules for tables read otherwise, by their key and id of then."""
        index: dict[str, Example] = {}
        if self.sheet is None:
            return index
        layout = replace(self.sheet.layout, id=None, targets=(), version=2)
        for identifier, now in self.by_id.items():
            row = self.rows[identifier]
            if layout.has_text(row) and (then := layout.example(row)).content != now.content:
                index[text_key(then)] = index[then.id] = now
        return index

    @cached_property
    def _first_copies(self) -> dict[tuple[str, str], Example]:
        """By key and exact input."""
        return {(key, copy.input): copy for key, copies in self._by_key.items() for copy in reversed(copies)}

    @cached_property
    def _unkeyed(self) -> UnkeyedIndex:
        return UnkeyedIndex(self.by_id)

    def _origins(self, name: str, rows: Sequence[Annotation]) -> list[Example | None]:
        """The pool's row for each."""
        origins = [*map(self._by_hash, rows)]
        self._refuse_moved(rows, origins)
        if all(origins):
            return origins
        by_text = [
            self._copy_for(row.example, text_key(row.example))
            or _closest(row.example, self._unkeyed.with_start(row.example))
            for row in rows
        ]
        return self._unkeyed.origins(name, rows, origins, by_text)

    def _by_hash(self, row: Annotation) -> Example | None:
        """A key finds none once the pool's row, or the prompt's columns, changed."""
        keyed = self._copy_for(row.example, row.key.text) if row.key else None
        found = keyed or self._unkeyed.with_generated_id(row.example.id)
        return found or self._by_earlier_hash.get(row.key.text if row.key else row.example.id)

    def _copy_for(self, row: Example, key: str) -> Example | None:
        """The closest of the rows with this key. There may be thousands, so only the likely ones count."""
        copies = self.with_key(key)
        if len(copies) < 2:
            return next(iter(copies), None)
        by_id = [self.by_id[row.id]] if row.id in self.by_id else self._unkeyed.with_id(row.id)[:1]
        first = self._first_copies.get((key, row.input), copies[0])
        return _closest(row, [first, *(copy for copy in by_id if text_key(copy) == key)])

    def _refuse_moved(self, rows: Sequence[Annotation], origins: Sequence[Example | None]) -> None:
        """What only the pool shows: another row's text, or one column of several that was sorted alone."""
        claims = []
        for row, origin in zip(rows, origins, strict=True):
            if origin and self._has_another_rows_text(row, origin):
                raise misplaced(row.place)
            if origin:
                claims.append((row, origin))
            elif not row.key and len(found := self._unkeyed.with_id(row.example.id)) == 1:
                claims.append((row, found[0]))
        moved = first_shuffled([origin for _, origin in claims], [row.example for row, _ in claims])
        if moved is not None:
            raise misplaced(claims[moved][0].place)

    def _has_another_rows_text(self, row: Annotation, origin: Example) -> bool:
        """A small correction can make two rows equal too, but it leaves the id as it was."""
        key = text_key(row.example)
        if key == text_key(origin) or not self.with_key(key):
            return False
        return not row.keeps_id or likeness(origin, row.example) < ALIKE

    def _refuse_lost_letters(self, saved: Sequence[Annotation], restored: Sequence[Annotation]) -> None:
        """The pool can restore an input that the wrong encoding destroyed, but nothing restores a label."""
        pairs = zip(saved, restored, strict=True)
        wrong_encoding = any(is_garbled(after.example.input, before.example.input) for before, after in pairs)
        is_lost = has_lost_letters if wrong_encoding else looks_garbled
        for row in restored:
            if row.is_answered and self._has_lost_text(row):
                lost = "the text"
            elif any(map(is_lost, row.example.references)):
                lost = "the label"
            else:
                continue
            raise DataError(
                f"{row.place}: letters of {lost} have become question marks, as happens when a file is saved "
                'in the wrong encoding. Save the original again as .xlsx or "CSV UTF-8", or retype this row'
            )

    def _has_lost_text(self, row: Annotation) -> bool:
        text = row.example.input
        if not has_lost_letters(text) or (row.key and row.key.text == text_key(row.example)):
            return False
        if row.origin:
            return text != row.origin.input and looks_garbled(text)
        return looks_garbled(text) or self._unkeyed.holds_garbled(text)


def _closest(row: Example, copies: Sequence[Example]) -> Example | None:
    return min(
        copies,
        key=lambda e: (e.input != row.input, not same_value(e.id, row.id), e.input, e.id),
        default=None,
    )


def _restored(row: Annotation, origin: Example | None) -> Annotation:
    if origin is None:
        return row

    def kept(before: str, after: str) -> str:
        return before if is_unedited(before, after) else after

    saved, columns = row.example, dict(row.example.extras)
    text = kept(origin.input, saved.input)
    answer = origin.answer and kept(origin.answer, saved.answer or "")
    extras = tuple((name, kept(before, columns.get(name, before))) for name, before in origin.extras)
    start = origin.answer_start if (text, answer) == (origin.input, origin.answer) else None
    return replace(
        row, example=Example(origin.id, text, saved.references, answer, start, extras), origin=origin
    )
