"""What `evaluate` returns and prints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from al4nlg.labeling.curve import JackknifeScore, Point
from al4nlg.labeling.verdict import Evidence, Step, Verdict, verdict_on
from paper_figures.names import metric_title
from repro.copying import TrainingGain

_NEVER_NEGATIVE = ("bleu", "rouge_l", "chrf", "sari")


class Comparison(NamedTuple):
    """A baseline or another system, on the same test rows."""

    name: str
    score: Point
    lead: JackknifeScore  # the model's, which is paired

    @property
    def outcome(self) -> str:
        low, high = self.lead.interval
        return "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"

    def __str__(self) -> str:
        return f"The model is {self.outcome} {self.name}, which scores {self.score.score:.2f} ({self.lead})."


class ScoredOutput(NamedTuple):
    """A row of `outputs.csv`."""

    id: str
    input: str
    reference: str  # the first
    untouched: str
    output: str
    score: float | None  # None if the metric cannot score a single row


@dataclass(frozen=True)
class Evaluation:
    metric: str
    test_rows: int
    curve: list[Point]  # the first point is the untouched model
    comparisons: list[Comparison]  # the first is the baseline that returns each input as it is
    copied: float  # the share of outputs that repeat an input which its label changes
    cautions: list[str]
    verdict: Verdict
    sentence: str  # the verdict in words
    step: Step | None = None
    outputs: list[ScoredOutput] = field(default_factory=list, repr=False)  # worst first
    others: list["Evaluation"] = field(default_factory=list)  # by the further metrics

    @classmethod
    def of(cls, evidence: Evidence, systems: Mapping[str, JackknifeScore]) -> "Evaluation":
        def point(labeled: int, score: JackknifeScore) -> Point:
            low, high = score.interval
            return Point(labeled, score.value, max(low, 0.0) if name in _NEVER_NEGATIVE else low, high)

        name, curve = evidence.metric, evidence.curve
        stages = (curve[0], last := curve[max(curve)], evidence.copy)
        gain = TrainingGain.of([stage.value for stage in stages], [stage.parts for stage in stages])
        rivals = [("copying the input", evidence.copy), *systems.items()]
        return cls(
            *(name, evidence.test_rows, [point(*item) for item in curve.items()]),
            [Comparison(title, point(0, score), last - score) for title, score in rivals],
            *(evidence.copied, list(gain.cautions(metric_title(name)))),
            *verdict_on(evidence),
        )

    @property
    def copy(self) -> Point:
        return self.comparisons[0].score

    @property
    def copies(self) -> str:
        return f"The model returns {self.copied:.0%} of the inputs that need a change as they are."

    def __str__(self) -> str:
        scores = "\n\n".join("\n".join(each._score_lines()) for each in (*self.others, self))
        return "\n".join([scores, self.copies, "", self.sentence, *map(str, filter(None, [self.step]))])

    def _score_lines(self) -> Iterator[str]:
        yield f"{self.metric} on {self.test_rows} test rows"
        yield " labels    score  95% interval"
        for name, point in [*((str(point.labeled), point) for point in self.curve), ("copy", self.copy)]:
            yield f"{name:>7}  {point.score:7.2f}  {point.low:.2f} to {point.high:.2f}"
        yield from map(str, self.comparisons)
        yield from self.cautions
