"""Did a strategy beat random? A repetition gives one number, and their interval gives one of four outcomes.

Figure 1's test has no say here: it takes the rounds of one run as independent, and they are not.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paper_figures.names import NOT_RUN, RANDOM
from paper_figures.results import Dataset, Results
from paper_figures.stats.baselines import copy_scores
from paper_figures.stats.comparisons import DECIMALS, differences, significance
from paper_figures.stats.estimators import ALPHA, Estimate, Floats, IntervalRule, t_interval
from repro.settings import MIN_REPETITIONS

BETTER, WORSE, NO_USEFUL_GAIN, UNDECIDED = "better", "worse", "no useful gain", "undecided"
# Why a comparison is undecided.
TOO_FEW, NOTHING_GAINED, NO_MARGIN, TOO_WIDE = (
    f"under {MIN_REPETITIONS} repetitions",
    "no clear gain from training",
    "no zero-shot score",
    "the interval is too wide",
)
_NUMBERS = (
    *("repetitions", "mean", "low", "high", "outcome", "repetitions_needed"),
    *("reason", "margin", "upper_bound", "confidence"),
)


@dataclass(frozen=True)
class Standard:
    """How strictly the comparisons of one statement are judged."""

    rule: IntervalRule
    alpha: float  # of the interval
    bound_alpha: float  # of the one-sided upper bound
    planned: int  # repetitions. With more, the intervals have to be anytime-valid.

    @classmethod
    def of(cls, results: Results, comparisons: int, chances: int = 1) -> "Standard":
        rule = IntervalRule(results.anytime_valid)
        return cls(rule, ALPHA / max(comparisons, 1), ALPHA / chances, results.repetitions)


@dataclass(frozen=True, eq=False)
class Verdict(ABC):
    """One strategy against random."""

    strategy: str
    margin: float  # the smallest gain that matters
    standard: Standard

    @property
    @abstractmethod
    def estimate(self) -> Estimate: ...

    @property
    @abstractmethod
    def parts(self) -> Floats:
        """The numbers whose mean is judged."""

    @property
    @abstractmethod
    def obstacle(self) -> str:
        """What leaves the comparison undecided, however narrow its interval is."""

    @property
    def repetitions(self) -> int:
        return self.estimate.repetitions

    @property
    def has_enough_repetitions(self) -> bool:
        return self.repetitions >= MIN_REPETITIONS

    @property
    def mean(self) -> float:
        return round(self.estimate.mean, DECIMALS)

    @cached_property
    def interval(self) -> tuple[float, float]:
        if not self.has_enough_repetitions:
            return math.nan, math.nan
        return self.standard.rule.interval(self.estimate, self.standard.alpha)

    @property
    def upper_bound(self) -> float:
        if not self.has_enough_repetitions:
            return math.nan
        return self.standard.rule.upper_bound(self.estimate, self.standard.bound_alpha)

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

    @cached_property
    def repetitions_needed(self) -> int | None:
        """In all, for an undecided comparison to find a gain as large as the margin with 80% power."""
        if self.outcome != UNDECIDED or not self.has_enough_repetitions:
            return None
        needed = self._needed_by(self.standard.rule)
        is_planned = needed is None or needed <= self.standard.planned
        return needed if is_planned else self._needed_by(IntervalRule(anytime_valid=True))

    def _needed_by(self, rule: IntervalRule) -> int | None:
        return rule.repetitions_needed(self.estimate, self.margin, self.standard.alpha)

    @property
    def numbers(self) -> tuple[object, ...]:
        return (
            *(self.repetitions, self.mean, *self.interval, self.outcome, self.repetitions_needed),
            *(self.reason, self.margin, self.upper_bound, 1 - self.standard.alpha),
        )


@dataclass(frozen=True, eq=False)
class Cell(Verdict):
    """On one dataset, in its metric's points."""

    dataset: Dataset
    values: Floats  # each whole repetition's mean difference from random
    gains: Floats  # each whole repetition's mean gain from training on random's labels

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate.of(self.values)

    @property
    def parts(self) -> Floats:
        return self.values

    @cached_property
    def sure_gain(self) -> float:
        """A one-sided lower bound of training's gain."""
        return round(t_interval(self.gains, 1 - 2 * ALPHA)[0], DECIMALS)

    @cached_property
    def obstacle(self) -> str:
        if not self.has_enough_repetitions:
            return TOO_FEW if self.repetitions else NOT_RUN
        # A strategy may make training gain where random's labels do not.
        return NOTHING_GAINED if self.sure_gain + max(0, self.interval[0]) <= 0 else ""

    def _needed_by(self, rule: IntervalRule) -> int | None:
        needed = super()._needed_by(rule)
        if needed and self.obstacle == NOTHING_GAINED:  # training's own gain has to show too
            gain = Estimate.of(self.gains)
            to_show = IntervalRule().repetitions_needed(gain, gain.mean, 2 * ALPHA)
            return to_show and max(needed, to_show)
        return needed


