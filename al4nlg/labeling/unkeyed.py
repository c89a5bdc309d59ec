"""Finding rows in the pool without a key: those of older sheets, and of users' own files.

They are matched by their text first. An id counts only for a row whose text was changed, because users
renumber their ids and spreadsheets convert them.
"""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from al4nlg.labeling.annotation import Annotation
from al4nlg.labeling.damage import (
    ALIKE,
    ascii_part,
    has_lost_letters,
    is_cut,
    is_garbled,
    likeness,
    number_span,
    same_value,
)
from al4nlg.labeling.keys import HOLDOUT, RowKey, generated_id, text_key
from data_prep.examples import Example
from data_prep.tables.cells import CUT_MARK, EXCEL_CELL_LIMIT

log = logging.getLogger(__name__)

_ALIKE_IF_IDS_ARE_UNTESTED = 0.8  # where no other row of the file confirms that its ids are the pool's


class UnkeyedIndex:
    def __init__(self, by_id: Mapping[str, Example]) -> None:
        self._by_id, pool = by_id, by_id.values()
        self._by_generated_id = {generated_id(example): example for example in pool}
        self._numbered = sorted((span[0], e.id) for e in pool if (span := number_span(e.id)))
        self._long = [example for example in pool if len(example.input) > EXCEL_CELL_LIMIT // 8]
        self.with_id = cache(self._with_id)  # many rows may have been rounded to the same id
        self._by_skeleton: dict[tuple[int, str], list[str]] = {}
        for text in {example.input for example in pool if not example.input.isascii()}:
            self._by_skeleton.setdefault((len(text), ascii_part(text)), []).append(text)

    def with_generated_id(self, identifier: str) -> Example | None:
        """Such an id is a hash of the text, so nobody renumbers it, and it is as good as a key."""
        return self._by_generated_id.get(identifier)

    def _with_id(self, identifier: str) -> list[Example]:
        """The rows that a spreadsheet may have given this id: 7 was 007, and 1.23457E+17 any of many."""
        if not (span := number_span(identifier)):
            return [self._by_id[identifier]] if identifier in self._by_id else []
        first = bisect_left(self._numbered, span[0] - span[1], key=lambda pair: pair[0])
        last = bisect_right(self._numbered, span[0] + span[1], key=lambda pair: pair[0])
        return [self._by_id[original] for _, original in self._numbered[first:last]]

    def with_start(self, row: Example) -> list[Example]:
        """The rows that this one may have been cut from."""
        if not is_cut(row.input):
            return []
        start = row.input.removesuffix(CUT_MARK).rstrip()
        return [e for e in self._long if e.input.startswith(start) and e.answer == row.answer]

    def holds_garbled(self, text: str) -> bool:
        """Whether the text is one of the pool's, with letters lost."""
        originals = self._by_skeleton.get((len(text), ascii_part(text)), ())
        return has_lost_letters(text) and any(is_garbled(original, text) for original in originals)

    def origins(
        self,
        name: str,
        rows: Sequence[Annotation],
        known: Sequence[Example | None],
        by_text: Sequence[Example | None],
    ) -> list[Example | None]:
        """Fill the gaps in `known`. All of a file's rows are needed: they show whether its ids still hold."""
        by_id = [self.with_id(row.example.id) for row in rows]
        agreements = [
            same_value(text.id, row.example.id) or ids[0].content == text.content
            for row, text, ids in zip(rows, by_text, by_id, strict=True)
            if text and ids and row.example.id not in self._by_generated_id
        ]
        # One disagreement among agreeing rows is a corrected text that now equals another row's.
        renumbered = agreements.count(False) > min(1, agreements.count(True))
        alike = ALIKE if any(agreements) else _ALIKE_IF_IDS_ARE_UNTESTED

        origins, doubtful = [], []
        for row, origin, text, ids in zip(rows, known, by_text, by_id, strict=True):
            if origin is None and not renumbered and not (text and same_value(text.id, row.example.id)):
                origin = _most_alike(row.example, ids, alike)
            if row.is_answered and ids and not (origin or text):
                doubtful.append(row.example.id)
            origins.append(origin or text)
        if doubtful:
            log.warning(
                "%s: %d labeled rows (the first has the id %r) differ from the pool's rows of the same id. "
                "They are trained on as they are, and the pool's rows can still be picked",
                *(name, len(doubtful), doubtful[0]),
            )
        return origins


def linked(annotations: Sequence[Annotation]) -> list[Annotation]:
    """Where no pool has a row, its corrected text gets the key of the original in another file."""
    by_id: dict[str, list[Annotation]] = {}
    for annotation in annotations:
        if annotation.origin is None:
            by_id.setdefault(annotation.example.id, []).append(annotation)
    originals = {identifier: min(same, key=_original_first) for identifier, same in by_id.items() if same[1:]}

    def with_key(row: Annotation) -> Annotation:
        first = originals.get(row.example.id)
        if row.origin or row.key or first is None or first.original_key == row.original_key:
            return row
        if row.example.id != generated_id(first.example):
            # Users' tables may each count from 1, so their ids only help to keep a test row out of training.
            is_trusted = (row.is_ours and first.is_ours) or HOLDOUT in (row.selected_by, first.selected_by)
            is_alike = is_trusted and likeness(first.example, row.example) >= _ALIKE_IF_IDS_ARE_UNTESTED
            if row.table == first.table or not is_alike:
                return row
        return replace(row, key=RowKey.of(first.original_key, row.example.id, row.selected_by))

    return [*map(with_key, annotations)]


def _original_first(row: Annotation) -> tuple[object, ...]:
    is_generated = row.example.id == generated_id(row.example)
    return not is_generated, row.key is None, row.selected_by == HOLDOUT, text_key(row.example)


def _most_alike(row: Example, candidates: Sequence[Example], threshold: float) -> Example | None:
    if len(candidates) > 1:  # a rounded id can stand for the whole pool
        candidates = [e for e in candidates if e.input[:8] == row.input[:8] or e.input[-8:] == row.input[-8:]]
    scored = [(likeness(example, row), example) for example in candidates]
    score, best = max(scored, key=lambda pair: (pair[0], pair[1].id), default=(0, None))
    return best if score >= threshold else None
