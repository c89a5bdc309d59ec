"""Figure 1: where a strategy beats random selection."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import groupby
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from paper_figures.names import NOT_RUN, counted, strategy_title
from paper_figures.plots.lettering import Font
from paper_figures.plots.page import BOLD, GAP, MARGIN, NARROW_WIDTH, NOTE, PLAIN, Page
from paper_figures.plots.style import FAINT, GREEN, MUTED, SMALL, styles
from paper_figures.results import Results
from paper_figures.stats.comparisons import obstacle
from paper_figures.stats.estimators import can_reach_significance

NAME_WIDTH, CELL_WIDTH, CELL_HEIGHT, SEAM = 1.5, 0.8, 0.29, 0.03


def plot_significance(results: Results, tests: pd.DataFrame) -> Figure:
    strategies = results.compared
    left = MARGIN + NAME_WIDTH
    width = max(NARROW_WIDTH, left + CELL_WIDTH * len(strategies) + MARGIN)
    page = Page("Figure 1. Statistical significance of AL benefits", results, width)
    if reason := obstacle(results):
        page.paragraph(reason, BOLD)
        page.y += GAP
    if not strategies:
        return page.finish()

    pitch = (width - MARGIN - left) / len(strategies)
    lefts = [left + column * pitch for column in range(len(strategies))]
    names = [PLAIN.wrap(strategy_title(strategy), pitch - GAP) for strategy in strategies]
    page.y += max(map(len, names)) * PLAIN.line_height
    for x, strategy, lines in zip(lefts, strategies, names, strict=True):
        middle = x + pitch / 2
        page.write(lines, PLAIN, middle, page.y - len(lines) * PLAIN.line_height, "center")
        page.line(middle - 0.15, middle + 0.15, page.y + GAP / 2, styles(results.strategies)[strategy])
    page.y += GAP

    for task, datasets in groupby(results.by_task, lambda dataset: dataset.task_title):
        page.paragraph(task, BOLD)
        for dataset in datasets:
            lines = PLAIN.wrap(dataset.title, NAME_WIDTH - 2 * GAP)
            height = max(CELL_HEIGHT, len(lines) * PLAIN.line_height + GAP)
            page.write_beside(lines, PLAIN, MARGIN + GAP, page.y + height / 2)
            row = tests[tests["dataset"] == dataset.name].to_dict("records")
            for x, test in zip(lefts, row, strict=True):
                _cell(
                    page, x, pitch, height, test, len(results.compared_rounds(dataset)) * results.repetitions
                )
            page.y += height
    page.y += GAP
    return page.finish(
        "Green: the strategy beats random selection, p < .05. Cells give the p of a one-sided Wilcoxon",
        "signed-rank test over all rounds and repetitions, Bonferroni-corrected for",
        f"{counted(len(strategies), 'comparison')}. This is the paper's test. It takes the rounds of one",
        "run as independent, which overstates the evidence, so no verdict depends on it.",
        "The rounds of the warm start are left out." if results.settings.warm_start else "",
        *_caveats(tests, len(strategies)),
    )


def _caveats(tests: pd.DataFrame, comparisons: int) -> Iterator[str]:
    most = int(tests["pairs"].max())
    if most and not can_reach_significance(most, comparisons):
        yield f"With {counted(most, 'pair')} to a cell, no result could be significant."
    if not tests["pairs"].all():
        yield "A cell is not run until both the strategy and random selection have a round."


def _cell(
    page: Page, x: float, width: float, height: float, test: Mapping[Hashable, Any], planned: int
) -> None:
    corner = (x + SEAM / 2, page.y + SEAM / 2)
    box = Rectangle(corner, width - SEAM, height - SEAM, transform=page.inches, linewidth=0.5, zorder=0)
    page.figure.add_artist(box)
    if not test["pairs"]:
        box.set(facecolor="white", edgecolor=MUTED, linestyle=":")
        lines, font = [NOT_RUN], NOTE
    else:
        box.set(facecolor=GREEN if test["significant"] else FAINT)
        font = Font(SMALL, "bold", "white") if test["significant"] else Font(SMALL)
        lines = [p_label(test["p_adjusted"])]
        if test["pairs"] < planned:
            lines.append(f"{test['pairs']}/{planned} pairs")
    page.write(lines, font, x + width / 2, page.y + (height - len(lines) * font.line_height) / 2, "center")


def p_label(p: float) -> str:
    if p < 0.001:
        return "p < .001"
    if 0.0495 <= p < 0.05:  # it would round to the threshold that it passes
        return "p < .050"
    return "p = 1" if p == 1 else f"p = {min(p, 0.999):.3f}".replace("0.", ".")
