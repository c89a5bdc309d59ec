"""Claims 4 to 9 (sections 5 and 6). Each names quantities that must be positive on most datasets."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from paper_figures.claims.needs import EARLY_SHARE
from paper_figures.claims.verdicts import (
    ONE_DATASET,
    Evidence,
    Finding,
    Truth,
    every,
    finding,
    most,
    not_tested,
)
from paper_figures.names import NOT_RUN, RANDOM, STRATEGY_TITLES, counted
from paper_figures.results import Dataset, Results
from paper_figures.stats.comparisons import DECIMALS, differences
from paper_figures.stats.estimators import ALPHA, Estimate, Floats, IntervalRule
from paper_figures.stats.outcomes import TOO_FEW, whole_repetitions
from repro.errors import MissingResultsError
from repro.settings import MIN_REPETITIONS
from repro.strategies import ORACLE

Values = Floats  # one for each repetition, and NaN where it has not been run
Quantities = Mapping[str, Values]
Lookup = Callable[[str, str], Values]  # a strategy and a measure -> one dataset's first batches

ABOVE, BELOW, UNCLEAR = "above 0", "below 0", "may be 0"
SLIGHT = "slight at most"
HOLDS: dict[str, Truth] = {ABOVE: True, BELOW: False, SLIGHT: False}
NO_BATCHES = "There is no first-batch analysis."
SPREAD = {"diversity": "diversity", "outlier_score": "outlier score"}
SLIGHT_SHORTFALL = 0.2  # of the pool's standard deviation, which is Cohen's small effect


def gain_comes_early(results: Results) -> Finding:
    if min(dataset.planned_rounds for dataset in results.datasets) < EARLY_SHARE:
        return not_tested(f"It needs {EARLY_SHARE} rounds or more.")
    final = "Random's final gain over zero-shot"

    def quantities(dataset: Dataset) -> Quantities:
        if dataset.later:  # the first rounds cannot say how much is still to come
            return {final: np.array([])}
        early, last = dataset.trained[dataset.rounds // EARLY_SHARE - 1], dataset.trained[-1]
        scores = results.by_repetition(dataset, RANDOM, [0, early, last])
        first, whole = (scores[:, 1:] - scores[:, :1]).T
        return {
            final: whole,
            f"Its gain at {dataset.labeled[early]:,} labels − half of that": first - whole / 2,
        }

    return _on_most_datasets(results, quantities)


def coreset_is_highest(results: Results) -> Finding:
    others = [RANDOM, "idds", "mte", "mc_dropout", *([ORACLE] if ORACLE in results.strategies else [])]
    return _first_batches(
        results,
        lambda of: {
            f"Core-Set − {STRATEGY_TITLES[other]}, {title}": of("coreset", measure) - of(other, measure)
            for measure, title in SPREAD.items()
            for other in others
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
            return abs(of(strategy, measure) - of(RANDOM, measure))

        return {
            f"{STRATEGY_TITLES[far]}'s distance from Random − {STRATEGY_TITLES[near]}'s, {title}": (
                away(far, measure) - away(near, measure)
            )
            for measure, title in SPREAD.items()
            for near in ("mte", "mc_dropout")
            for far in ("coreset", "idds")
        }

    return _first_batches(results, quantities)


def dropout_finds_hard_examples(results: Results) -> Finding:
    """To count the datasets on which a strategy does not pick hard examples, we have to show that too."""
    if not (lookups := _lookups(results)):
        return not_tested(NO_BATCHES)
    if len(results.datasets) < 2:
        return not_tested(ONE_DATASET)
    evidence = [
        _weigh(
            results,
            dataset,
            f"The pool − {STRATEGY_TITLES[strategy]}, relative performance",
            -lookups[dataset.name](strategy, "relative_performance"),
            SLIGHT_SHORTFALL,
        )
        for dataset in results.by_task
        for strategy in ("mc_dropout", "mte")
    ]
    dropout, entropy = ([HOLDS.get(row.reading) for row in evidence[start::2]] for start in (0, 1))
    summary = (
        f"Of {counted(len(dropout), 'dataset')}, MC Dropout picks hard examples on {_shown(dropout)}, "
        f"and MTE on {_shown(entropy)}."
    )
    return finding(most(dropout) and _fewer(entropy, dropout), summary, evidence)


def oracle_is_worse(results: Results) -> Finding:
    quantity = "Random − Oracle, mean over the rounds"
    return _on_most_datasets(
        results, lambda dataset: {quantity: -whole_repetitions(differences(results, dataset, ORACLE))}
    )


def _fewer(these: list[Truth], those: list[Truth]) -> Truth:
    """Settled only if no answer to the open questions could change it."""
    if len(these) - these.count(False) < those.count(True):
        return True
    return False if these.count(True) >= len(those) - those.count(False) else None


def _lookups(results: Results) -> dict[str, Lookup]:
    """By dataset, and empty if there is no batches.csv."""
    try:
        rows = results.batches.to_dict("records")
    except MissingResultsError:
        return {}
    batches = {(row["dataset"], row["strategy"], row["repetition"]): row for row in rows}
    repetitions = sorted({row["repetition"] for row in rows})

    def of(dataset: str, strategy: str, measure: str) -> Values:
        return np.array([batches.get((dataset, strategy, n), {}).get(measure, math.nan) for n in repetitions])

    return {dataset.name: partial(of, dataset.name) for dataset in results.datasets}


def _first_batches(results: Results, quantities: Callable[[Lookup], Quantities]) -> Finding:
    if not (lookups := _lookups(results)):
        return not_tested(NO_BATCHES)
    return _on_most_datasets(results, lambda dataset: quantities(lookups[dataset.name]))


def _on_most_datasets(results: Results, quantities: Callable[[Dataset], Quantities]) -> Finding:
    truths, evidence = [], []
    for dataset in results.by_task:
        rows = [_weigh(results, dataset, name, values) for name, values in quantities(dataset).items()]
        truths.append(every(HOLDS.get(row.reading) for row in rows))
        evidence += rows
    return finding(most(truths), f"Of {counted(len(truths), 'dataset')}, it {_tally(truths)}.", evidence)


def _tally(truths: list[Truth]) -> str:
    return (
        f"holds on {truths.count(True)}, fails on {truths.count(False)} and is open on {truths.count(None)}"
    )


def _shown(truths: list[Truth]) -> str:
    return f"{truths.count(True)}{f' (and perhaps {truths.count(None)} more)' if None in truths else ''}"


def _weigh(
    results: Results, dataset: Dataset, quantity: str, values: Values, slight: float = math.nan
) -> Evidence:
    values = np.round(values[~np.isnan(values)], DECIMALS)
    if not len(values):
        return Evidence(dataset.title, quantity, NOT_RUN)
    rule, estimate = IntervalRule(results.anytime_valid), Estimate.of(values)
    low, high = rule.interval(estimate, ALPHA)
    if len(values) < MIN_REPETITIONS:
        reading = TOO_FEW
    elif low > 0 or high < 0:
        reading = ABOVE if low > 0 else BELOW
    else:  # any one dataset could tip a count, so the bound is corrected for all of them
        reading = SLIGHT if rule.upper_bound(estimate, ALPHA / len(results.datasets)) < slight else UNCLEAR
    return Evidence(dataset.title, quantity, reading, len(values), float(values.mean()), low, high)
