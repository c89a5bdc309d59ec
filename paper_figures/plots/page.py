"""A figure filled from top to bottom: title, stamp, legend, panels, notes.

Lengths are inches from the top left corner. Matplotlib's layout solver is not used: it is slow, and the
last bits of its results vary between processes.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from paper_figures.names import METRIC_TITLES, strategy_title
from paper_figures.plots.lettering import Font
from paper_figures.plots.style import ALERT, LARGE, MUTED, SMALL, Style
from paper_figures.results import Dataset

FULL_WIDTH, NARROW_WIDTH = 7.0, 5.4
MARGIN, GAP = 0.12, 0.08
INDENT, OVERHANG = 0.54, 0.08  # beside a panel: for the y axis' labels, and for half of the last x label
PLAIN, BOLD, NOTE = Font(), Font(weight="bold"), Font(SMALL, colour=MUTED)
WARNING = Font(SMALL, colour=ALERT)

Heading = Sequence[tuple[str, Font]]


class Stamped(Protocol):
    """One study's results, or those of several."""

    @property
    def stamp(self) -> str: ...

    @property
    def shortfall(self) -> str: ...


class Page:
    def __init__(self, title: str, results: Stamped, width: float, shortfall: str = "") -> None:
        self.figure = Figure()
        self.width = width
        self.y = MARGIN  # where the next thing goes
        self._upwards = Affine2D()  # set once the page's height is known
        self.inches = self._upwards + self.figure.dpi_scale_trans
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}
        self.paragraph(title, Font(LARGE, "bold"))
        for line in results.stamp.splitlines():
            self.paragraph(line, NOTE)
        self.paragraph(f"{results.shortfall} {shortfall}", Font(SMALL, "bold", ALERT))
        self.y += GAP

    def write(
        self, lines: Sequence[str], font: Font, x: float, y: float, align: Literal["left", "center"] = "left"
    ) -> float:
        """Set lines with their top at `y`, and return their bottom."""
        for index, line in enumerate(lines):
            baseline = y + (index + 0.75) * font.line_height
            self.figure.text(
                x, baseline, line, transform=self.inches, font=font.properties, color=font.colour, ha=align
            )
        return y + len(lines) * font.line_height

    def write_beside(self, lines: Sequence[str], font: Font, x: float, middle: float) -> None:
        self.write(lines, font, x, middle - len(lines) * font.line_height / 2)

    def paragraph(self, text: str, font: Font = PLAIN) -> None:
        self.y = self.write(font.wrap(text, self.width - 2 * MARGIN), font, MARGIN, self.y)

    def heading(self, heading: Heading, x: float, width: float) -> float:
        """Return its bottom."""
        y = self.y
        for text, font in heading:
            y = self.write(font.wrap(text, width), font, x, y)
        return y

    def line(self, left: float, right: float, y: float, style: Style) -> None:
        """A horizontal line with the style's marker in the middle."""
        line = Line2D([left, (left + right) / 2, right], [y] * 3, transform=self.inches, color=style.colour)
        line.set(linestyle=style.dash, marker=style.marker, markevery=[1], markersize=4.5)
        self.figure.add_artist(line)

    def legend(self, strategies: Sequence[str], styles: Mapping[str, Style]) -> None:
        self.key([(strategy_title(strategy), styles[strategy]) for strategy in strategies])

    def key(self, entries: Sequence[tuple[str, Style]]) -> None:
        sample, x, bottom = 0.36, MARGIN, self.y
        for title, style in entries:
            lines = PLAIN.wrap(title, self.width - 2 * MARGIN - sample)
            width = sample + max(map(PLAIN.width, lines))
            if x > MARGIN and x + width > self.width - MARGIN:
                x, self.y = MARGIN, bottom
            self.line(x, x + sample - 0.06, self.y + PLAIN.line_height / 2, style)
            bottom = max(bottom, self.write(lines, PLAIN, x + sample, self.y))
            x += width + 2 * GAP
        self.y = bottom + GAP

    def axes(self, x: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._boxes[axes] = (x, self.y, width, height)
        return axes

    def panel_width(self, columns: int) -> float:
        return (self.width - 2 * MARGIN) / columns - INDENT - OVERHANG

    def panels(
        self, headings: Sequence[Heading], columns: int, foot: float, tall: bool = False
    ) -> list[Axes]:
        """A grid of axes, each under its heading, with `foot` below for the x axis' labels."""
        width = self.panel_width(columns)
        pitch = INDENT + width + OVERHANG
        height = min(width, 3.6) if tall else min(max(0.7 * width, 1.35), 2.2)
        panels = []
        for start in range(0, len(headings), columns):
            row = headings[start : start + columns]
            lefts = [MARGIN + column * pitch + INDENT for column in range(len(row))]
            bottoms = [self.heading(text, x, width + OVERHANG) for x, text in zip(lefts, row, strict=True)]
            self.y = max(bottoms) + GAP / 2
            panels += [self.axes(x, width, height) for x in lefts]
            self.y += height + foot
        return panels

    def finish(self, *notes: str) -> Figure:
        self.paragraph(" ".join(notes), NOTE)
        total = round(self.y + MARGIN, 2)
        self.figure.set_size_inches(self.width, total)
        self._upwards.scale(1, -1).translate(0, total)
        for axes, (x, y, width, height) in self._boxes.items():
            axes.set_position((x / self.width, 1 - (y + height) / total, width / self.width, height / total))
        return self.figure


def grid_shape(panels: int, most_columns: int = 3) -> tuple[int, float]:
    """The number of columns, and the page's width."""
    columns = min(2 if panels == 4 else max(panels, 1), most_columns)
    return columns, NARROW_WIDTH if panels < 2 and most_columns > 1 else FULL_WIDTH


def dataset_heading(dataset: Dataset) -> Heading:
    # Users' own metrics are named here, where a name of any length can wrap.
    metric = "" if dataset.metric_title in METRIC_TITLES.values() else f", {dataset.metric_title}"
    return [(dataset.title, BOLD), (dataset.task_title + metric, NOTE)]


def blank(axes: Axes, reason: str) -> None:
    axes.set(xticks=[], yticks=[], facecolor="#f5f5f5")
    axes.spines[:].set_visible(False)
    axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center", va="center", color=MUTED)
