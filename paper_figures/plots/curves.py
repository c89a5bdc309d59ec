"""Figures 2, 6 and 7, `words` and `compare`: the score as labels are added."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from paper_figures.names import NOT_RUN, RANDOM, axis_title, strategy_title
from paper_figures.plots.page import (
    BOLD,
    FULL_WIDTH,
    NOTE,
    WARNING,
    Heading,
    Page,
    Stamped,
    blank,
    dataset_heading,
    grid_shape,
)
from paper_figures.plots.style import MUTED, Style, styles, unit_of
from paper_figures.results import Dataset, Results, in_paper_order

LEAST_SPAN = 0.02  # of the scores' size: a flat curve should look flat, and its labels stay short
MOST_BANDS = 8  # more would hide the lines
COST_TITLES = {"labeled": "Labeled examples", "labeled_words": "Words written"}
SHADE = "#f1f1f1"


def plot_curves(
    title: str,
    results: Results,
    datasets: Sequence[Dataset],
    curves: pd.DataFrame,
    remark: str = "",
    copies: Mapping[str, float] | None = None,
    cost: str = "labeled",
) -> Figure:
    """`copies` has the score of copying the input by dataset, and `cost` is the column on the x axis."""
    strategies = list(curves["strategy"].unique())
    crowded = len(strategies) > MOST_BANDS
    columns, width = grid_shape(len(datasets), 2 if crowded else 3)
    page = Page(title, results, width)
    page.paragraph(remark, WARNING)
    looks = styles(results.strategies)
    page.legend(strategies, looks)
    points = [curves[curves["dataset"] == dataset.name] for dataset in datasets]
    copied = [(copies or {}).get(dataset.name, math.nan) for dataset in datasets]
    panels = page.panels(list(map(_heading, datasets, points, copied)), columns, foot=0.42, tall=crowded)
    for axes, dataset, rows, copy in zip(panels, datasets, points, copied, strict=True):
        if not rows["repetitions"].any():
            blank(axes, NOT_RUN)
            continue
        draw_curves(axes, rows, looks, dataset.metric_title, rows, copy, cost)
        if results.settings.warm_start and cost == "labeled":
            axes.axvspan(
                0, dataset.labeled.get(results.settings.warm_start, 0), color=SHADE, linewidth=0, zorder=0
            )
    if not curves["repetitions"].any():
        return page.finish()
    return page.finish(
        *curve_notes(curves),
        "The words are those of the labeled targets, as a mean over repetitions."
        if cost != "labeled"
        else "",
        "The warm start is shaded." if results.settings.warm_start and cost == "labeled" else "",
        "A grey dotted line marks the score of copying the input."
        if any(map(_in_range, points, copied))
        else "",
    )


def curve_notes(curves: pd.DataFrame) -> Iterator[str]:
    panels = curves.groupby([name for name in ("study", "dataset") if name in curves])
    crowded = panels["strategy"].nunique() > MOST_BANDS
    if curves["low"].isna().all():
        yield "No point has a second repetition, so there are no bands."
    elif crowded.all():
        yield "Lines are means over repetitions. Only random's 95% bootstrap band is drawn; the CSV has all."
    else:
        yield "Lines are means over repetitions, with 95% bootstrap bands."
        if crowded.any():
            yield f"A panel with more than {MOST_BANDS} strategies has only random's band; the CSV has all."
    if (curves["status"] == "partial").any():
        yield "Some points rest on fewer repetitions than planned; the CSV gives each count."


def plot_studies(stamped: Stamped, studies: Mapping[str, Results], curves: pd.DataFrame) -> Figure:
    """The studies side by side, on the same axes."""
    page = Page("AL performance, study by study", stamped, FULL_WIDTH)
    strategies = in_paper_order(curves["strategy"])
    looks = styles(strategies)
    page.legend(strategies, looks)
    for name in curves["dataset"].unique():
        own = {label: d for label, each in studies.items() for d in each.datasets if d.name == name}
        headings = [[(f"{d.title}: {label}", BOLD), *dataset_heading(d)[1:]] for label, d in own.items()]
        panels = page.panels(headings, grid_shape(len(studies))[0], foot=0.42)
        for axes, (label, dataset) in zip(panels, own.items(), strict=True):
            comparable = curves[(curves["dataset"] == name) & (curves["metric"] == dataset.metric)]
            points = comparable[comparable["study"] == label]
            if points["repetitions"].any():
                draw_curves(axes, points, looks, dataset.metric_title, comparable)
            else:
                blank(axes, NOT_RUN)
    return page.finish(*curve_notes(curves), "Panels of one dataset and metric share their axes.")


def draw_curves(
    axes: Axes,
    points: pd.DataFrame,
    looks: Mapping[str, Style],
    metric_title: str,
    scale: pd.DataFrame,
    copy: float = math.nan,
    cost: str = "labeled",
) -> None:
    """The axes fit the points of `scale`, so that panels can share them."""
    unit, title = unit_of(scale["mean"].abs().max()), axis_title(metric_title)
    axes.set(xlabel=COST_TITLES[cost], ylabel=title if unit == 1 else f"{title} / {unit:g}")
    crowded = points["strategy"].nunique() > MOST_BANDS
    for strategy, curve in points[points["repetitions"] > 0].groupby("strategy", sort=False):
        style, spent = looks[str(strategy)], curve[cost].to_numpy(float)
        mean, low, high = curve[["mean", "low", "high"]].to_numpy(float).T / unit
        if strategy == RANDOM or not crowded:
            axes.fill_between(spent, low, high, color=style.colour, alpha=0.13, linewidth=0)
        (line,) = axes.plot(spent, mean, color=style.colour, marker=style.marker, linestyle=style.dash)
        line.set(zorder=3 if strategy == RANDOM else 2)  # the baseline is never hidden
        line.set(markersize=4 if crowded else 3)
    reached = scale[["mean", "low", "high"]].to_numpy(float).ravel() / unit
    if _in_range(scale, copy):
        axes.axhline(copy / unit, color=MUTED, linewidth=0.9, linestyle=":", zorder=1)
        reached = np.append(reached, copy / unit)
    bottom, top = np.nanmin(reached), np.nanmax(reached)
    middle = (bottom + top) / 2
    reach = max(1.1 * (top - bottom), LEAST_SPAN * abs(middle)) / 2 or 0.05
    axes.set_ylim(middle - reach, middle + reach)
    most = max(1, scale.loc[scale["repetitions"] > 0, cost].max())
    axes.set_xlim(-0.03 * most, 1.03 * most)
    axes.xaxis.set_major_locator(MaxNLocator(6 if most <= 1000 else 3, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _in_range(points: pd.DataFrame, score: float) -> bool:
    """A line further out would flatten the curves."""
    low, high = points["mean"].min(), points["mean"].max()
    return bool(low - (high - low) / 2 <= score <= high + (high - low) / 2)


def _heading(dataset: Dataset, points: pd.DataFrame, copy: float) -> Heading:
    heading = [*dataset_heading(dataset)]
    if not math.isnan(copy):
        score = f"{copy:.3g}".replace("-", "−")
        heading.append(
            (f"Copying the input: {score}{'' if _in_range(points, copy) else ' (off the axis)'}", NOTE)
        )
    trained = set(points.loc[(points["round"] > 0) & (points["repetitions"] > 0), "strategy"])
    missing = [strategy_title(name) for name in points["strategy"].unique() if name not in trained]
    if missing and points["repetitions"].any():
        heading.append((f"{NOT_RUN}: {', '.join(missing)}", WARNING))
    return heading
