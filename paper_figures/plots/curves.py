"""Figures 2, 6 and 7: the score as labels are added, one panel for each dataset."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from paper_figures.names import METRIC_TITLES, NOT_RUN, RANDOM, strategy_title
from paper_figures.plots.page import WARNING, Heading, Page, blank, dataset_heading, grid_shape
from paper_figures.plots.style import Style, styles
from paper_figures.results import Dataset, Results

LEAST_SPAN = 0.02  # of the scores' size: a flat curve should look flat, and its labels stay short


def plot_curves(
    title: str, results: Results, datasets: Sequence[Dataset], curves: pd.DataFrame, remark: str = ""
) -> Figure:
    columns, width = grid_shape(len(datasets))
    page = Page(title, results, width)
    page.paragraph(remark, WARNING)
    looks = styles(results.strategies)
    page.legend(list(curves["strategy"].unique()), looks)
    points = [curves[curves["dataset"] == dataset.name] for dataset in datasets]
    headings = [_heading(dataset, rows) for dataset, rows in zip(datasets, points, strict=True)]
    for axes, dataset, rows in zip(page.panels(headings, columns, foot=0.42), datasets, points, strict=True):
        if rows["repetitions"].any():
            _panel(axes, rows, looks, METRIC_TITLES.get(dataset.metric, "Score"))
        else:
            blank(axes, NOT_RUN)
    banded = curves["low"].notna().any()
    uneven = (curves["status"] == "partial").any()
    if not curves["repetitions"].any():
        return page.finish()
    return page.finish(
        "Lines are means over repetitions, with 95% bootstrap bands." if banded else "",
        "No point has a second repetition, so there are no bands." if not banded else "",
        "Some points rest on fewer repetitions than planned; the CSV gives each count." if uneven else "",
    )


def _heading(dataset: Dataset, points: pd.DataFrame) -> Heading:
    trained = set(points.loc[(points["round"] > 0) & (points["repetitions"] > 0), "strategy"])
    missing = [strategy_title(name) for name in points["strategy"].unique() if name not in trained]
    if not missing or not points["repetitions"].any():
        return dataset_heading(dataset)
    return [*dataset_heading(dataset), (f"{NOT_RUN}: {', '.join(missing)}", WARNING)]


def _panel(axes: Axes, points: pd.DataFrame, looks: Mapping[str, Style], metric: str) -> None:
    # A metric on an unusual scale gets a unit, which keeps the tick labels within their margin.
    size = points["mean"].abs().max()
    unit = 1 if not size or 0.1 <= size < 1000 else 10.0 ** math.floor(math.log10(size))
    axes.set(xlabel="Labeled examples", ylabel=metric if unit == 1 else f"{metric} / {unit:g}")
    for strategy, curve in points[points["repetitions"] > 0].groupby("strategy", sort=False):
        style = looks[str(strategy)]
        labeled = curve["labeled"].to_numpy(float)
        mean, low, high = curve[["mean", "low", "high"]].to_numpy(float).T / unit
        axes.fill_between(labeled, low, high, color=style.colour, alpha=0.13, linewidth=0)
        (line,) = axes.plot(labeled, mean, color=style.colour, marker=style.marker, linestyle=style.dash)
        line.set_zorder(3 if strategy == RANDOM else 2)  # the baseline is never hidden
    most = max(points["labeled"].max(), 1)
    axes.set_xlim(-0.03 * most, 1.03 * most)
    bottom, top = axes.get_ylim()
    middle = (bottom + top) / 2
    reach = max(top - bottom, LEAST_SPAN * abs(middle)) / 2
    axes.set_ylim(middle - reach, middle + reach)
    axes.xaxis.set_major_locator(MaxNLocator(6 if most < 10_000 else 3, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
