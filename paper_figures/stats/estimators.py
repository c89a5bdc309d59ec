"""Arrays in, numbers out."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]

ALPHA = 0.05
EXACT_UP_TO = 50
RESAMPLES = 10_000
SEED = 0


def wilcoxon_p(differences: Floats) -> float:
    """The one-sided signed-rank test that differences tend to be positive (appendix A.4)."""
    nonzero = differences[differences != 0]
    if not len(nonzero):
        return 1.0
    # Named, because SciPy's own choice has changed between versions.
    method = "exact" if len(nonzero) <= EXACT_UP_TO else "approx"
    return float(stats.wilcoxon(nonzero, alternative="greater", correction=False, method=method).pvalue)


def t_interval(values: Floats, confidence: float) -> tuple[float, float]:
    """The two-sided interval for the mean; one value has none."""
    if len(values) < 2:
        return math.nan, math.nan
    reach = stats.t.ppf((1 + confidence) / 2, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - reach), float(values.mean() + reach)


def bootstrap_band(samples: Floats) -> Floats:
    """The 95% percentile interval for the mean of each column: (repetitions, points) -> (2, points).

    NaN marks a missing value. A column's interval depends on its own values alone, and needs two of them.
    """
    ordered = np.sort(samples, axis=0)  # NaN sorts last
    sizes = np.isfinite(samples).sum(axis=0)
    band = np.full((2, samples.shape[1]), np.nan)
    for size in np.unique(sizes[sizes > 1]):
        # Unlike Generator, RandomState promises the same stream in every NumPy version.
        draws = np.random.RandomState(SEED).randint(size, size=(size, RESAMPLES))
        columns = ordered[:, sizes == size]
        means = sum(columns[draw] for draw in draws) / size
        band[:, sizes == size] = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    return band
