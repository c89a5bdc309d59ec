"""The paper's seven figures and our three: which numbers each one takes, and which plot shows them."""

import math
from collections.abc import Callable, Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from paper_figures.plots.batches import plot_batches
from paper_figures.plots.curves import plot_curves
from paper_figures.plots.gains import plot_gains
from paper_figures.plots.significance import plot_significance
from paper_figures.plots.verdicts import plot_overall, plot_verdicts
from paper_figures.report.answer import answer, overall_answer
from paper_figures.report.cautions import rescoring
from paper_figures.results import Dataset, Results
from paper_figures.stats.baselines import copy_scores
from paper_figures.stats.batches import batch_means
from paper_figures.stats.comparisons import relative_gains, significance
from paper_figures.stats.curves import curves_by_words, learning_curves
from paper_figures.stats.outcomes import overall_verdicts, tabulate, tabulate_overall, verdict_cells
from repro.errors import MissingResultsError

Plotted = tuple[Figure, pd.DataFrame]

SELECTED = ("parabank1", "gyafc_fr")
EARLY_LABELS = 500


def verdicts(results: Results) -> Plotted:
    cells = verdict_cells(results)
    said = answer(results, cells)
    return plot_verdicts(f"{said.question} {said.headline}", results, cells), tabulate(cells)


def overall(results: Results) -> Plotted:
    if len(results.datasets) < 2:
        raise MissingResultsError("it averages several datasets, and the study has one")
    judged = overall_verdicts(results)
    said = overall_answer(results, judged)
    return plot_overall(f"{said.question} {said.headline}", results, judged), tabulate_overall(judged)


def fig1(results: Results) -> Plotted:
    tests = significance(results)
    return plot_significance(results, tests), tests


def fig2(results: Results) -> Plotted:
    selected = [dataset for dataset in results.by_task if dataset.name in SELECTED]
    first_two = [dataset for dataset in results.by_task if dataset in results.datasets[:2]]
    datasets = selected if len(selected) == len(SELECTED) else first_two
    return _curves("Figure 2. AL performance for selected datasets", results, datasets, EARLY_LABELS)


def fig3(results: Results) -> Plotted:
    gains = relative_gains(results)
    return plot_gains(results, gains), gains


def fig4(results: Results) -> Plotted:
    return _batches("Figure 4. Strategy selection characteristics", results, ["outlier_score", "diversity"])


def fig5(results: Results) -> Plotted:
    title = "Figure 5. Selections by relative performance"
    return _batches(title, results, ["relative_performance"], _rescoring(results))


def fig6(results: Results) -> Plotted:
    return _curves("Figure 6. AL performance", results, results.by_task, math.inf)


def fig7(results: Results) -> Plotted:
    curves = learning_curves(results, results.by_task, results.strategies, EARLY_LABELS)
    remark = _rescoring(results) if results.oracles else "Oracle was not run: it is not part of this study."
    title = f"Figure 7. AL performance{' of an Oracle strategy' * bool(results.oracles)}"
    return plot_curves(title, results, results.by_task, curves, remark, copy_scores(results)), curves


def words(results: Results) -> Plotted:
    curves, title = curves_by_words(results), "AL performance against the words written"
    return plot_curves(
        title, results, results.by_task, curves, "", copy_scores(results), "labeled_words"
    ), curves


FIGURES: Mapping[str, Callable[[Results], Plotted]] = {
    figure.__name__: figure for figure in (verdicts, overall, fig1, fig2, fig3, fig4, fig5, fig6, fig7, words)
}


def _curves(title: str, results: Results, datasets: Sequence[Dataset], max_labels: float) -> Plotted:
    strategies = [strategy for strategy in results.strategies if strategy not in results.oracles]
    curves = learning_curves(results, datasets, strategies, max_labels)
    return plot_curves(title, results, datasets, curves, copies=copy_scores(results)), curves


def _batches(title: str, results: Results, measures: Sequence[str], remark: str = "") -> Plotted:
    if results.study and not results.study.settings.analysis_batch:
        raise MissingResultsError("the study turns the first-batch analysis off (analysis_batch = 0)")
    if results.batches.empty and results.study is None:
        raise MissingResultsError("batches.csv has no rows")
    means = batch_means(results, results.batches, measures)
    return plot_batches(title, results, means, remark), means


def _rescoring(results: Results) -> str:
    return " ".join(map(rescoring, results.study.datasets)) if results.study else ""
