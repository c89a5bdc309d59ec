"""Training models on more and more of the labels, and scoring each on the test rows."""

import logging
from collections.abc import Sequence

from al4nlg.labeling.curve import Evaluation, jackknife, judge, label_counts
from al4nlg.labeling.model import LazyLearner
from al4nlg.labeling.picking import shuffled
from data_prep.examples import Example
from repro.errors import SettingsError
from repro.metrics import check_metric, make_metric
from repro.metrics.words import splitting_of

log = logging.getLogger(__name__)


def measure_curve(
    model: LazyLearner, labeled: Sequence[Example], test: Sequence[Example], points: int
) -> Evaluation:
    """Each point's labels are a random part of the next one's. The last model is the one that is saved."""
    if len(test) < 2:
        raise SettingsError("there are too few test rows to give a score an interval: label 50 or more")
    name, folder = model.task.metric, model.study.folder
    if name == "g_score":
        log.warning("G-Score needs the formality classifier that a study trains, so chrF is used instead")
        name = "chrf"
    check_metric(name, folder, test)
    metric = make_metric(name, "cpu", splitting=splitting_of(test, model.task.language), folder=folder)
    copy = jackknife(name, metric, [example.input for example in test], test)

    model.audit("The labeled rows", [*labeled, *test])
    counts, order = label_counts(len(labeled), points), shuffled(labeled, model.study.seed)
    curve = {}
    for number, count in enumerate(counts, 1):
        log.info("Point %d of %d: %d labels.", number, len(counts), count)
        subset = {example.id for example in order[:count]}
        model.train([example for example in labeled if example.id in subset])
        curve[count] = jackknife(name, metric, model.outputs(test), test)
    return judge(name, len(test), curve, copy)
