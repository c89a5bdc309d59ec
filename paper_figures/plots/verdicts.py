"""The figures that answer the question: each strategy's difference from random, by dataset and overall."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from paper_figures.names import axis_title, counted, listed, strategy_title
from paper_figures.plots.lettering import Font
from paper_figures.plots.page import (
    BOLD,
    FULL_WIDTH,
    GAP,
    MARGIN,
    NARROW_WIDTH,
    NOTE,
    PLAIN,
    WARNING,
    Heading,
    Page,
    blank,
    dataset_heading,
)
from paper_figures.plots.style import ALERT, GREEN, INK, MUTED, SMALL, Style, styles, unit_of
from paper_figures.results import Results
from paper_figures.stats.comparisons import obstacle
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
    Overall,
    Verdict,
)
from repro.settings import MIN_REPETITIONS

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


class _Panel(NamedTuple):
    heading: Heading
    axis: str
    verdicts: Sequence[Verdict]  # one for each strategy


def plot_verdicts(title: str, results: Results, cells: Sequence[Cell]) -> Figure:
    panels = [
        _Panel(
            dataset_heading(dataset),
            f"{axis_title(dataset.metric_title)} minus random's",
            [cell for cell in cells if cell.dataset == dataset],
        )
        for dataset in results.by_task
    ]
    rounds = "the rounds after the warm start" if results.settings.warm_start else "the rounds"
    dots = f"A small dot is one repetition's mean difference from random over {rounds}."
    return _plot(title, results, panels, dots)


def plot_overall(title: str, results: Results, verdicts: Sequence[Overall]) -> Figure:
    titles = [cell.dataset.title for each in verdicts[:1] for cell in each.counted]
    scope = f"Training clearly gains on {listed(titles) if titles else 'no dataset'}."
    heading = [(f"{len(titles)} of {len(results.datasets)} datasets", BOLD), (scope, NOTE)]
    dots = "A small dot is one dataset's mean difference from random, in percent of training's gain there."
    return _plot(title, results, [_Panel(heading, "Percent of training's gain", verdicts)], dots)


def _plot(title: str, results: Results, panels: Sequence[_Panel], dots: str) -> Figure:
    columns, verdicts = min(len(panels), 2), [each for panel in panels for each in panel.verdicts]
    page = Page(title, results, FULL_WIDTH if columns > 1 else NARROW_WIDTH)
    if reason := obstacle(results):
        page.paragraph(reason, BOLD)
        return page.finish()
    if any(each.reason == TOO_FEW for each in verdicts):
        page.paragraph(
            f"A verdict takes {MIN_REPETITIONS} repetitions. With fewer, the dots are grey and hollow, "
            "and often lie on one side by chance.",
            WARNING,
        )
        page.y += GAP

    names = [PLAIN.wrap(strategy_title(strategy), NAME_WIDTH) for strategy in results.compared]
    left = MARGIN + max(PLAIN.width(line) for lines in names for line in lines) + 2 * GAP
    pitch = (page.width - left) / columns
    width = pitch - OUTCOME_WIDTH - 2 * GAP
    heights = np.array([max(ROW_HEIGHT, len(lines) * PLAIN.line_height + GAP) for lines in names])
    middles = heights.cumsum() - heights / 2

    for start in range(0, len(panels), columns):
        row = list(zip(panels[start : start + columns], (left, left + pitch), strict=False))
        page.y = max(page.heading(panel.heading, x, pitch - GAP) for panel, x in row) + GAP / 2
        for lines, middle in zip(names, middles, strict=True):
            page.write_beside(lines, PLAIN, MARGIN, page.y + middle)
        for panel, x in row:
            own = dict(zip(middles, panel.verdicts, strict=True))
            axes = page.axes(x, width, heights.sum())
            axes.set_ylim(heights.sum(), 0)  # inches down from its top, like the names
            if any(len(each.parts) for each in panel.verdicts):
                _draw(axes, own, panel.axis, styles(results.strategies))
            else:
                blank(axes, "")
            for middle, verdict in own.items():
                _outcome(page, verdict, x + width + GAP, page.y + middle)
        page.y += heights.sum() + FOOT
    return page.finish(*_notes(results, verdicts, dots))


def _draw(axes: Axes, verdicts: Mapping[float, Verdict], title: str, looks: Mapping[str, Style]) -> None:
    judged = [each for each in verdicts.values() if each.has_enough_repetitions]
    margin = judged[0].margin if judged else 0
    shown = np.nan_to_num([0, margin, *(value for each in verdicts.values() for value in each.parts)])
    unit = unit_of(np.abs(shown).max())
    if margin > 0:
        axes.axvspan(0, margin / unit, color=BAND, linewidth=0, zorder=0)
    axes.axvline(0, color=INK, linewidth=0.6, linestyle="--")
    for y, each in verdicts.items():
        style, dots = looks[each.strategy], each.parts / unit
        if not each.has_enough_repetitions:
            axes.plot(dots, [y] * len(dots), "o", color=MUTED, ms=3.4, fillstyle="none", markeredgewidth=0.6)
            continue
        axes.plot(dots, [y + 0.07] * len(dots), "o", color=style.colour, ms=2.6, alpha=0.6)
        axes.plot(np.array(each.interval) / unit, [y - 0.02] * 2, color=style.colour, linewidth=1.3)
        axes.plot(each.upper_bound / unit, y - 0.02, "|", color=INK, ms=6, markeredgewidth=0.8)
        axes.plot(each.mean / unit, y - 0.02, marker=style.marker, color=style.colour, ms=5.5)
    low, high, span = shown.min() / unit, shown.max() / unit, np.ptp(shown) / unit or 1
    if judged:  # one very wide interval should not squeeze all the dots together
        axes.set_xlim(*np.clip(axes.get_xlim(), low - 1.5 * span, high + 1.5 * span))
    else:  # neither side is favored
        axes.set_xlim(-1.5 * span, 1.5 * span)
    axes.set_xlabel(title + ("" if unit == 1 else f" / {unit:g}"), size=SMALL)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _outcome(page: Page, verdict: Verdict, x: float, middle: float) -> None:
    font, needed = OUTCOME_FONTS[verdict.outcome], verdict.repetitions_needed
    remark = f"needs {needed:,} repetitions" if needed else SHORT_REASONS.get(verdict.reason, verdict.reason)
    top = middle - (font.line_height + NOTE.line_height * bool(remark)) / 2
    page.write([remark] if remark else [], NOTE, x, page.write([verdict.outcome], font, x, top))


def _notes(results: Results, verdicts: Sequence[Verdict], dots: str) -> Iterator[str]:
    """Of what is drawn, and nothing else."""
    judged = [each for each in verdicts if each.has_enough_repetitions]
    has_tick = any(np.isfinite(each.upper_bound) for each in judged)
    has_band = any(each.margin > 0 for each in judged)
    kind = "anytime-valid" if results.anytime_valid else "t"
    if any(len(each.parts) for each in verdicts):
        yield dots
    if judged:
        yield "The marker is their mean."
    if any(np.isfinite(each.interval).all() for each in judged):
        yield f"The line is the 95% {kind} interval, corrected for {counted(len(verdicts), 'comparison')}."
    if has_tick:
        yield "The black tick is a one-sided 95% upper bound."
    if has_band:
        yield (
            f"The band holds the gains too small to matter: under {100 * results.settings.margin:g}% of "
            "training's gain, which is random's lead over the better of zero-shot and copying the input."
        )
    if has_tick and has_band:
        yield "There is no useful gain if the tick lies left of the band's right edge."
    if any(each.repetitions_needed for each in verdicts):
        yield "The repetitions needed give 80% power for a gain at that edge."
