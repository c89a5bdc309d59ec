"""What training gained, beside what a model would score that only copied its input."""

import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from paper_figures.names import RANDOM
from paper_figures.results import Dataset, Results, read_baselines, read_timings

COPY = "copy"


@dataclass(frozen=True)
class Scores:
    """One measure of the untouched model, of random's last round and of copying. NaN is unknown."""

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
    dataset: Dataset
    score: Scores
    bleu: Scores  # iBLEU's two parts: against the references,
    self_bleu: Scores  # and against the input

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


def copy_scores(results: Results) -> dict[str, float]:
    """By dataset, for those that have the baseline."""
    return {name: row["score"] for name, row in _copy_rows(results).items()}


def training(results: Results) -> list[TrainingGain]:
    copies, rounds = _copy_rows(results), read_timings(results.out)
    found = []
    for dataset in results.by_task:
        copy, ends = copies.get(dataset.name, {}), (0, max(dataset.labeled))
        zero_shot, trained = (_random(results.scores, dataset, n, "score").astype(float).mean() for n in ends)
        stages = [*(_random(rounds, dataset, n, "parts").tolist() for n in ends), [copy.get("parts", "")]]
        parts = (Scores(*(_mean_part(stage, name) for stage in stages)) for name in ("bleu", "self_bleu"))
        found.append(TrainingGain(dataset, Scores(zero_shot, trained, copy.get("score", math.nan)), *parts))
    return found


def _copy_rows(results: Results) -> dict[str, dict[Hashable, Any]]:
    baselines, metrics = read_baselines(results.out), {d.name: d.metric for d in results.datasets}
    return {
        row["dataset"]: row
        for row in ([] if baselines is None else baselines.to_dict("records"))
        if row["baseline"] == COPY and row["metric"] == metrics.get(row["dataset"])
    }


def _random(table: pd.DataFrame | None, dataset: Dataset, number: int, column: str) -> "pd.Series[Any]":
    """A column of random's rows in one round."""
    if table is None or column not in table:
        return pd.Series([], dtype=object)
    chosen = (table["dataset"] == dataset.name) & (table["strategy"] == RANDOM) & (table["round"] == number)
    return table.loc[chosen, column]


def _mean_part(cells: Iterable[str], name: str) -> float:
    """Each cell reads like `bleu=41.8 self_bleu=100`."""
    values = [
        float(value) for cell in cells for value in re.findall(rf"\b{name}=(\d+\.?\d*(?:e-\d+)?)", cell)
    ]
    return math.fsum(values) / len(values) if values else math.nan
