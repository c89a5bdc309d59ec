"""Figures 4 and 5: one bar for each strategy's first batch, one dot for each dataset."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from paper_figures.names import NOT_RUN, RANDOM, strategy_title
from paper_figures.plots.page import BOLD, FULL_WIDTH, GAP, MARGIN, NARROW_WIDTH, PLAIN, WARNING, Page, blank
from paper_figures.plots.style import INK, MUTED, SMALL, Style, styles
from paper_figures.results import Results
from paper_figures.stats.batches import UNDEFINED

NAME_WIDTH, ROW_HEIGHT, GUTTER = 1.4, 0.28, 0.34
DATASET_MARKERS, DOT_PITCH = "os^DvPX*<>hdp", 0.045
# A measure's heading, and the label of its axis.
LABELS = {
    "outlier_score": ("Outlier score (lower is better)", "Mean distance to the nearest pool examples"),
    "diversity": ("Diversity (higher is better)", "Mean distance to the batch's centre"),
    "relative_performance": ("Model's score on the batch", "Standard deviations from the pool's mean"),
}


def plot_batches(title: str, results: Results, means: pd.DataFrame, remark: str = "") -> Figure:
    measures, strategies = list(means["measure"].unique()), list(means["strategy"].unique())
    unfinished = means["status"].isin([NOT_RUN, "partial"]).any()
    shortfall = "Some first batches have not been run." if unfinished else ""
    page = Page(title, results, FULL_WIDTH if len(measures) > 1 else NARROW_WIDTH, shortfall)
    page.paragraph(remark, WARNING)
    titles = {dataset.name: dataset.title for dataset in results.datasets}
    datasets = [name for name in means["dataset"].unique() if name]
    dots = [Style(INK, marker, "") for marker, _ in zip(cycle(DATASET_MARKERS), datasets)]
    page.key([(titles.get(name, name), dot) for name, dot in zip(datasets, dots, strict=True)])

    names = [PLAIN.wrap(strategy_title(strategy), NAME_WIDTH) for strategy in strategies]
    left = MARGIN + max(PLAIN.width(line) for lines in names for line in lines) + 2 * GAP
    pitch = (page.width - left) / len(measures)
    least = max(ROW_HEIGHT, DOT_PITCH * len(dots) + 2 * GAP)
    heights = np.array([max(least, len(lines) * PLAIN.line_height + GAP) for lines in names])
    middles = heights.cumsum() - heights / 2
    rows = dict(zip(strategies, middles, strict=True))

    top, page.y = page.y, page.y + BOLD.line_height + GAP / 2
    for lines, middle in zip(names, middles, strict=True):
        page.write_beside(lines, PLAIN, MARGIN, page.y + middle)
    for column, measure in enumerate(measures):
        x, (heading, unit) = left + column * pitch, LABELS[measure]
        page.write([heading], BOLD, x, top)
        axes = page.axes(x, pitch - GUTTER, heights.sum())
        axes.set_ylim(heights.sum(), 0)  # inches down from its top, like the names
        values = means[means["measure"] == measure]
        if (values["status"] == NOT_RUN).all():
            blank(axes, NOT_RUN)
        else:
            _panel(axes, values, rows, styles([*results.strategies, *strategies]), dots)
            axes.set_xlabel(unit, size=SMALL)
    page.y += heights.sum() + 0.42
    return page.finish(*_notes(results, means))


def _panel(
    axes: Axes,
    means: pd.DataFrame,
    rows: Mapping[str, float],
    looks: Mapping[str, Style],
    dots: Sequence[Style],
) -> None:
    offsets = DOT_PITCH * (np.arange(len(dots)) - (len(dots) - 1) / 2)  # in the order of the key
    thickness = max(0.18, DOT_PITCH * (len(dots) + 1))
    for strategy, y in rows.items():
        own, style = means[means["strategy"] == strategy], looks[strategy]
        average = own[own["dataset"] == ""].iloc[0]
        values = own.loc[own["dataset"] != "", "mean"].to_numpy(float)
        if average["count"]:
            axes.barh(
                y, average["mean"], thickness, facecolor=(style.colour, 0.4), edgecolor=style.colour, lw=0.6
            )
            if strategy == RANDOM:
                axes.axvline(average["mean"], color=INK, linewidth=0.6, linestyle="--")
        for value, offset, dot in zip(values, offsets, dots, strict=True):
            axes.plot(value, y + offset, marker=dot.marker, color=dot.colour, ms=3.8, clip_on=False)
        if np.isnan(values).all():
            place = axes.get_yaxis_transform()
            axes.text(0.02, y, average["status"], transform=place, va="center", size=SMALL, color=MUTED)
    axes.axvline(0, color=MUTED, linewidth=0.6)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")


def _notes(results: Results, means: pd.DataFrame) -> list[str]:
    study, model = results.study, "model of the warm start" if results.settings.warm_start else "base model"
    sizes = set(map(study.analysis_size, study.datasets)) if study else ()
    size = f" of {'up to ' * (len(sizes) > 1)}{max(sizes):,}" if sizes else ""
    bars, dots = means[means["dataset"] == ""], means[means["dataset"] != ""]
    averaged, datasets = int(bars["count"].max()), dots["dataset"].nunique()
    notes = [
        f"A first batch{size}, chosen with the {model}.",
        "Each dot is the dataset that the key names, averaged over repetitions.",
    ]
    if averaged == datasets > 1:
        notes.append(f"Bars are means over the {datasets} datasets.")
    elif averaged < datasets and dots["count"].any():
        notes.append(f"Bars are means over the {averaged} of {datasets} datasets that all bars share.")
    if bars.loc[bars["strategy"] == RANDOM, "count"].any():
        notes.append("The dashed line marks random selection.")
    if (dots["status"] == UNDEFINED).any():
        notes.append("The measure is undefined where all of a pool's examples score the same.")
    return notes
