"""Claims 4 to 9 (sections 5 and 6). Each names quantities that must be positive on most datasets."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from paper_figures.claims.verdicts import Evidence, Finding, at_least, every, finding, not_tested
from paper_figures.errors import MissingResultsError
from paper_figures.names import NOT_RUN, ORACLE, RANDOM, STRATEGY_TITLES, counted
from paper_figures.results import Dataset, Results, read_batches
from paper_figures.stats.comparisons import DECIMALS
from paper_figures.stats.estimators import ALPHA, t_interval
from paper_figures.stats.outcomes import MIN_REPETITIONS, TOO_FEW

Values: TypeAlias = "pd.Series[float]"  # one for each repetition
Quantities = Mapping[str, Values]
Lookup = Callable[[str, str], Values]  # a strategy and a measure -> one dataset's first batches

ABOVE, BELOW, UNCLEAR = "above 0", "below 0", "may be 0"
SPREAD = {"diversity": "diversity", "outlier_score": "outlier score"}
EARLY_SHARE = 4  # "the first few rounds" are the first quarter: 4 of the paper's 18


def gain_comes_early(results: Results) -> Finding:
    if min(dataset.rounds for dataset in results.datasets) < EARLY_SHARE:
        return not_tested(f"It needs {EARLY_SHARE} rounds or more.")

    def quantities(dataset: Dataset) -> Quantities:
        curves = results.curves(dataset, RANDOM)
        early = int(curves.columns[dataset.rounds // EARLY_SHARE])
        first, whole = curves[early] - curves[0], curves.iloc[:, -1] - curves[0]
        return {
            "Random's final gain over zero-shot": whole,
            f"Its gain at {dataset.labeled[early]:,} labels − half of that": first - whole / 2,
        }

    return _on_most_datasets(results, quantities)


def coreset_is_highest(results: Results) -> Finding:
    rivals = [RANDOM, "idds", "mte", "mc_dropout", *([ORACLE] if ORACLE in results.strategies else [])]
    return _first_batches(
        results,
        lambda of: {
            f"Core-Set − {STRATEGY_TITLES[rival]}, {title}": of("coreset", measure) - of(rival, measure)
            for measure, title in SPREAD.items()
            for rival in rivals
        },
    )


def idds_is_low(results: Results) -> Finding:
    return _first_batches(
        results,
        lambda of: {
            f"Random − IDDS, {title}": of(RANDOM, measure) - of("idds", measure)
            for measure, title in SPREAD.items()
        },
    )


def uncertainty_is_near_random(results: Results) -> Finding:
    def quantities(of: Lookup) -> Quantities:
        def away(strategy: str, measure: str) -> Values:
            return (of(strategy, measure) - of(RANDOM, measure)).abs()

        return {
            f"Core-Set and IDDS's mean distance from Random − {STRATEGY_TITLES[strategy]}'s, {title}": (
                (away("coreset", measure) + away("idds", measure)) / 2 - away(strategy, measure)
            )
            for measure, title in SPREAD.items()
            for strategy in ("mte", "mc_dropout")
        }

    return _first_batches(results, quantities)


def dropout_finds_hard_examples(results: Results) -> Finding:
    measure = "relative_performance"
    return _first_batches(
        results,
        lambda of: {
            "The pool − MC Dropout, relative performance": -of("mc_dropout", measure),
            "MTE − MC Dropout, relative performance": of("mte", measure) - of("mc_dropout", measure),
        },
    )


def oracle_is_worse(results: Results) -> Finding:
    def quantities(dataset: Dataset) -> Quantities:
        random, oracle = (results.curves(dataset, name).drop(columns=0) for name in (RANDOM, ORACLE))
        return {"Random − Oracle, mean over the rounds": (random - oracle).mean(axis=1)}

    return _on_most_datasets(results, quantities)


def _first_batches(results: Results, quantities: Callable[[Lookup], Quantities]) -> Finding:
    try:
        batches = read_batches(results.out).set_index("repetition").sort_index()
    except MissingResultsError:
        return not_tested("There is no first-batch analysis.")

    def of_dataset(dataset: Dataset) -> Quantities:
        own = batches[batches["dataset"] == dataset.name]
        return quantities(lambda strategy, measure: own[own["strategy"] == strategy][measure])

    return _on_most_datasets(results, of_dataset)


def _on_most_datasets(results: Results, quantities: Callable[[Dataset], Quantities]) -> Finding:
    truths, evidence = [], []
    for dataset in results.by_task:
        rows = [_weigh(dataset, name, values) for name, values in quantities(dataset).items()]
        truths.append(every({ABOVE: True, BELOW: False}.get(row.reading) for row in rows))
        evidence += rows
    tally = (
        f"holds on {truths.count(True)}, fails on {truths.count(False)} and is open on {truths.count(None)}"
    )
    summary = f"Of {counted(len(truths), 'dataset')}, it {tally}."
    return finding(at_least(len(truths) // 2 + 1, truths), summary, evidence)


def _weigh(dataset: Dataset, quantity: str, series: Values) -> Evidence:
    values = np.round(series.dropna().to_numpy(dtype=float), DECIMALS)
    if not len(values):
        return Evidence(dataset.title, quantity, NOT_RUN)
    low, high = t_interval(values, 1 - ALPHA)
    reading = (
        TOO_FEW if len(values) < MIN_REPETITIONS else ABOVE if low > 0 else BELOW if high < 0 else UNCLEAR
    )
    return Evidence(dataset.title, quantity, reading, len(values), float(values.mean()), low, high)
