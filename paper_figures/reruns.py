"""When a rerun is accepted: it is the same experiment, no score is off, and the check could have failed."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

from repro.errors import StudyError
from repro.store.layout import Layout
from repro.store.provenance import differences, read_provenance


class Compared(Protocol):
    """A rerun's score beside the recorded one. `paper_figures.stats.reruns` does the statistics."""

    @property
    def dataset(self) -> str: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def is_equal(self) -> bool: ...
    @property
    def is_wrong(self) -> bool: ...
    @property
    def detects_training(self) -> bool: ...


def require_same_experiment(out: Path, record: Path, datasets: Collection[str]) -> None:
    if found := differences(read_provenance(Layout(record)), read_provenance(Layout(out)), datasets):
        raise StudyError(f"{out} is not the same experiment as {record}: {'; '.join(found)}")


def accept_rerun(out: Path, record: Path, comparisons: Sequence[Compared]) -> str:
    """Say what has been shown, or raise an error that says why the rerun is refused."""
    if not comparisons:
        raise StudyError(f"{out} and {record} have no finished job in common")
    if wrong := sum(each.is_wrong for each in comparisons):
        raise StudyError(f"{out} is no rerun of {record}: {wrong} of {len(comparisons)} means are off")
    if lacking := sorted({c.dataset for c in comparisons if math.isnan(c.tolerance) and not c.is_equal}):
        raise StudyError(f"too few repetitions to judge: the record has no spread on {', '.join(lacking)}")
    if not (judged := [each for each in comparisons if _can_be_judged(each)]):
        raise StudyError(
            "too few repetitions to judge: every tolerance is wider than what training gained. "
            "Rerun more repetitions, or another strategy or dataset."
        )
    message = f"Accepted: {len(judged)} of {len(comparisons)} means could be judged, and agree with {record}"
    if weak := sorted({each.dataset for each in comparisons} - {each.dataset for each in judged}):
        message += (
            f"\nThis says little about {', '.join(weak)}, where training gains less than the tolerance."
        )
    return message


def accept_round(comparison: Compared) -> None:
    if comparison.is_wrong:
        raise StudyError("the score is not the recorded one")
    if not _can_be_judged(comparison):
        raise StudyError(
            "this round cannot be judged: its score differs, and the record's repetitions are too few or too "
            "far apart to tell it from an untrained model's. Try a later round or another dataset."
        )


def _can_be_judged(comparison: Compared) -> bool:
    return comparison.is_equal or comparison.detects_training
