"""Figure 3: every round's gain relative to random selection."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paper_figures.names import NOT_RUN, counted
from paper_figures.plots.page import BOLD, Page, blank, dataset_heading, grid_shape
from paper_figures.plots.style import INK, MUTED, SMALL, Style, styles
from paper_figures.results import Results
from paper_figures.stats.comparisons import ABOVE, BELOW, DROPPED, NO_ZERO_SHOT, SHOWN, gain_limit, obstacle

GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread points evenly, with no random numbers


def plot_gains(results: Results, gains: pd.DataFrame) -> Figure:
    strategies, datasets = results.compared, results.by_task
    columns, width = grid_shape(
        len(datasets), 3 if len(strategies) <= 5 else 2 if len(strategies) <= 9 else 1
    )
    page = Page("Figure 3. Gains relative to random selection", results, width)
    if reason := obstacle(results):
        page.paragraph(reason, BOLD)
        return page.finish()

    looks, limit = styles(results.strategies), gain_limit(gains)
    page.legend(strategies, looks)
    panels = page.panels([dataset_heading(dataset) for dataset in datasets], columns, foot=0.14)
    for axes, dataset in zip(panels, datasets, strict=True):
        points = gains[gains["dataset"] == dataset.name]
        if (points["status"] == NOT_RUN).all():
            blank(axes, NOT_RUN)
        else:
            _panel(axes, points, looks, limit)
    tally = gains["status"].tolist().count
    return page.finish(
        "Each point is one round of one repetition: 100 (S \N{MINUS SIGN} R) / |R \N{MINUS SIGN} Z|, for the",
        "scores of the strategy (S), random selection (R) and the zero-shot model (Z). Black bars mark the",
        "median and the quartiles, which include the points outside the axis.",
        f"Outside the axis (↑, ↓): {counted(tally(ABOVE) + tally(BELOW), 'point')}.",
        f"Dropped because R = Z: {counted(tally(DROPPED), 'point')}.",
        f"Without a round 0 for Z: {counted(tally(NO_ZERO_SHOT), 'point')}." if tally(NO_ZERO_SHOT) else "",
    )


def _panel(axes: Axes, points: pd.DataFrame, looks: Mapping[str, Style], limit: int) -> None:
    strips = points.groupby("strategy", sort=False)
    axes.axhline(0, color=MUTED, linewidth=0.6, linestyle="--", zorder=1)
    for x, (strategy, strip) in enumerate(strips):
        _strip(axes, x, strip, looks[str(strategy)], limit)
    axes.set(xlim=(-0.5, len(strips) - 0.5), ylim=(-1.25 * limit, 1.25 * limit), ylabel="Relative gain (%)")
    axes.set(xticks=[], yticks=np.linspace(-limit, limit, 5))
    axes.spines["bottom"].set_visible(False)
    axes.spines["left"].set_bounds(-limit, limit)
    axes.grid(axis="y")


def _strip(axes: Axes, x: int, strip: pd.DataFrame, style: Style, limit: int) -> None:
    gains = strip["gain"].dropna().to_numpy(float)
    if not len(gains):
        reason, backing = strip["status"].iloc[0], {"facecolor": "white", "linewidth": 0, "pad": 2}
        axes.text(x, 0, reason, rotation=90, ha="center", va="center", size=SMALL, color=MUTED, bbox=backing)
        return
    shown = strip.loc[strip["status"] == SHOWN, "gain"].to_numpy(float)
    across = x + 0.6 * ((0.5 + GOLDEN_RATIO * np.arange(len(shown))) % 1 - 0.5)
    size, alpha = (2.5, 0.65) if len(gains) > 30 else (4, 0.9)
    axes.plot(across, shown, linestyle="", marker=style.marker, color=style.colour, ms=size, alpha=alpha)
    low, median, high = np.quantile(gains, [0.25, 0.5, 0.75])
    axes.plot([x, x], np.clip([low, high], -limit, limit), color=INK, linewidth=0.8, solid_capstyle="butt")
    if abs(median) <= limit:
        axes.plot([x - 0.3, x + 0.3], [median, median], color=INK, linewidth=1.1)
    for status, arrow, side in ((ABOVE, "↑", 1), (BELOW, "↓", -1)):
        if outside := (strip["status"] == status).sum():
            axes.text(x, 1.15 * side * limit, f"{arrow}{outside}", ha="center", va="center", size=SMALL)
