"""The rows that can be labeled, and reading a sheet against them."""

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cached_property

from al4nlg.labeling.damage import (
    _is_converted,
    _is_cut,
    _same_id,
    _span,
    first_shuffled,
    has_lost_letters,
    is_damaged,
    is_garbled,
    looks_garbled,
    plain,
)
from al4nlg.labeling.keys import DRAFT, DRAFT_BESIDE_THE_POOLS
from al4nlg.labeling.sheets import Entry, Match, Sheet
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.cells import CUT_MARK, EXCEL_CELL_LIMIT, as_text
from data_prep.tables.columns import row_id
from data_prep.tables.examples import identified
from data_prep.tables.table import Row, name_key

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, sheet: Sheet | None) -> None:
        """With no sheet, the pool is empty, and labeled rows are taken as they stand."""
        self.sheet = sheet
        rows = _rows_with_text(sheet) if sheet else []
        self.examples = list(identified(rows, sheet.layout)) if sheet else []
        # Backwards, so that the first of the rows that share an id stays.
        self.rows = {example.id: row for example, row in zip(self.examples[::-1], rows[::-1], strict=True)}
        pairs = zip(rows, self.examples, strict=True)
        entries = (sheet.entry(row, Match(example, (example,))) for row, example in pairs) if sheet else ()
        self.entries = [entry for entry in entries if entry.is_answered or entry.selected_by]

    @cached_property
    def index(self) -> "PoolIndex":
        return PoolIndex(self.examples)

    def read(self, sheet: Sheet, *, may_be_untouched: bool = False) -> list[Entry]:
        sheet.require_targets()
        name = sheet.table.name
        rows = _rows_to_match(sheet)
        matches = self.index.match(name, [sheet.example(row) for row in rows], [row.place for row in rows])
        entries = [sheet.entry(row, match) for row, match in zip(rows, matches, strict=True)]
        sheet.report_drafts()

        open_rows = [
            (row, entry.match) for row, entry in zip(rows, entries, strict=True) if not entry.is_answered
        ]
        is_empty = len(open_rows) == len(rows)
        typed = [
            (row.place, title)
            for row, match in open_rows
            if not sheet.from_label_studio
            if (title := sheet.new_text(row, self._texts(match)))
        ]
        advice = ""
        if typed:
            place, title = typed[0]
            advice = (
                f"the column {title!r} holds new text ({place.rpartition(', ')[2]}). If that is a label, "
                "move it to 'target'" + f' or pass --column "target={title}"' * _can_be_the_target(title)
            )
        if is_empty and (not may_be_untouched or typed):
            raise _no_labels(sheet, advice)
        if is_empty:
            log.info("%s holds no labels, and is passed over.", name)
        elif typed:
            log.warning("%s: %d rows have no label, but %s", name, len(typed), advice)
        return entries

    def _texts(self, match: Match) -> dict[str, list[str]] | None:
        if not (self.sheet and match.origins):
            return None
        row, header = self.rows[match.origins[0].id], self.sheet.table.header
        titles = {x: title if title.strip() else f"number {x + 1}" for x, title in enumerate(header)}
        texts: dict[str, list[str]] = {}  # several columns may have the same name
        for x, value in row.cells.items():
            texts.setdefault(name_key(titles.get(x, f"number {x + 1}")), []).append(as_text(value))
        return texts


def _can_be_the_target(title: str | None) -> bool:
    """A column of drafts cannot, because its untouched drafts would become labels."""
    return title not in (None, DRAFT, DRAFT_BESIDE_THE_POOLS)


def _no_labels(sheet: Sheet, advice: str) -> DataError:
    other = next(filter(None, (sheet.new_text(row, {}) for row in sheet.table.rows)), None)
    hint = (
        f'. If the labels are in the column {other!r}, pass --column "target={other}"'
        * _can_be_the_target(other)
    )
    if sheet.from_label_studio:
        return DataError(
            f"{sheet.table.name} holds no submitted annotation: pass Label Studio's export{hint}"
        )
    problem = f"{sheet.table.name} holds no labels: its target column is empty"
    if advice:
        return DataError(f"{problem}, but {advice}")
    return DataError(f"{problem}. Fill it in and save the file, or leave the file out{hint}")


def _rows_to_match(sheet: Sheet) -> list[Row]:
    """A label without its text is an error in one of our sheets. In a corpus, such rows are skipped."""
    rows = [row for row in sheet.table.rows if sheet.has_text(row)]
    if orphans := [row for row in sheet.table.rows if not sheet.has_text(row) and sheet.labels(row)]:
        if sheet.is_ours or not rows:
            sheet.example(orphans[0])  # raises the error that names the empty cell
        log.warning("%s has a label but no text; %d such rows are left out", orphans[0].place, len(orphans))
    return rows


