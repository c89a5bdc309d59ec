"""What a practitioner asks: how many labels a strategy needs, and what choosing them costs."""

import math

import pandas as pd

from paper_figures.names import NOT_RUN, RANDOM
from paper_figures.results import Results
from paper_figures.stats.comparisons import DECIMALS

REACHED, NOT_REACHED, NOTHING_TO_REACH = "reached", "not reached", "random gains nothing"
COLUMNS = "dataset strategy repetitions target labels status select_seconds train_seconds"


def costs(results: Results) -> pd.DataFrame:
    """`labels` is where a strategy's mean curve first reaches `target`, which is random's final mean.

    Both means take the repetitions that both strategies have finished. The seconds are means for one round.
    """
    rows = []
    for dataset in results.by_task:
        random = results.curves(dataset, RANDOM)
        for strategy in results.strategies:
            own = results.curves(dataset, strategy)
            shared = own.index.intersection(random.index)
            target, labels, status = math.nan, None, NOT_RUN
            if len(shared):
                target = random.loc[shared].iloc[:, -1].mean()
                ahead = (own.loc[shared].mean() - target).round(DECIMALS)
                labels = next((dataset.labeled[n] for n in dataset.labeled if ahead[n] >= 0), None)
                status = NOT_REACHED if labels is None else REACHED
                if labels == 0:
                    labels, status = None, NOTHING_TO_REACH
            seconds = _seconds(
                results.round_details, dataset.name, strategy, max(1, results.settings.warm_start)
            )
            rows.append((dataset.name, strategy, len(shared), target, labels, status, *seconds))
    return pd.DataFrame(rows, columns=COLUMNS.split()).astype({"labels": "Int64"})


def _seconds(timings: pd.DataFrame | None, dataset: str, strategy: str, shared: int) -> tuple[float, float]:
    """The first rounds are left out: the base model's work and a warm start are shared by all strategies."""
    if timings is None:
        return math.nan, math.nan
    own = timings[
        (timings["dataset"] == dataset) & (timings["strategy"] == strategy) & (timings["round"] > shared)
    ]
    return own["select_seconds"].mean(), own["train_seconds"].mean()
