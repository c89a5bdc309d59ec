"""What training gained, beside what a model would score that only copied its input."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from paper_figures.names import RANDOM
from paper_figures.results import Dataset, Results
from repro.copying import TrainingGain

COPY = "copy"


def copy_scores(results: Results) -> dict[str, float]:
    """By dataset, for those that have the baseline."""
    return {name: row["score"] for name, row in _copy_rows(results).items()}


def training(results: Results) -> list[tuple[Dataset, TrainingGain]]:
    """The trained model is that of random's last round."""
    copies, found = _copy_rows(results), []
    for dataset in results.by_task:
        copy, ends = copies.get(dataset.name, {}), (0, max(dataset.labeled))
        scores = [_random(results.scores, dataset, n, "score").astype(float).mean() for n in ends]
        parts = [_mean_parts(_random(results.round_details, dataset, n, "parts")) for n in ends]
        gain = TrainingGain.of(
            [*scores, copy.get("score", math.nan)], [*parts, _mean_parts([copy.get("parts", "")])]
        )
        found.append((dataset, gain))
    return found


def _copy_rows(results: Results) -> dict[str, dict[Hashable, Any]]:
    baselines, metrics = results.baselines, {d.name: d.metric for d in results.datasets}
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


def _mean_parts(cells: Iterable[str]) -> dict[str, float]:
    """Each cell reads like `bleu=41.8 self_bleu=100`."""
    values = defaultdict(list)
    for name, value in re.findall(r"(\w+)=(\d+\.?\d*(?:e-\d+)?)", " ".join(cells)):
        values[name].append(float(value))
    return {name: math.fsum(own) / len(own) for name, own in values.items()}