def _rows_with_text(sheet: Sheet) -> list[Row]:
    """Exports have rows without text, and there is nothing to label in those."""
    rows: list[Row] = []
    blank: list[Row] = []
    for row in sheet.table.rows:
        (rows if sheet.has_text(row) else blank).append(row)
    if blank:
        log.warning("%s has no text to label; %d such rows are left out", blank[0].place, len(blank))
    if not rows:
        raise DataError(f"{sheet.table.name} has a header but no rows with text")
    return rows


# How alike an edited text and its original must be: less so if the sheet's other rows confirm its ids.
_ALIKE, _ALIKE_IF_IDS_HOLD = 0.8, 0.6
_WORD = re.compile(r"[^\s\u0e00-\U0010ffff]+|\S")


class PoolIndex:
    def __init__(self, pool: Sequence[Example]) -> None:
        self._by_id = {example.id: example for example in pool}
        self._by_hash = {_own_id(example): example for example in pool}
        self._by_text: dict[int, list[Example]] = {}  # by a hash, so that the pool's text is not held twice
        for example in pool:
            self._by_text.setdefault(hash(gist(example)), []).append(example)
        self._numbered = sorted((span[0], example.id) for example in pool if (span := _span(example.id)))
        self._long = [example for example in pool if len(example.input) > EXCEL_CELL_LIMIT // 8]

    def with_id(self, identifier: str) -> Example | None:
        return self._by_id.get(identifier)

    def duplicates(self, row: Example) -> list[Example]:
        """The rows with this text, apart from what saving can change."""
        wanted = gist(row)
        return [example for example in self._by_text.get(hash(wanted), []) if gist(example) == wanted]

    def match(self, name: str, rows: Sequence[Example], places: Sequence[str] = ()) -> list[Match]:
        """Match one file's rows. Pass the unlabeled ones too: they show whether its ids are still valid."""
        places = places or [f"{name}, id {row.id!r}" for row in rows]
        by_text = [self._with_text(row) for row in rows]
        by_id = [self._with_id(row.id) for row in rows]
        if (moved := self._first_moved(rows, by_text, by_id)) is not None:
            raise DataError(
                f"{places[moved]}: the text belongs to another row than the id {rows[moved].id!r} does, as "
                "happens when one column is sorted alone. Undo the sort or, if every label stands beside its "
                "own text, delete the id column"
            )
        agreements = [
            _same_id(text.id, row.id) or ids[0].content == text.content
            for row, text, ids in zip(rows, by_text, by_id, strict=True)
            if text and ids and row.id not in self._by_hash
        ]
        # One disagreement among agreeing rows is a corrected text that now equals another row's.
        renumbered = agreements.count(False) > min(1, agreements.count(True))
        alike = _ALIKE_IF_IDS_HOLD if any(agreements) else _ALIKE

        matches, doubtful = [], []
        for row, text, ids in zip(rows, by_text, by_id, strict=True):
            origin = self._by_hash.get(row.id)
            if origin is None and not renumbered and not (text and _same_id(text.id, row.id)):
                origin = _most_alike(row, ids, alike)
            if row.references and ids and not (origin or text):
                doubtful.append(row.id)
            matches.append(_match(row, origin, text))
        self._refuse_lost_letters(rows, matches, places)
        if doubtful:
            log.warning(
                "%s: %d labeled rows (the first has the id %r) differ from the pool's rows of the same id. "
                "They are trained on as they are, and the pool's rows can still be picked",
                *(name, len(doubtful), doubtful[0]),
            )
        return matches

    def _first_moved(
        self, rows: Sequence[Example], by_text: Sequence[Example | None], by_id: Sequence[list[Example]]
    ) -> int | None:
        """The first row that holds another row's text, unless renumbered ids can explain it."""
        ids, texts = {row.id for row in rows}, {_own_id(row) for row in rows}
        for at, (row, text) in enumerate(zip(rows, by_text, strict=True)):
            # The ids that we generate are hashes of the text, so nobody renumbers them.
            if row.id != _own_id(row) and row.id in texts and _own_id(row) in ids:
                return at
            origin = self._by_hash.get(row.id)
            if (
                origin
                and text
                and origin.content != text.content
                and _likeness(origin, row) < _ALIKE_IF_IDS_HOLD
            ):
                return at
        known = [at for at, found in enumerate(by_id) if len(found) == 1]
        originals, saved = [gist(by_id[at][0]) for at in known], [gist(rows[at]) for at in known]
        for before, after in zip(zip(*originals, strict=True), zip(*saved, strict=True), strict=False):
            if (moved := first_shuffled(before, after)) is not None:
                return known[moved]
        return None

    def _refuse_lost_letters(
        self, rows: Sequence[Example], matches: Sequence[Match], places: Sequence[str]
    ) -> None:
        """The pool can restore an input that the wrong encoding destroyed, but nothing restores a label."""
        pairs = list(zip(rows, matches, strict=True))
        wrong_encoding = any(is_garbled(match.example.input, row.input) for row, match in pairs)
        is_lost = has_lost_letters if wrong_encoding else looks_garbled
        for (row, match), place in zip(pairs, places, strict=True):
            if row.references and not match.origins and self._is_garbled(row):
                lost = "the text"
            elif any(map(is_lost, row.references)):
                lost = "the label"
            else:
                continue
            raise DataError(
                f"{place}: letters of {lost} have become question marks, as happens when a file is saved in "
                'the wrong encoding. Save the original again as .xlsx or "CSV UTF-8", or retype this row'
            )

    def _is_garbled(self, row: Example) -> bool:
        if not has_lost_letters(row.input):
            return False
        same_length = (example for example in self._by_id.values() if len(example.input) == len(row.input))
        return looks_garbled(row.input) or any(is_garbled(e.input, row.input) for e in same_length)

    def _with_text(self, row: Example) -> Example | None:
        found = self.duplicates(row)
        if not found and _is_cut(row.input):
            start = row.input.removesuffix(CUT_MARK).rstrip()
            found = [e for e in self._long if e.input.startswith(start) and e.answer == row.answer]
        return min(
            found,
            key=lambda e: (e.input != row.input, not _same_id(e.id, row.id), e.input, e.id),
            default=None,
        )

    def _with_id(self, identifier: str) -> list[Example]:
        """The rows that a spreadsheet may have given this id: 7 was 007, and 1.23457E+17 any of many."""
        if not (span := _span(identifier)):
            return [self._by_id[identifier]] if identifier in self._by_id else []
        first = bisect_left(self._numbered, span[0] - span[1], key=lambda pair: pair[0])
        last = bisect_right(self._numbered, span[0] + span[1], key=lambda pair: pair[0])
        return [self._by_id[original] for _, original in self._numbered[first:last]]


def _match(row: Example, by_id: Example | None, by_text: Example | None) -> Match:
    origins = tuple(origin for origin in (by_id, by_text) if origin)
    if not origins:
        return Match(row, ())
    origin = origins[0]
    if by_text:
        return Match(replace(by_text, id=origin.id, references=row.references), origins)
    text = origin.input if is_damaged(origin.input, row.input) else row.input
    answer = origin.answer if is_damaged(origin.answer or "", row.answer or "") else row.answer
    saved = dict(row.extras)
    extras = tuple(
        (name, before if is_damaged(before, saved.get(name, before)) else saved.get(name, before))
        for name, before in origin.extras
    )
    start = origin.answer_start if (text, answer) == (origin.input, origin.answer) else None
    return Match(Example(origin.id, text, row.references, answer, start, extras), origins)


def gist(example: Example) -> tuple[str, ...]:
    return tuple(map(plain, example.content))


def _own_id(example: Example) -> str:
    return row_id(example.input, example.answer, example.extras)


def _most_alike(row: Example, candidates: Sequence[Example], threshold: float) -> Example | None:
    if len(candidates) > 1:  # a rounded id can stand for the whole pool
        candidates = [e for e in candidates if e.input[:8] == row.input[:8] or e.input[-8:] == row.input[-8:]]
    scored = [(_likeness(example, row), example) for example in candidates]
    likeness, best = max(scored, key=lambda pair: (pair[0], pair[1].id), default=(0, None))
    return best if likeness >= threshold else None


def _likeness(original: Example, saved: Example) -> float:
    def ratio(before: str, after: str) -> float:
        if _is_converted(before, after) or is_garbled(before, after):
            return 1.0
        if max(len(before), len(after)) <= 200:
            return SequenceMatcher(None, before.casefold(), after.casefold(), autojunk=False).ratio()
        # Words are quicker to compare. Scripts without spaces go by character.
        first, second = (_WORD.findall(text[:1000]) for text in (before, after))
        return SequenceMatcher(None, first, second, autojunk=False).ratio()

    return min(ratio(original.input, saved.input), ratio(original.answer or "", saved.answer or ""))
