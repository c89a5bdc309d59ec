"""Figure 3: every round's gain relative to random selection."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paper_figures.names import NOT_RUN, counted, strategy_title
from paper_figures.plots.page import BOLD, GAP, NOTE, Page, blank, dataset_heading, grid_shape
from paper_figures.plots.style import INK, MUTED, SMALL, Style, styles
from paper_figures.results import Results
from paper_figures.stats.comparisons import ABOVE, BELOW, DROPPED, NO_ZERO_SHOT, SHOWN, gain_limit, obstacle

GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread points evenly, with no random numbers
LABEL_DEPTH = 1.0


def plot_gains(results: Results, gains: pd.DataFrame) -> Figure:
    strategies, datasets = results.compared, results.by_task
    columns, width = grid_shape(
        len(datasets), 3 if len(strategies) <= 5 else 2 if len(strategies) <= 9 else 1
    )
    page = Page("Figure 3. Gains relative to random selection", results, width)
    if reason := obstacle(results):
        page.paragraph(reason, BOLD)
        return page.finish()

    looks = styles(results.strategies)
    page.legend(strategies, looks)
    labels, rotation, depth = _column_labels(strategies, page.panel_width(columns) / len(strategies))
    panels = page.panels([dataset_heading(dataset) for dataset in datasets], columns, foot=depth + 2 * GAP)
    for axes, dataset in zip(panels, datasets, strict=True):
        points = gains[gains["dataset"] == dataset.name]
        if (points["status"] == NOT_RUN).all():
            blank(axes, NOT_RUN)
        else:
            _panel(axes, points, looks, gain_limit(points))
            axes.set_xticks(
                range(len(labels)),
                labels,
                rotation=rotation,
                multialignment="right" if rotation else "center",
            )
    tally = gains["status"].tolist().count
    return page.finish(
        "Each point is one round of one repetition: 100 (S \N{MINUS SIGN} R) / |R \N{MINUS SIGN} Z|, for the",
        "scores of the strategy (S), random selection (R) and the zero-shot model (Z). Black bars mark the",
        "median and the quartiles, which include the points outside the axis.",
        "Each panel has its own axis." if len(datasets) > 1 else "",
        "The rounds of the warm start are left out." if results.settings.warm_start else "",
        f"Outside the axis (↑, ↓): {counted(tally(ABOVE) + tally(BELOW), 'point')}.",
        f"Dropped because R = Z: {counted(tally(DROPPED), 'point')}.",
        f"Without a round 0 for Z: {counted(tally(NO_ZERO_SHOT), 'point')}." if tally(NO_ZERO_SHOT) else "",
    )


def _column_labels(strategies: Sequence[str], width: float) -> tuple[list[str], int, float]:
    """The labels, their angle and their depth. They stand upright if a word is wider than its column."""
    titles = [strategy_title(strategy) for strategy in strategies]
    words = [title.split() for title in titles]
    if all(len(own) <= 2 and len(NOTE.wrap(word, width - 0.01)) == 1 for own in words for word in own):
        names = [NOTE.wrap(title, width - 0.01) for title in titles]
        return ["\n".join(lines) for lines in names], 0, max(map(len, names)) * NOTE.line_height
    # The end of a long name is what tells variants apart, and the legend has all of it.
    room = max(1, int(width / NOTE.line_height))
    names = [NOTE.wrap(title, LABEL_DEPTH) for title in titles]
    names = [
        lines if len(lines) <= room else ["…" + lines[-room], *lines[len(lines) - room + 1 :]]
        for lines in names
    ]
    return (
        ["\n".join(lines) for lines in names],
        90,
        max(NOTE.width(line) for lines in names for line in lines),
    )


def _panel(axes: Axes, points: pd.DataFrame, looks: Mapping[str, Style], limit: int) -> None:
    strips = points.groupby("strategy", sort=False)
    axes.axhline(0, color=MUTED, linewidth=0.6, linestyle="--", zorder=1)
    for x, (strategy, strip) in enumerate(strips):
        _strip(axes, x, strip, looks[str(strategy)], limit)
    axes.set(xlim=(-0.5, len(strips) - 0.5), ylim=(-1.25 * limit, 1.25 * limit), ylabel="Relative gain (%)")
    axes.set_yticks(np.linspace(-limit, limit, 5))
    axes.tick_params(axis="x", length=0)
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
