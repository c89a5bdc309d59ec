"""Scores with intervals over the test rows, and the points of a learning curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from data_prep.examples import Example
from repro.metrics.metric import Metric, Score
from repro.models.learner import Floats

_BLOCKS = 30


class Point(NamedTuple):
    labeled: int
    score: float
    low: float  # the 95% interval
    high: float


@dataclass(frozen=True)
class JackknifeScore:
    """A score with its jackknife pseudo-values, whose spread is its uncertainty over the test rows."""

    value: float
    pseudo_values: Floats
    parts: Mapping[str, float] = field(default_factory=dict)  # what the value was computed from

    def __sub__(self, other: "JackknifeScore") -> "JackknifeScore":
        """Both were scored on the same rows, so the difference is paired."""
        return JackknifeScore(self.value - other.value, self.pseudo_values - other.pseudo_values)

    @property
    def interval(self) -> tuple[float, float]:
        from scipy.special import stdtrit

        count = len(self.pseudo_values)
        half = float(stdtrit(count - 1, 0.975) * self.pseudo_values.std(ddof=1) / np.sqrt(count))
        return self.value - half, self.value + half

    def __str__(self) -> str:
        low, high = self.interval
        decimals = 1 if high - low >= 0.5 or high == low else 3  # a user's metric may run from 0 to 1
        return f"{self.value:+.{decimals}f}, 95% interval {low:+.{decimals}f} to {high:+.{decimals}f}"


def label_counts(labeled: int, points: int) -> list[int]:
    """0, and then counts that double up to all labels."""
    return sorted({0, *(-(-labeled // 2**halvings) for halvings in range(points))})


def jackknife(
    name: str, metric: Metric, outputs: Sequence[str], test: Sequence[Example], groups: Sequence[int]
) -> JackknifeScore:
    """The jackknife suits any corpus score, and calls the metric 30 times where a bootstrap needs 1,000.

    `groups` numbers each row's group from 0. Rows that share a text are not independent, and leave together.
    """
    count = max(groups) + 1
    if name == "rouge_l":  # a mean, which can leave out each group at no cost
        scores = metric.each(outputs, test)
        whole = Score(float(scores.mean()), {}, "")
        without = (scores.sum() - np.bincount(groups, scores)) / (len(test) - np.bincount(groups))
    else:
        whole, count = metric.corpus(outputs, test), min(_BLOCKS, count)
        rests = ([row for row, group in enumerate(groups) if group % count != left] for left in range(count))
        without = np.array(
            [metric.corpus([outputs[r] for r in rest], [test[r] for r in rest]).value for rest in rests]
        )
    return JackknifeScore(whole.value, count * whole.value - (count - 1) * without, whole.parts)
