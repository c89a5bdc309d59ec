"""Did a strategy beat random? A repetition gives one number, and their interval gives one of four outcomes.

Figure 1's test has no say here: it takes the rounds of one run as independent, and they are not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paper_figures.names import NOT_RUN, RANDOM
from paper_figures.results import Dataset, Results
from paper_figures.stats.baselines import copy_scores
from paper_figures.stats.comparisons import DECIMALS, differences, significance
from paper_figures.stats.estimators import ALPHA, MIN_REPETITIONS, Floats, IntervalRule, t_interval

BETTER, WORSE, NO_USEFUL_GAIN, UNDECIDED = "better", "worse", "no useful gain", "undecided"
# Why a comparison is undecided.
TOO_FEW, NOTHING_GAINED, NO_MARGIN, TOO_WIDE = (
    f"under {MIN_REPETITIONS} repetitions",
    "no clear gain from training",
    "no zero-shot score",
    "the interval is too wide",
)
COLUMNS = (
    *("dataset", "strategy", "repetitions", "mean", "low", "high", "outcome", "repetitions_needed"),
    *("reason", "margin", "upper_bound", "confidence", "rounds"),
)


@dataclass(frozen=True, eq=False)
class Cell:
    """One strategy against random on one dataset."""

    dataset: Dataset
    strategy: str
    values: Floats  # each whole repetition's mean difference from random
    gains: Floats  # each whole repetition's mean gain from training on random's labels
    margin: float  # the smallest gain that matters
    rule: IntervalRule
    alpha: float  # of the interval
    bound_alpha: float  # of the one-sided upper bound

    @property
    def mean(self) -> float:
        return round(float(self.values.mean()), DECIMALS) if len(self.values) else math.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        return self.rule.interval(self.values, self.alpha)

    @property
    def upper_bound(self) -> float:
        return self.rule.upper_bound(self.values, self.bound_alpha)

    @cached_property
    def obstacle(self) -> str:
        """What leaves the comparison undecided, however narrow its interval is."""
        if len(self.values) < MIN_REPETITIONS:
            return TOO_FEW if len(self.values) else NOT_RUN
        sure_gain = round(t_interval(self.gains, 1 - 2 * ALPHA)[0], DECIMALS)  # a one-sided lower bound
        # A strategy may make training gain where random's labels do not.
        return NOTHING_GAINED if sure_gain + max(0, self.interval[0]) <= 0 else ""

    @cached_property
    def outcome(self) -> str:
        low, high = self.interval
        if self.obstacle:
            return UNDECIDED
        if low > 0 or high < 0:
            return BETTER if low > 0 else WORSE
        return NO_USEFUL_GAIN if self.upper_bound < self.margin else UNDECIDED

    @property
    def reason(self) -> str:
        if self.outcome != UNDECIDED:
            return ""
        return self.obstacle or (NO_MARGIN if math.isnan(self.margin) else TOO_WIDE)

    @property
    def repetitions_needed(self) -> int | None:
        """In all, for an undecided comparison to find a gain as large as the margin with 80% power."""
        if self.outcome != UNDECIDED:
            return None
        needed = self.rule.repetitions_needed(self.values, self.margin, self.alpha)
        if needed and self.obstacle == NOTHING_GAINED:  # training's own gain has to show too
            to_show = IntervalRule().repetitions_needed(self.gains, float(self.gains.mean()), 2 * ALPHA)
            return to_show and max(needed, to_show)
        return needed


def judge_cells(
    results: Results, datasets: Sequence[Dataset], strategies: Sequence[str], chances: int = 1
) -> list[Cell]:
    """The comparisons that one statement covers, with intervals that are corrected for their number.

    A statement that needs no useful gain in every cell needs no correction of the upper bounds. One that is
    content with some of the cells has several `chances` to be lucky, and is corrected for those.
    """
    rule = IntervalRule(results.settings.anytime_valid)
    alpha = ALPHA / max(len(datasets) * len(strategies), 1)
    cells = []
    for dataset in datasets:
        gains = training_gains(results, dataset)
        margin = results.settings.margin * float(gains.mean()) if gains.sum() > 0 else math.nan
        for strategy in strategies:
            values = whole_repetitions(differences(results, dataset, strategy))
            cells.append(Cell(dataset, strategy, values, gains, margin, rule, alpha, ALPHA / chances))
    return cells


def training_gains(results: Results, dataset: Dataset) -> Floats:
    """Random's mean gain in each repetition, over the better of two scores that take no label."""
    scores = results.by_repetition(dataset, RANDOM, [0, *results.compared_rounds(dataset)])
    for_free = np.maximum(scores[:, :1], copy_scores(results).get(dataset.name, -math.inf))
    return whole_repetitions(scores[:, 1:] - for_free)


def whole_repetitions(table: Floats) -> Floats:
    """[repetitions, rounds] -> the mean of each repetition that has every round."""
    whole = table[~np.isnan(table).any(axis=1)]
    return np.asarray(whole.mean(axis=1) if whole.size else [], float).round(DECIMALS)


def verdict_cells(results: Results) -> list[Cell]:
    """Every comparison of the study: "did anything beat random?" covers them all."""
    return judge_cells(results, results.by_task, results.compared)


def tabulate(cells: Sequence[Cell]) -> pd.DataFrame:
    rows = [
        (
            *(cell.dataset.name, cell.strategy, len(cell.values), cell.mean, *cell.interval, cell.outcome),
            *(cell.repetitions_needed, cell.reason, cell.margin, cell.upper_bound, 1 - cell.alpha),
            cell.dataset.rounds,
        )
        for cell in cells
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"repetitions_needed": "Int64"})


def outcomes(results: Results) -> pd.DataFrame:
    """The rows of `verdicts.csv`, with Figure 1's test beside them."""
    return tabulate(verdict_cells(results)).merge(significance(results), on=["dataset", "strategy"])
