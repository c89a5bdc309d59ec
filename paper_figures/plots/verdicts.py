"""The figure that answers the question: each strategy's difference from random, by dataset."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from paper_figures.names import NOT_RUN, axis_title, counted, strategy_title
from paper_figures.plots.lettering import Font
from paper_figures.plots.page import (
    BOLD,
    FULL_WIDTH,
    GAP,
    MARGIN,
    NARROW_WIDTH,
    NOTE,
    PLAIN,
    Page,
    blank,
    dataset_heading,
)
from paper_figures.plots.style import ALERT, GREEN, INK, MUTED, SMALL, Style, styles, unit_of
from paper_figures.results import Results
from paper_figures.stats.comparisons import obstacle
from paper_figures.stats.estimators import MIN_REPETITIONS
from paper_figures.stats.outcomes import (
    BETTER,
    NO_MARGIN,
    NO_USEFUL_GAIN,
    NOTHING_GAINED,
    TOO_FEW,
    TOO_WIDE,
    UNDECIDED,
    WORSE,
    Cell,
)

NAME_WIDTH, OUTCOME_WIDTH, ROW_HEIGHT, FOOT = 1.3, 1.05, 0.29, 0.46
BAND = "#dde7f0"
OUTCOME_FONTS = {
    BETTER: Font(weight="bold", colour=GREEN),
    WORSE: Font(weight="bold", colour=ALERT),
    NO_USEFUL_GAIN: PLAIN,
    UNDECIDED: Font(colour=MUTED),
}
SHORT_REASONS = {
    TOO_FEW: "too few repetitions",
    NOTHING_GAINED: "no clear training gain",
    NO_MARGIN: "no round 0",
    TOO_WIDE: "too noisy",
}


def plot_verdicts(title: str, results: Results, cells: Sequence[Cell]) -> Figure:
    datasets, columns = results.by_task, min(len(results.datasets), 2)
    page = Page(title, results, FULL_WIDTH if columns > 1 else NARROW_WIDTH)
    if reason := obstacle(results):
        page.paragraph(reason, BOLD)
        return page.finish()

    names = [PLAIN.wrap(strategy_title(strategy), NAME_WIDTH) for strategy in results.compared]
    left = MARGIN + max(PLAIN.width(line) for lines in names for line in lines) + 2 * GAP
    pitch = (page.width - left) / columns
    width = pitch - OUTCOME_WIDTH - 2 * GAP
    heights = np.array([max(ROW_HEIGHT, len(lines) * PLAIN.line_height + GAP) for lines in names])
    middles = heights.cumsum() - heights / 2

    for start in range(0, len(datasets), columns):
        row = list(zip(datasets[start : start + columns], (left, left + pitch), strict=False))
        page.y = max(page.heading(dataset_heading(dataset), x, pitch - GAP) for dataset, x in row) + GAP / 2
        for lines, middle in zip(names, middles, strict=True):
            page.write_beside(lines, PLAIN, MARGIN, page.y + middle)
        for dataset, x in row:
            own = dict(zip(middles, (cell for cell in cells if cell.dataset == dataset), strict=True))
            axes = page.axes(x, width, heights.sum())
            axes.set_ylim(heights.sum(), 0)  # inches down from its top, like the names
            if not any(len(cell.values) for cell in own.values()):
                blank(axes, NOT_RUN)
                continue
            _panel(axes, own, styles(results.strategies))
            for middle, cell in own.items():
                _outcome(page, cell, x + width + GAP, page.y + middle)
        page.y += heights.sum() + FOOT
    return page.finish(*_notes(results, cells))


def _panel(axes: Axes, cells: Mapping[float, Cell], looks: Mapping[str, Style]) -> None:
    first = next(iter(cells.values()))
    shown = np.nan_to_num([0, first.margin, *(value for cell in cells.values() for value in cell.values)])
    unit = unit_of(np.abs(shown).max())
    if first.margin > 0:
        axes.axvspan(0, first.margin / unit, color=BAND, linewidth=0, zorder=0)
    axes.axvline(0, color=INK, linewidth=0.6, linestyle="--")
    for y, cell in cells.items():
        style, count = looks[cell.strategy], len(cell.values)
        axes.plot(cell.values / unit, [y + 0.07] * count, "o", color=style.colour, ms=2.6, alpha=0.6)
        if count >= MIN_REPETITIONS:
            axes.plot(np.array(cell.interval) / unit, [y - 0.02] * 2, color=style.colour, linewidth=1.3)
            axes.plot(cell.upper_bound / unit, y - 0.02, "|", color=INK, ms=6, markeredgewidth=0.8)
        axes.plot(cell.mean / unit, y - 0.02, marker=style.marker, color=style.colour, ms=5.5)
    # One very wide interval should not squeeze all the dots together.
    low, high, span = shown.min() / unit, shown.max() / unit, np.ptp(shown) / unit or 1
    axes.set_xlim(*np.clip(axes.get_xlim(), low - 1.5 * span, high + 1.5 * span))
    metric = axis_title(first.dataset.metric_title)
    axes.set_xlabel(f"{metric} minus random's" + ("" if unit == 1 else f" / {unit:g}"), size=SMALL)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _outcome(page: Page, cell: Cell, x: float, middle: float) -> None:
    font, needed = OUTCOME_FONTS[cell.outcome], cell.repetitions_needed
    remark = f"needs {needed:,} repetitions" if needed else SHORT_REASONS.get(cell.reason, cell.reason)
    top = middle - (font.line_height + NOTE.line_height * bool(remark)) / 2
    page.write([remark] if remark else [], NOTE, x, page.write([cell.outcome], font, x, top))


def _notes(results: Results, cells: Sequence[Cell]) -> list[str]:
    rounds = "the rounds after the warm start" if results.settings.warm_start else "the rounds"
    kind = "anytime-valid" if results.settings.anytime_valid else "t"
    return [
        f"A small dot is one repetition's mean difference from random over {rounds}.",
        "The marker is their mean.",
        f"The line is the 95% {kind} interval, corrected for {counted(len(cells), 'comparison')}.",
        f"The band holds the gains too small to matter: under {100 * results.settings.margin:g}% of random's",
        "mean gain over the better of zero-shot and copying the input. There is no useful gain if the black",
        "tick, a one-sided 95% upper bound, lies left of the band's right edge.",
        "The repetitions needed give 80% power for a gain at that edge."
        if any(cell.repetitions_needed for cell in cells)
        else "",
    ]
