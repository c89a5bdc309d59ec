"""How many examples a strategy has the model read in one round. The cost estimates are built on this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from repro.strategies.beyond_the_paper import SHORTLIST

Signal = Literal["embed", "generate", "entropy", "sample"]  # log-probabilities cost what entropies do


@dataclass(frozen=True)
class RoundSize:
    pool: int
    unlabeled: int
    batch: int
    settings: Mapping[str, Any]  # the study's keys, and over them the strategy's own parameters


Reads = Mapping[Signal, Callable[[RoundSize], int]]


def pool(size: RoundSize) -> int:
    return size.pool


def unlabeled(size: RoundSize) -> int:
    return size.unlabeled


def unlabeled_once_trained(size: RoundSize) -> int:
    return size.unlabeled if size.unlabeled < size.pool else 0


def shortlists(size: RoundSize) -> int:
    return min(
        size.unlabeled, int(size.settings.get("shortlist", SHORTLIST)) * (size.batch - size.batch // 2)
    )


def candidates(size: RoundSize) -> int:
    """An upper bound: MC Dropout stops sampling most candidates before their last pass."""
    return min(size.unlabeled, size.settings["mc_candidates"] or size.unlabeled)
