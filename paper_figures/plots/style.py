"""One look for all figures, whatever the user's matplotlibrc says."""

import io
import math
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import cycle

import matplotlib as mpl
from matplotlib.figure import Figure

from paper_figures.names import RANDOM
from repro.strategies import ORACLE

FAMILY = "DejaVu Sans"  # it ships with Matplotlib
SMALL, NORMAL, LARGE = 6.5, 7.5, 10.0  # points
INK, MUTED, FAINT, ALERT = "#1a1a1a", "#5f5f5f", "#e6e6e6", "#a33500"
GREEN = "#1b7837"  # dark, so that it stands out in greyscale too

Marker = str | tuple[int, int, int]  # Matplotlib's code, or (points, 1, 0) for a star


@dataclass(frozen=True)
class Style:
    colour: str
    marker: Marker
    dash: str


# Okabe and Ito's colours for the paper's strategies.
PAPER_STYLES = {
    RANDOM: Style("#000000", "o", "--"),
    "coreset": Style("#0072B2", "s", "-"),
    "idds": Style("#E69F00", "^", "-"),
    "mte": Style("#009E73", "D", "-"),
    "mc_dropout": Style("#CC79A7", "v", "-"),
    ORACLE: Style("#D55E00", "X", ":"),
}
# Nine more give fifteen strategies a colour and a marker of their own. After that, the two are paired anew.
OWN_COLOURS = (
    *("#56B4E9", "#882255", "#8A8A1E", "#332288", "#8C8C8C"),
    *("#E4002B", "#1B5E20", "#9B30FF", "#7A4A1D"),
)
OWN_MARKERS: Sequence[Marker] = ("P", "<", "*", ">", "h", "d", "p", (4, 1, 0), (6, 1, 0), (3, 1, 0))
OWN_DASHES = ("-.", "-", ":", "--")


def styles(strategies: Sequence[str]) -> dict[str, Style]:
    """Pass all of a study's strategies, so that each keeps its style in every figure."""
    own = [strategy for strategy in dict.fromkeys(strategies) if strategy not in PAPER_STYLES]
    looks = map(Style, cycle(OWN_COLOURS), cycle(OWN_MARKERS), cycle(OWN_DASHES))
    return PAPER_STYLES | dict(zip(own, looks, strict=False))


def unit_of(size: float) -> float:
    """A metric on an unusual scale gets a unit, which keeps the tick labels short."""
    return 1 if not size or 0.1 <= size < 1000 else 10.0 ** math.floor(math.log10(size))


@contextmanager
def house_style() -> Iterator[None]:
    """Build and render figures inside this block. The caller's settings come back after it."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rc("font", family=FAMILY, size=NORMAL)
        mpl.rc("text", color=INK, parse_math=False, hinting="no_hinting")
        mpl.rc("axes", edgecolor=MUTED, linewidth=0.6, labelpad=3, axisbelow=True)
        mpl.rc("axes.spines", top=False, right=False)
        mpl.rc("axes.formatter", useoffset=False, limits=(-12, 12))
        mpl.rc("grid", color=FAINT, linewidth=0.5)
        ticks = {"labelsize": SMALL, "color": MUTED, "labelcolor": INK, "major.size": 2.5, "major.pad": 2}
        mpl.rc("xtick", **ticks)
        mpl.rc("ytick", **ticks)
        mpl.rc("lines", linewidth=1.0, markersize=3, markeredgewidth=0)
        mpl.rc("pdf", fonttype=42)  # publishers refuse Type 3 fonts
        mpl.rc("pdf", compression=0)  # or the bytes would depend on the system's zlib
        yield


def render(figure: Figure) -> dict[str, bytes]:
    """The figure's files by suffix, with no date or version in them."""
    pdf, png = io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    figure.savefig(png, format="png", dpi=200, metadata={"Software": None})
    return {"pdf": pdf.getvalue(), "png": png.getvalue()}


def drawing_stack() -> str:
    """What an image's bytes depend on, apart from its numbers."""
    libraries = {name: version(name) for name in ("fonttools", "matplotlib", "numpy", "pillow")}
    stack = libraries | {"platform": f"{sys.platform} {platform.machine()}"}
    return "".join(f"{name} {value}\n" for name, value in stack.items())
