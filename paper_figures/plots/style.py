"""One look for all figures, whatever the user's matplotlibrc says."""

import io
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version

import matplotlib as mpl
from matplotlib.figure import Figure

from paper_figures.names import ORACLE, RANDOM

FAMILY = "DejaVu Sans"  # it ships with Matplotlib
SMALL, NORMAL, LARGE = 6.5, 7.5, 10.0  # points
INK, MUTED, FAINT, ALERT = "#1a1a1a", "#5f5f5f", "#e6e6e6", "#a33500"


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dash: str


# Okabe and Ito's colours for the paper's strategies; their sky blue and Paul Tol's muted ones for users' own.
PAPER_STYLES = {
    RANDOM: Style("#000000", "o", "--"),
    "coreset": Style("#0072B2", "s", "-"),
    "idds": Style("#E69F00", "^", "-"),
    "mte": Style("#009E73", "D", "-"),
    "mc_dropout": Style("#CC79A7", "v", "-"),
    ORACLE: Style("#D55E00", "X", ":"),
}
OWN_COLOURS = ("#56B4E9", "#882255", "#999933", "#332288", "#888888")
OWN_MARKERS = "P<p>h*"  # one more than the colours, so that 30 strategies differ


def styles(strategies: Sequence[str]) -> dict[str, Style]:
    """Pass all of a study's strategies, so that each keeps its style in every figure."""
    own = [strategy for strategy in dict.fromkeys(strategies) if strategy not in PAPER_STYLES]
    return PAPER_STYLES | {
        strategy: Style(OWN_COLOURS[index % len(OWN_COLOURS)], OWN_MARKERS[index % len(OWN_MARKERS)], "-.")
        for index, strategy in enumerate(own)
    }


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