@dataclass(frozen=True, eq=False)
class Overall(Verdict):
    """Across the datasets on which training gains, in percent of each one's gain."""

    cells: Sequence[Cell]  # the strategy's, on all datasets

    @cached_property
    def counted(self) -> list[Cell]:
        """Random's scores alone choose these, so all strategies have the same datasets."""
        return [cell for cell in self.cells if len(cell.gains) >= MIN_REPETITIONS and cell.sure_gain > 0]

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate.of(*self._shares)

    @property
    def parts(self) -> Floats:
        return np.array([shares.mean() for shares in self._shares if len(shares)])

    @cached_property
    def obstacle(self) -> str:
        if self.has_enough_repetitions:
            return ""
        if not any(cell.repetitions for cell in self.counted or self.cells):
            return NOT_RUN
        if self.counted or not any(cell.has_enough_repetitions for cell in self.cells):
            return TOO_FEW
        return NOTHING_GAINED if any(len(cell.gains) for cell in self.cells) else NO_MARGIN

    @property
    def _shares(self) -> list[Floats]:
        return [100 * cell.values / cell.gains.mean() for cell in self.counted]


def judge_cells(
    results: Results, datasets: Sequence[Dataset], strategies: Sequence[str], chances: int = 1
) -> list[Cell]:
    """The comparisons that one statement covers, with intervals that are corrected for their number.

    A statement that needs no useful gain in every cell needs no correction of the upper bounds. One that is
    content with some of the cells has several `chances` to be lucky, and is corrected for those.
    """
    standard, cells = Standard.of(results, len(datasets) * len(strategies), chances), []
    for dataset in datasets:
        gains = training_gains(results, dataset)
        margin = results.settings.margin * float(gains.mean()) if gains.sum() > 0 else math.nan
        for strategy in strategies:
            values = whole_repetitions(differences(results, dataset, strategy))
            cells.append(Cell(strategy, margin, standard, dataset, values, gains))
    return cells


def overall_verdicts(results: Results) -> list[Overall]:
    """The paper's question. Cells that are each corrected for all others would hide a small gain in all."""
    cells, standard = verdict_cells(results), Standard.of(results, len(results.compared))
    margin = 100 * results.settings.margin
    return [
        Overall(strategy, margin, standard, [cell for cell in cells if cell.strategy == strategy])
        for strategy in results.compared
    ]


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
    rows = [(cell.dataset.name, cell.strategy, *cell.numbers, cell.dataset.rounds) for cell in cells]
    return _frame(rows, ["dataset", "strategy", *_NUMBERS, "rounds"])


def tabulate_overall(verdicts: Sequence[Overall]) -> pd.DataFrame:
    rows = [(each.strategy, len(each.counted), *each.numbers) for each in verdicts]
    return _frame(rows, ["strategy", "datasets", *_NUMBERS])


def _frame(rows: Sequence[tuple[object, ...]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns).astype({"repetitions_needed": "Int64"})


def outcomes(results: Results) -> pd.DataFrame:
    """The rows of `verdicts.csv`, with Figure 1's test beside them."""
    return tabulate(verdict_cells(results)).merge(significance(results), on=["dataset", "strategy"])
