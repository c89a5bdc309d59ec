"""Refusing test rows that a strategy picked, or whose labels the model had a hand in."""

from collections.abc import Collection, Sequence
from pathlib import Path

from al4nlg.labeling.files import is_replaceable
from al4nlg.labeling.keys import draft_check
from al4nlg.labeling.prediction import COLUMNS, OUTPUT
from al4nlg.labeling.sheets import Sheet
from al4nlg.labeling.state import SettledRow
from repro.errors import SettingsError

_ADVICE = "Pass them with --labeled only, and test on rows from `select --holdout 50`"


def refuse_picked(name: str, tests: Sequence[SettledRow], training: Sequence[SettledRow]) -> None:
    """A copy without our columns shows itself by having mostly the same rows as a sheet."""
    keys = {key for row in tests for key in row.keys}
    copied = [row.strategy for row in training if row.strategy and not keys.isdisjoint(row.keys)]
    marked = [row.strategy for row in tests if row.strategy]
    if biased := marked or (copied if len(copied) > len(tests) / 2 else []):
        raise SettingsError(
            f"{name}: {len(biased)} of its rows were picked by {min(biased)}, so they are a biased test set. "
            + _ADVICE
        )


def refuse_drafted(name: str, tests: Sequence[SettledRow], drafts: Collection[tuple[str, str]] = ()) -> None:
    """An edited draft counts too: what is left of it is still the model's own text.

    `drafts` pairs a row's key with the `draft_check` of a draft for it, or of a label made from one.
    """
    copied = [
        row
        for row in tests
        if any((key, draft_check(text)) in drafts for key in row.keys for text in row.example.references)
    ]
    marked = [row for row in tests if row.had_draft]
    if drafted := marked or (copied if len(copied) > len(tests) / 2 else []):
        raise SettingsError(
            f"{name}: {len(drafted)} rows (such as the id {drafted[0].example.id!r}) were labeled from the "
            f"model's drafts, so it would be scored against its own text. {_ADVICE}"
        )


def refuse_predictions(files: Sequence[Path], sheet: Sheet) -> None:
    """What `predict` wrote is a draft. Its columns show that, or else that the file is as we wrote it."""
    header = sheet.table.header
    is_target = any(header[x] == OUTPUT for x in sheet.layout.targets)
    if is_target and (set(header).issuperset(COLUMNS) or any(map(is_replaceable, files))):
        raise SettingsError(
            f"{sheet.table.name}: `predict` wrote the column {OUTPUT!r}, so the model would be scored "
            "against its own text. Test on rows from `select --holdout 50`"
        )
