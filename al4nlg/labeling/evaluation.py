"""Training models on more and more of the labels, scoring each on the test rows, and drawing the curve."""

import logging
import re
import struct
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path

from al4nlg.labeling.curve import Evaluation, jackknife, judge, label_counts
from al4nlg.labeling.files import check_writable, is_replaceable, writing
from al4nlg.labeling.model import SessionModel
from al4nlg.labeling.picking import shuffled
from data_prep.csv_writing import csv_text
from data_prep.errors import DataError
from data_prep.examples import Example
from data_prep.overlap import Overlap
from paper_figures.names import metric_title
from repro.errors import SettingsError
from repro.metrics import check_metric, make_metric
from repro.metrics.metric import main_texts
from repro.metrics.top_score import require_top_score
from repro.metrics.words import splitting_for

log = logging.getLogger(__name__)

_TABLE, _PLOT = "curve.csv", "curve.png"
_HEADER = ["labeled", "score", "low", "high", "copy", "metric"]
_AS_WRITTEN = re.compile(csv_text(_HEADER, []).encode() + rb"(\d+(,-?\d+\.\d{6}){4},[^,\r\n]+\n)+")
_PIXELS, _DPI = (1280, 880), 200
_BLUE, _GRAY = "#0072B2", "#5f5f5f"


def measure_curve(
    model: SessionModel, labeled: Sequence[Example], test: Sequence[Example], points: int
) -> Evaluation:
    """Each point's labels are a random part of the next one's. The last model is the one that is saved."""
    overlapping = Overlap(model.task).groups(test).values()
    if len(overlapping) < 2:
        raise SettingsError(
            "there are too few test rows to give a score an interval: label 50 or more with different texts"
        )
    group_of = {example: number for number, group in enumerate(overlapping) for example in group}
    groups = [group_of[example] for example in test]
    name, folder = model.task.metric, model.study.folder
    if name == "g_score":
        raise SettingsError(
            "g_score needs the formality classifier that only a study trains: choose a metric such as chrf"
        )
    check_metric(name, folder, test, task=model.task)
    splitting = splitting_for(model.task.language)
    require_top_score("The test rows", name, test, splitting, model.task, folder)
    metric = make_metric(name, "cpu", splitting=splitting, folder=folder, task=model.task)
    copy = jackknife(name, metric, main_texts(test, model.task), test, groups)

    model.audit("The labeled rows", [*labeled, *test])
    counts, order = label_counts(len(labeled), points), shuffled(labeled, model.study.seed)
    curve, prompts = {}, [*map(model.task.prompt, test)]
    for number, count in enumerate(counts, 1):
        log.info("Point %d of %d: %d labels.", number, len(counts), count)
        subset = {example.id for example in order[:count]}
        model.train([example for example in labeled if example.id in subset])
        curve[count] = jackknife(name, metric, [each.text for each in model.generate(prompts)], test, groups)
    return judge(name, len(test), curve, copy)


def check_curve_folder(folder: Path, inputs: Collection[Path]) -> None:
    """Refuse before any time is spent on the model."""
    for path in (folder / _TABLE, folder / _PLOT):
        check_writable(path, inputs)
        if not is_replaceable(path, _is_untouched):
            raise DataError(
                f"{path} will not be overwritten, because it is not known to be just as al4nlg wrote it. "
                "Choose another folder, or move the file away"
            )


def write_curve(folder: Path, evaluation: Evaluation) -> None:
    rows = [(*point, evaluation.copy.score, evaluation.metric) for point in evaluation.curve]
    with writing(folder / _TABLE, _is_untouched) as scratch:
        scratch.write_bytes(csv_text(_HEADER, rows).encode())
    with writing(folder / _PLOT, _is_untouched) as scratch:
        _draw(evaluation, scratch)


def _is_untouched(path: Path) -> bool:
    """Whether it is a table in just the form that we write, or a picture of our size beside one."""
    if path.name == _TABLE:
        return bool(_AS_WRITTEN.fullmatch(path.read_bytes()))
    has_our_size = path.read_bytes()[12:24] == struct.pack(">4sII", b"IHDR", *_PIXELS)
    return has_our_size and (table := path.with_name(_TABLE)).is_file() and _is_untouched(table)


def _draw(evaluation: Evaluation, path: Path) -> None:
    from matplotlib import style
    from matplotlib.figure import Figure

    labeled, scores, lows, highs = zip(*evaluation.curve, strict=True)
    copy = evaluation.copy
    with style.context(["default", {"text.parse_math": False, "font.size": 9}]):
        figure = Figure(figsize=(_PIXELS[0] / _DPI, _PIXELS[1] / _DPI), layout="constrained")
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
        figure.savefig(path, dpi=_DPI, metadata={"Software": None})
