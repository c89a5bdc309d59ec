"""Can this metric tell perfect outputs on this test set? If not, its scores would misjudge any model."""

import math
from collections.abc import Sequence
from pathlib import Path

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.errors import SettingsError
from repro.metrics import make_metric
from repro.metrics.metric import OwnMetric
from repro.metrics.words import MIXED

_TOP = 100


def require_top_score(
    title: str, name: str, test: Sequence[Example], splitting: str, task: Task, folder: Path | None = None
) -> None:
    """Refuse a metric that does not reward outputs which equal the references, and name one that does."""
    if fault := _fault(name, test, splitting, task, folder):
        able = [other for other in ("chrf", "rouge_l") if not _fault(other, test, splitting, task, folder)]
        advice = f"Choose the metric {' or '.join(able)}"
        if splitting != MIXED and not _fault(name, test, MIXED, task, folder):
            advice += f", or set the language to {MIXED!r}"
        raise SettingsError(f"{title}: {name} cannot give the references a top score. {fault}. {advice}.")


def _fault(name: str, test: Sequence[Example], splitting: str, task: Task, folder: Path | None) -> str | None:
    if name == "g_score":  # equal texts have the top BERTScore, and formality is for the classifier to say
        return None
    if name == "sari":  # it rewards every reference's edits, so no one reference gets the top score
        return None
    # iBLEU's penalty rightly depends on how much the references copy, so only its reward has a known top.
    reward = "bleu" if name == "ibleu" else name
    metric = make_metric(reward, "cpu", splitting=splitting, folder=folder, task=task)
    if isinstance(metric, OwnMetric):  # its top is unknown
        inverted = (
            "Outputs score more against other rows' references than their own, but higher must be better"
        )
        return inverted if metric.prefers_wrong_outputs(test) else None
    value = metric.corpus([example.references[0] for example in test], test).value
    if math.isclose(value, _TOP):
        return None
    cause = "none has the four words that BLEU needs" if reward == "bleu" else "it finds no word in some"
    return f"Perfect outputs get {value:g} of {_TOP}, because {cause}"
