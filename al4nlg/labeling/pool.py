"""The rows that can be labeled, and reading a sheet against them."""

import logging
from functools import cached_property

from al4nlg.labeling.labels import Entry, Sheet
from al4nlg.labeling.marks import DRAFT, DRAFT_BESIDE_THE_POOLS
from al4nlg.labeling.matching import Match, PoolIndex
from data_prep.errors import DataError
from data_prep.tables.cells import as_text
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
    def index(self) -> PoolIndex:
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
