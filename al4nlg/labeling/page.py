"""An evaluation as a picture and as a page. The template escapes everything, so users' text stays text."""

import io
import textwrap

from matplotlib import style
from matplotlib.figure import Figure

from al4nlg.labeling.edits import is_needless_copy, marked, shortened
from al4nlg.labeling.findings import Evaluation
from al4nlg.labeling.verdict import Verdict
from paper_figures.names import metric_title
from paper_figures.report.page import templates

HEADLINES: dict[Verdict, str] = {
    "no labels": "The model as it is",
    "too few test rows": "There are too few test rows to tell",
    "copying": "The model mostly copies its input",
    "falling": "The score has fallen",
    "wrong metric": "This metric cannot tell the model from a copy",
    "not helped": "The labels have not helped yet",
    "rising": "More labels should help",
    "flat": "The curve has flattened",
}
MOST_ROWS = 200
_BLUE, _GRAY = "#0072B2", "#5f5f5f"


def page_of(evaluation: Evaluation, picture: bytes) -> str:
    return (
        templates(__package__)
        .get_template("evaluation.html")
        .render(
            evaluation=evaluation,
            headline=HEADLINES[evaluation.verdict],
            picture=picture,
            rows=evaluation.outputs[:MOST_ROWS],
            metric_title=metric_title,
            is_needless_copy=is_needless_copy,
            marked=marked,
            shortened=shortened,
        )
    )


def curve_picture(evaluation: Evaluation) -> bytes:
    labeled, scores, lows, highs = zip(*evaluation.curve, strict=True)
    copy, picture = evaluation.copy, io.BytesIO()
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
        figure.savefig(picture, format="png", dpi=200, metadata={"Software": None})
    return picture.getvalue()
