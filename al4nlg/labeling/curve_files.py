"""What `evaluate` leaves in its folder: curve.csv and curve.png."""

import textwrap
from pathlib import Path

from al4nlg.labeling.curve import Evaluation
from data_prep.atomic import replacing, write_text
from data_prep.csv_writing import csv_text
from paper_figures.names import metric_title

_BLUE, _GRAY = "#0072B2", "#5f5f5f"


def write_curve(folder: Path, evaluation: Evaluation) -> None:
    rows = [(*point, evaluation.copy.score, evaluation.metric) for point in evaluation.curve]
    write_text(folder / "curve.csv", csv_text(["labeled", "score", "low", "high", "copy", "metric"], rows))
    with replacing(folder / "curve.png") as scratch:
        _draw(evaluation, scratch)


def _draw(evaluation: Evaluation, path: Path) -> None:
    from matplotlib import style
    from matplotlib.figure import Figure

    labeled, scores, lows, highs = zip(*evaluation.curve, strict=True)
    copy = evaluation.copy
    with style.context(["default", {"text.parse_math": False, "font.size": 9}]):
        figure = Figure(figsize=(6.4, 4.4), layout="constrained")
        axes = figure.subplots()
        axes.fill_between(labeled, lows, highs, color=_BLUE, alpha=0.15, linewidth=0)
        axes.plot(labeled, scores, "o-", color=_BLUE, label="The model (0 labels is the untouched one)")
        axes.axhspan(copy.low, copy.high, color=_GRAY, alpha=0.12, linewidth=0)
        axes.axhline(copy.score, color=_GRAY, linestyle="--", label="Copying the input")
        axes.set(xlabel="Labels trained on", ylabel=metric_title(evaluation.metric), xticks=labeled)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(textwrap.fill(evaluation.sentence, 88), loc="left", fontsize=9)
        bands = f"The bands are 95% intervals over the {evaluation.test_rows} test rows."
        figure.legend(loc="outside lower center", ncols=2, frameon=False, title=bands)
        figure.savefig(path, dpi=200, metadata={"Software": None})
