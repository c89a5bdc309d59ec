"""Arrays in, numbers out."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from repro.settings import MIN_REPETITIONS

Floats = NDArray[np.float64]

ALPHA = 0.05
EXACT_UP_TO = 50
RESAMPLES = 10_000
SEED = 0
MOST_REPETITIONS = 10_000
POWER = 0.8
PRIOR_PRECISION = 0.25  # the anytime-valid test is tuned for gains of about two standard deviations


def wilcoxon_p(differences: Floats) -> float:
    """The one-sided signed-rank test that differences tend to be positive (appendix A.4)."""
    nonzero = differences[differences != 0]
    if not len(nonzero):
        return 1.0
    # Named, because SciPy's own choice has changed between versions.
    method = "exact" if len(nonzero) <= EXACT_UP_TO else "approx"
    return float(stats.wilcoxon(nonzero, alternative="greater", correction=False, method=method).pvalue)


def can_reach_significance(pairs: int, comparisons: int) -> bool:
    """Whether the signed-rank test would be significant for a strategy that won every pair."""
    return comparisons * 0.5**pairs < ALPHA


@dataclass(frozen=True)
class Estimate:
    """The mean of some fixed groups' means. Only the values within each group are a random sample."""

    mean: float
    variances: tuple[float, ...]  # NaN for a group of fewer than two values
    counts: tuple[int, ...]

    @classmethod
    def of(cls, *groups: Floats) -> "Estimate":
        means = [float(each.mean()) if len(each) else math.nan for each in groups]
        variances = (float(each.var(ddof=1)) if len(each) > 1 else math.nan for each in groups)
        return cls(sum(means) / len(means) if means else math.nan, (*variances,), (*map(len, groups),))

    @property
    def repetitions(self) -> int:
        """Those that every group has."""
        return min(self.counts, default=0)

    @property
    def error(self) -> float:
        return math.sqrt(sum(self._squared_errors)) / len(self.counts)

    @property
    def size(self) -> float:
        """That of one sample with as many degrees of freedom, by Welch and Satterthwaite."""
        if not (total := sum(self._squared_errors)):
            return self.repetitions
        pairs = zip(self._squared_errors, self.counts, strict=True)
        return round(1 + 1 / sum((square / total) ** 2 / (count - 1) for square, count in pairs), 8)

    @property
    def _squared_errors(self) -> list[float]:
        return [variance / count for variance, count in zip(self.variances, self.counts, strict=True)]


@dataclass(frozen=True)
class IntervalRule:
    """Intervals for a mean over repetitions: Student's t, or ones that hold however often we look.

    The second kind is the scale-invariant mixture of Wang and Ramdas (arXiv 2310.03722).
    """

    anytime_valid: bool = False

    def critical_value(self, count: float, alpha: float) -> float:
        """How many standard errors a two-sided interval reaches. NaN if `count` values give no interval."""
        if not self.anytime_valid:
            # SciPy's releases differ in the eleventh digit, which shows in the bytes of a PDF.
            return round(float(special.stdtrit(count - 1, 1 - alpha / 2)), 8)
        # Their martingale reaches 1 / alpha where t^2 / (t^2 + count - 1) equals this share.
        weight = count + PRIOR_PRECISION
        share = (1 - (alpha**2 * PRIOR_PRECISION / weight) ** (1 / count)) * weight / count
        return math.sqrt((count - 1) * share / (1 - share)) if share < 1 else math.nan

    def interval(self, estimate: Estimate, alpha: float) -> tuple[float, float]:
        if estimate.repetitions < 2:
            return math.nan, math.nan
        reach = self.critical_value(estimate.size, alpha) * estimate.error
        return estimate.mean - reach, estimate.mean + reach

    def upper_bound(self, estimate: Estimate, alpha: float) -> float:
        """One-sided. The mixture is two-sided by nature, so its bound errs on the safe side."""
        return self.interval(estimate, alpha if self.anytime_valid else 2 * alpha)[1]

    def repetitions_needed(self, estimate: Estimate, gain: float, alpha: float) -> int | None:
        """How many in each group, and more than now, put the interval above 0 with 80% power at `gain`."""
        if estimate.repetitions < 2 or not gain > 0:
            return None

        def suffices(count: int) -> bool:
            larger = replace(estimate, counts=(count,) * len(estimate.counts))
            critical = self.critical_value(larger.size, alpha)
            # SciPy gives no number that far out.
            if math.isnan(critical) or gain > 100 * larger.error * math.sqrt(count):
                return not math.isnan(critical)
            return bool(stats.nct.sf(critical, larger.size - 1, gain / larger.error) >= POWER)

        counts = range(max(MIN_REPETITIONS, estimate.repetitions + 1), MOST_REPETITIONS + 1)
        index = bisect_left(counts, True, key=suffices)
        return counts[index] if index < len(counts) else None


def t_interval(values: Floats, confidence: float) -> tuple[float, float]:
    """The two-sided interval for the mean; one value has none."""
    return IntervalRule().interval(Estimate.of(values), 1 - confidence)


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
