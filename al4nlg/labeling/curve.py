"""A learning curve with intervals over the test rows, and what it says about labeling more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from data_prep.examples import Example
from paper_figures.names import metric_title
from repro.copying import TrainingGain
from repro.metrics.metric import Metric, Score
from repro.models.learner import Floats

Verdict = Literal["not helped", "rising", "flat", "too few test rows"]

FEWEST_TEST_ROWS = 20
USEFUL_GAIN = 0.2  # as a share of the untouched model's score. A gain this large must be ruled out.
STILL_RISING = 0.05  # the last doubling of the labels must bring this share of the whole gain,
FLATTENED = 0.25  # or be shown to bring less than this share
_BLOCKS = 30
_NEVER_NEGATIVE = ("bleu", "rouge_l", "chrf")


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


@dataclass(frozen=True)
class Evaluation:
    metric: str
    test_rows: int
    curve: list[Point]  # the first point is the untouched model
    copy: Point  # the baseline that returns each input as it is
    verdict: Verdict
    sentence: str  # the verdict in words
    against_copy: str  # how the last model compares with the baseline

    def __str__(self) -> str:
        named = [(str(point.labeled), point) for point in self.curve] + [("copy", self.copy)]
        rows = [f"{name:>7}  {p.score:7.2f}  {p.low:.2f} to {p.high:.2f}" for name, p in named]
        title = f"{self.metric} on {self.test_rows} test rows"
        return "\n".join([title, " labels    score  95% interval", *rows, self.against_copy, self.sentence])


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


def judge(name: str, test_rows: int, curve: dict[int, JackknifeScore], copy: JackknifeScore) -> Evaluation:
    def point(labeled: int, score: JackknifeScore) -> Point:
        low, high = score.interval
        return Point(labeled, score.value, max(low, 0.0) if name in _NEVER_NEGATIVE else low, high)

    lead = curve[max(curve)] - copy
    low, high = lead.interval
    comparison = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    stages = (curve[0], curve[max(curve)], copy)
    gain = TrainingGain.of([stage.value for stage in stages], [stage.parts for stage in stages])
    return Evaluation(
        *(name, test_rows, [point(*item) for item in curve.items()], point(0, copy)),
        *_verdict(curve, test_rows),
        " ".join(
            [f"The model is {comparison} copying the input ({lead}).", *gain.cautions(metric_title(name))]
        ),
    )


def _verdict(curve: dict[int, JackknifeScore], test_rows: int) -> tuple[Verdict, str]:
    *_, fewer, most = curve
    gain, recent = curve[most] - curve[0], curve[most] - curve[fewer]
    whole = f"{most} labels changed the untouched model's score by {gain}"
    lately = f"going from {fewer} to {most} labels changed the score by {recent}"
    too_few = f"There are too few test rows ({test_rows}) to tell"
    if test_rows < FEWEST_TEST_ROWS:
        return "too few test rows", f"{too_few} whether the labels have helped. Hold out 50 or more."
    if gain.interval[0] <= 0:
        if gain.interval[1] > USEFUL_GAIN * abs(curve[0].value):
            return "too few test rows", f"{too_few} whether the labels have helped: {whole}. Hold out more."
        advice = "Label more, or try a higher learning rate or a larger model."
        return "not helped", f"The labels have not helped yet, or only a little: {whole}. {advice}"
    if recent.interval[0] > 0 and recent.value >= STILL_RISING * gain.value:
        return "rising", f"The curve is still rising: {lately}. More labels should help."
    if recent.interval[1] < FLATTENED * gain.value:
        return "flat", f"The curve has flattened: {lately}. More labels are unlikely to help much."
    return (
        "too few test rows",
        f"{too_few} whether the curve is still rising: the labels have helped ({gain}), but {lately}. "
        "Hold out more.",
    )
