"""The paper's seven figures: which numbers each one takes, and which plot shows them."""

import math
from collections.abc import Callable, Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from paper_figures.errors import MissingResultsError
from paper_figures.names import ORACLE
from paper_figures.plots.batches import plot_batches
from paper_figures.plots.curves import plot_curves
from paper_figures.plots.gains import plot_gains
from paper_figures.plots.significance import plot_significance
from paper_figures.results import Dataset, Results, read_batches
from paper_figures.stats.batches import batch_means
from paper_figures.stats.comparisons import relative_gains, significance
from paper_figures.stats.curves import learning_curves

Plotted = tuple[Figure, pd.DataFrame]

SELECTED = ("parabank1", "gyafc_fr")
EARLY_LABELS = 500


def fig1(results: Results) -> Plotted:
    tests = significance(results)
    return plot_significance(results, tests), tests


def fig2(results: Results) -> Plotted:
    selected = [dataset for dataset in results.by_task if dataset.name in SELECTED]
    datasets = selected if len(selected) == len(SELECTED) else results.datasets[:2]
    return _curves("Figure 2. AL performance for selected datasets", results, datasets, EARLY_LABELS)


def fig3(results: Results) -> Plotted:
    gains = relative_gains(results)
    return plot_gains(results, gains), gains


def fig4(results: Results) -> Plotted:
    return _batches("Figure 4. Strategy selection characteristics", results, ["outlier_score", "diversity"])


def fig5(results: Results) -> Plotted:
    return _batches("Figure 5. Selections by relative performance", results, ["relative_performance"])


def fig6(results: Results) -> Plotted:
    return _curves("Figure 6. AL performance", results, results.by_task, math.inf)


def fig7(results: Results) -> Plotted:
    curves = learning_curves(results, results.by_task, results.strategies, EARLY_LABELS)
    remark = "" if ORACLE in results.strategies else "Oracle was not run: it is not part of this study."
    title = "Figure 7. AL performance of an Oracle strategy"
    return plot_curves(title, results, results.by_task, curves, remark), curves


FIGURES: Mapping[str, Callable[[Results], Plotted]] = {
    figure.__name__: figure for figure in (fig1, fig2, fig3, fig4, fig5, fig6, fig7)
}


def _curves(title: str, results: Results, datasets: Sequence[Dataset], max_labels: float) -> Plotted:
    strategies = [strategy for strategy in results.strategies if strategy != ORACLE]
    curves = learning_curves(results, datasets, strategies, max_labels)
    return plot_curves(title, results, datasets, curves), curves


def _batches(title: str, results: Results, measures: Sequence[str]) -> Plotted:
    if results.study and not results.study.settings.analysis_batch:
        raise MissingResultsError("the study turns the first-batch analysis off (analysis_batch = 0)")
    batches = read_batches(results.out)
    if batches.empty and results.study is None:
        raise MissingResultsError("batches.csv has no rows")
    means = batch_means(results, batches, measures)
    return plot_batches(title, results, means), means
