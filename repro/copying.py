"""Is the model only copying its input? A study's report and `evaluate` both ask here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.metrics.metric import Metric, Score, main_texts


def copy_baseline(metric: Metric, test: Sequence[Example], task: Task) -> Score:
    """The score of copying each input. A model that does not beat it may have learned nothing else."""
    return metric.corpus(main_texts(test, task), test)


@dataclass(frozen=True)
class Stages:
    """One measure of the untouched model, of the trained one and of copying. NaN is unknown."""

    zero_shot: float
    trained: float
    copy: float

    @property
    def copy_share(self) -> float:
        """How much of training's gain copying would bring."""
        gain = self.trained - self.zero_shot
        return (self.copy - self.zero_shot) / gain if gain > 0 else math.nan


@dataclass(frozen=True)
class TrainingGain:
    score: Stages
    bleu: Stages  # iBLEU's two parts: against the references,
    self_bleu: Stages  # and against the input

    @classmethod
    def of(cls, scores: Sequence[float], parts: Sequence[Mapping[str, float]]) -> "TrainingGain":
        """Both are in the order of `Stages`."""
        bleu, self_bleu = ([stage.get(name, math.nan) for stage in parts] for name in ("bleu", "self_bleu"))
        return cls(Stages(*scores), Stages(*bleu), Stages(*self_bleu))

    @property
    def learns_to_copy(self) -> bool:
        """iBLEU's penalty can hide this: the outputs near the input, and match no better than it does."""
        return self.bleu.copy_share >= 0.5 and self.self_bleu.trained > self.self_bleu.zero_shot

    @property
    def nearly_copies(self) -> bool:
        """The outputs have also come at least half of the way from the untouched model's to a copy."""
        halfway = (self.self_bleu.zero_shot + self.self_bleu.copy) / 2
        return self.learns_to_copy and self.self_bleu.trained >= halfway

    @property
    def mostly_copying(self) -> bool:
        return self.score.copy_share >= 0.5 or (
            self.score.trained > self.score.zero_shot and self.learns_to_copy
        )

    @property
    def change(self) -> str:
        return f"from {_figure(self.score.zero_shot)} to {_figure(self.score.trained)}"

    def cautions(self, metric: str) -> Iterator[str]:
        """What a reader must know if the model may only have learned to copy."""
        if self.mostly_copying:
            yield (
                f"The gain {'is' if self.nearly_copies else 'may be'} mostly copying. Training raises "
                f"{metric} {self.change}, and copying the input scores {_figure(self.score.copy)}."
            )
        if self.learns_to_copy:
            yield (
                f"Against the references, a copy of the input has {_figure(self.bleu.copy)} BLEU and the "
                f"trained model {_figure(self.bleu.trained)}. The model's BLEU against its own input rises "
                f"from {_figure(self.self_bleu.zero_shot)} to {_figure(self.self_bleu.trained)}."
            )


def _figure(value: float) -> str:
    return (f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}").replace("-", "−")
