"""A test of the tests: how often do they call two random strategies different?

The two are exchangeable, so the study in which any repetitions had their names swapped was as likely as the
one that was run. Those studies have real noise, with its correlation between rounds, and no true difference.
"""

from itertools import product

import numpy as np
import pandas as pd

from paper_figures.names import RANDOM_AGAIN
from paper_figures.results import Results
from paper_figures.stats.comparisons import differences
from paper_figures.stats.estimators import ALPHA, SEED, Estimate, Floats, IntervalRule, wilcoxon_p
from paper_figures.stats.outcomes import whole_repetitions
from repro.errors import MissingResultsError
from repro.settings import MIN_REPETITIONS

ALL_SWAPS_UP_TO = 10  # repetitions; more have a sample of as many swaps
COLUMNS = (
    *("dataset", "strategy", "repetitions", "wilcoxon", "interval"),
    *("swaps", "wilcoxon_share", "interval_share"),
)


def false_alarms(results: Results) -> pd.DataFrame:
    """Whether each test calls the two different as they were run, and in what share of the swaps."""
    rule, rows = IntervalRule(results.anytime_valid), []
    for dataset, label in product(results.by_task, results.labels_of(RANDOM_AGAIN)):
        table = differences(results, dataset, label)
        table = table[~np.isnan(table).any(axis=1)]
        if len(table) >= MIN_REPETITIONS and table.size:
            swapped = [_called_different(table * signs[:, None], rule) for signs in _swaps(len(table))]
            as_run, shares = _called_different(table, rule), np.mean(swapped, axis=0)
            rows.append((dataset.name, label, len(table), *as_run, len(swapped), *shares))
    if not rows:
        raise MissingResultsError(f"it needs {MIN_REPETITIONS} repetitions of random and {RANDOM_AGAIN}")
    return pd.DataFrame(rows, columns=COLUMNS)


def _called_different(table: Floats, rule: IntervalRule) -> tuple[bool, bool]:
    """By the signed-rank test over [repetitions, rounds], and by the interval over repetitions."""
    low, high = rule.interval(Estimate.of(whole_repetitions(table)), ALPHA)
    return min(wilcoxon_p(table.ravel()), wilcoxon_p(-table.ravel())) < ALPHA / 2, low > 0 or high < 0


def _swaps(repetitions: int) -> Floats:
    """[swaps, repetitions]: -1 where the names are swapped."""
    if repetitions <= ALL_SWAPS_UP_TO:
        return np.array(list(product((1.0, -1.0), repeat=repetitions)))
    return np.random.RandomState(SEED).choice((1.0, -1.0), (2**ALL_SWAPS_UP_TO, repetitions))
