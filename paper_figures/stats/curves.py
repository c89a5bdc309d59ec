"""Learning curves: the mean over repetitions, with its bootstrap band (Figures 2, 6 and 7)."""

import math
from collections.abc import Sequence

import pandas as pd

from paper_figures.names import NOT_RUN
from paper_figures.results import Dataset, Results
from paper_figures.stats.estimators import bootstrap_band
from repro.errors import MissingResultsError

COLUMNS = (
    "dataset",
    "strategy",
    "metric",
    "round",
    "labeled",
    "repetitions",
    "mean",
    "low",
    "high",
    "status",
)


def learning_curves(
    results: Results, datasets: Sequence[Dataset], strategies: Sequence[str], max_labels: float = math.inf
) -> pd.DataFrame:
    """One row for each planned point, run or not."""
    rows = []
    for dataset in datasets:
        scores = results.scores[results.scores["dataset"] == dataset.name]
        labels = {**dataset.labeled, **dataset.later}
        rounds = [index for index, labeled in labels.items() if labeled <= max_labels]
        if not any(rounds):  # the first batch is past the limit already, and one point is no curve
            rounds = list(labels)
        for strategy in strategies:
            own = scores[scores["strategy"] == strategy]
            runs = own.pivot(index="repetition", columns="round", values="score").reindex(columns=rounds)
            low, high = bootstrap_band(runs.to_numpy(dtype=float))
            for index, done, *estimate in zip(rounds, runs.count(), runs.mean(), low, high, strict=True):
                point = (dataset.name, strategy, dataset.metric, index, labels[index])
                rows.append((*point, done, *estimate, progress(done, results.repetitions)))
    return pd.DataFrame(rows, columns=COLUMNS)


def curves_by_words(results: Results) -> pd.DataFrame:
    """All learning curves, with the mean number of words that had been written for each point."""
    scores, point = results.scores, ["dataset", "strategy", "round"]
    if "labeled_words" not in scores or not scores["labeled_words"].any():
        raise MissingResultsError("scores.csv does not count the labeled words")
    # A mean over only some repetitions would not belong to the mean score.
    words = scores.groupby(point)["labeled_words"].agg(lambda counts: counts.mean(skipna=False))
    curves = learning_curves(results, results.by_task, results.strategies)
    return curves.merge(words.reset_index(), "left", on=point)


def progress(done: int, planned: int) -> str:
    return NOT_RUN if not done else "partial" if done < planned else "complete"
