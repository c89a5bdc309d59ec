"""How each row of one of our sheets was selected. Its key decides; without one, its cells must agree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from al4nlg.labeling.keys import A_STRATEGY, HOLDOUT, SELECTED_BY, UNIFORM, RowKey
from data_prep.errors import DataError
from data_prep.tables.table import name_key
from repro.strategies import BUILT_IN

_RETYPED_HOLDOUT = re.compile(r"h[oe]ld[\W_]*out|test", re.IGNORECASE)


@dataclass(frozen=True)
class Marks:
    """The cells that tell how a row was selected. A test row has neither a score nor a draft."""

    place: str
    key: RowKey | None
    named: str | None  # its `selected_by`, or None if the sheet has no such column
    has_score: bool
    has_draft: bool
    is_editable: bool  # whether it is a row of ours in a spreadsheet, and not added there or given as JSON

    @property
    def is_bare(self) -> bool:
        return not (self.has_score or self.has_draft)

    @property
    def says_holdout(self) -> bool:
        named = self.named or ""
        is_retyped = self.key is None and self.is_bare and bool(_RETYPED_HOLDOUT.fullmatch(named))
        return is_retyped or name_key(named) == HOLDOUT

    @property
    def selected_by(self) -> str:
        way = HOLDOUT if self.says_holdout else self.named or A_STRATEGY * self.has_score
        if self.key and (self.key.selected_by != A_STRATEGY or way in UNIFORM):  # it cannot name its strategy
            return self.key.selected_by
        return way


def refuse_doubtful(rows: Sequence[Marks]) -> None:
    """Stop where a row that may be meant as a test row would be trained on."""
    # A mark that was left out of a sort is missing from a test row. Any other was typed on purpose.
    keyed = [row for row in rows if row.key and row.says_holdout != (row.selected_by == HOLDOUT)]
    if keyed and all(row.says_holdout for row in keyed):
        raise DataError(
            f"{keyed[0].place}: {SELECTED_BY!r} says {HOLDOUT!r}, but the row was not drawn as a test row. "
            "Empty that cell or, to hold the row out all the same, its row key"
        )
    has_keys = any(row.key for row in rows)  # then a row with neither a key nor a mark is the user's own
    unkeyed = [row for row in rows if row.is_editable and not row.key and (row.named or not has_keys)]
    if lost := _with_lost_marks(unkeyed):
        raise DataError(
            f"{lost[0].place} looks like a test row whose {SELECTED_BY!r} was deleted, changed or left out "
            f"of a sort ({len(lost)} in all). In a column of that name, write {HOLDOUT!r} for the test rows, "
            "which have no score and no draft, and 'random' or the strategy for the others"
        )


def _with_lost_marks(rows: Sequence[Marks]) -> list[Marks]:
    """We write one strategy's name into all rows but the test rows, or else leave the column out."""
    others = [row for row in rows if not row.says_holdout]
    bare = [row for row in others if row.is_bare]
    if any(row.says_holdout and not row.is_bare for row in rows):
        return bare
    if bare and bare[0].named is None:
        # Test rows come first. A single row without a draft is one for which the model wrote nothing.
        lead = len(bare) < len(rows) and rows[0].is_bare and rows[1].is_bare
        return bare if lead or any(row.has_score for row in rows) else []
    strategies = {*UNIFORM, *BUILT_IN, A_STRATEGY, *(row.named for row in others if not row.is_bare)}
    is_mixed = len({row.named for row in others}) > 1
    return [row for row in bare if not row.named or (is_mixed and row.named not in strategies)]
