"""Finding a labeled row in the pool again, after a person has edited it in a spreadsheet.

Rows are matched by their text first. An id counts only for a row whose text was changed, because users
renumber their ids and spreadsheets convert them.
"""

import logging
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from al4nlg.labeling.damage import first_shuffled, has_lost_letters, is_garbled, looks_garbled
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.tables.cells import CUT_MARK, EXCEL_CELL_LIMIT, excel_length, unspell
from data_prep.tables.columns import row_id

log = logging.getLogger(__name__)

# How alike an edited text and its original must be: less so if the sheet's other rows confirm its ids.
_ALIKE, _ALIKE_IF_IDS_HOLD = 0.8, 0.6
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?\d+(?:[.,](?P<decimals>\d+))?(?:e(?P<exponent>[+-]?0?\d{1,2}))?", re.IGNORECASE)
_WORD = re.compile(r"[^\s\u0e00-\U0010ffff]+|\S")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTIBLE = re.compile(rf"true|false|(?=.*\d)(?:[\d\We]|[ap]m|(?:{_MONTHS})[a-z]{{0,6}}\b){{1,40}}", re.I)


@dataclass(frozen=True)
class Match:
    example: Example  # to train on: the pool's text, unless a person has edited it
    origins: tuple[Example, ...]  # the pool's rows that it labels, the one it came from first

    @property
    def origin(self) -> Example:
        return (*self.origins, self.example)[0]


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


def plain(text: str) -> str:
    """The text without what saving it can change."""
    text = unicodedata.normalize("NFC", unspell(text))
    return " ".join((text if text.isprintable() else _INVISIBLE.sub("", text)).split()).lstrip("' ")


def is_damaged(original: str, saved: str) -> bool:
    """Whether a spreadsheet explains the difference between the two, so that it is not a person's edit."""
    return _is_cut(saved) or _is_converted(original, saved) or is_garbled(original, saved)


def looks_converted(text: str) -> bool:
    """Whether the text is a number, a date or a truth value in the form that a spreadsheet gives it."""
    return len(text) <= 40 and bool(_CONVERTIBLE.fullmatch(text))


def _own_id(example: Example) -> str:
    return row_id(example.input, example.answer, example.extras)


def _span(identifier: str) -> tuple[float, float] | None:
    """A numeric id's value, and how far rounding to its own digits or to Excel's 15 may have moved it."""
    if len(identifier) > 100 or not (number := _NUMBER.fullmatch(identifier)):
        return None
    value = float(identifier.replace(",", "."))
    last_digit = int(number["exponent"] or 0) - len(number["decimals"] or "")
    return value, max(abs(value) * 1e-14, 10.0**last_digit / 2 if last_digit > 0 else 0)


def _same_id(original: str, saved: str) -> bool:
    before, after = _span(original), _span(saved)
    return abs(before[0] - after[0]) <= after[1] if before and after else original == saved


def _is_cut(text: str) -> bool:
    """Whether we or a spreadsheet cut the text. Spaces at the cut may have been dropped since."""
    return text.endswith(CUT_MARK) or EXCEL_CELL_LIMIT - 50 < excel_length(text) <= EXCEL_CELL_LIMIT


def _is_converted(original: str, saved: str) -> bool:
    """Whether a spreadsheet took the text for a number, a date or a truth value, as it does 007 and 1/2."""
    if _span(original) and _span(saved) and "," not in original:  # 1,000 may be either a thousand or one
        return _same_id(original, saved)
    return looks_converted(original) and looks_converted(saved)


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
