"""What the first batch of each strategy is like (section 6; Figures 4 and 5)."""

import math
from collections.abc import Sequence

import pandas as pd

from paper_figures.results import Results, in_paper_order
from paper_figures.stats.curves import progress

UNDEFINED = "undefined"
COLUMNS = ("measure", "strategy", "dataset", "count", "mean", "status")


def batch_means(results: Results, batches: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """Each dataset's mean over repetitions, then, with an empty `dataset`, the mean of those means.

    Datasets differ in scale, so that average takes only those for which every strategy that has been run
    has a value. `count` is the number of repetitions, or of datasets, behind a mean.
    """
    datasets = list(dict.fromkeys([*(dataset.name for dataset in results.by_task), *batches["dataset"]]))
    strategies = in_paper_order([*results.strategies, *batches["strategy"]])
    cells = batches.sort_values("repetition").groupby(["strategy", "dataset"])
    sizes = cells.size().to_dict()
    rows: list[tuple[object, ...]] = []
    for measure in measures:
        counts, means = cells[measure].count().to_dict(), cells[measure].mean().dropna().to_dict()
        measured = set(batches.loc[batches[measure].notna(), "strategy"])
        shared = [name for name in datasets if all((strategy, name) in means for strategy in measured)]
        for strategy in strategies:
            for name in datasets:
                cell = (strategy, name)
                status = progress(sizes.get(cell, 0), results.repetitions)
                if cell in sizes and cell not in means:
                    status = UNDEFINED
                rows.append((measure, *cell, counts.get(cell, 0), means.get(cell, math.nan), status))
            values = [means[strategy, name] for name in shared if strategy in measured]
            done = sum(sizes.get((strategy, name), 0) for name in datasets)
            status = progress(done, len(datasets) * results.repetitions)
            mean = math.fsum(values) / len(values) if values else math.nan
            rows.append(
                (measure, strategy, "", len(values), mean, UNDEFINED if done and not values else status)
            )
    return pd.DataFrame(rows, columns=COLUMNS)
