"""The metrics of section 4.5, chrF, SARI, and users' own metrics. A built-in one is an entry in `METRICS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.errors import SettingsError
from repro.metrics.g_score import load_g_score
from repro.metrics.lexical import Bleu, ChrF, IBleu, RougeL
from repro.metrics.metric import Metric, OwnMetric
from repro.metrics.sari import Sari
from repro.metrics.words import ENGLISH
from repro.user_code import METRIC, load_function, source_digest


@dataclass(frozen=True)
class MetricSettings:
    splitting: str
    device: str
    classifier: Path | None
    task: Task | None


METRICS: dict[str, Callable[[MetricSettings], Metric]] = {
    "bleu": lambda settings: Bleu(settings.splitting),
    "ibleu": lambda settings: IBleu(settings.splitting, settings.task),
    "rouge_l": lambda settings: RougeL(settings.splitting),
    "chrf": lambda _: ChrF(),
    "sari": lambda settings: Sari(settings.splitting, settings.task),
    "g_score": lambda settings: load_g_score(settings.classifier, settings.device),
}


def make_metric(
    name: str,
    device: str,
    classifier: Path | None = None,
    *,
    splitting: str = ENGLISH,
    folder: Path | None = None,
    task: Task | None = None,
) -> Metric:
    """Only G-Score runs models, and needs the device and the folder of a formality classifier.

    The file of an own metric is looked for in `folder`, which is the working directory by default.
    `task` tells iBLEU, SARI and own metrics which of an example's columns is its main text.
    """
    if name in METRICS:
        return METRICS[name](MetricSettings(splitting, device, classifier, task))
    return _own(name, folder, task)


def check_metric(
    name: str,
    folder: Path | None = None,
    examples: Sequence[Example] = (),
    *,
    per_example: bool = False,
    task: Task | None = None,
) -> None:
    """Refuse an unknown name, and an own metric that cannot be loaded or returns no finite number.

    An own metric is tried on `examples`, and with `per_example` also on single ones, as Oracle calls it.
    """
    if name not in METRICS:
        _own(name, folder, task).try_out(examples, per_example)


def needs_main_text(task: Task) -> bool:
    """Whether the task's metric reads the inputs, and the prompt has several columns to choose from."""
    return bool(task.extra_fields) and task.metric not in ("bleu", "rouge_l", "chrf")


def metric_source(name: str, folder: Path | None = None) -> str | None:
    """A hash of an own metric's code, which binds records to it."""
    return None if name in METRICS else _own(name, folder).source


def _own(name: str, folder: Path | None, task: Task | None = None) -> OwnMetric:
    if ":" not in name:
        nearest = "".join(
            f" (did you mean {near!r}?)" for near in get_close_matches(name.lower(), METRICS, 1)
        )
        raise SettingsError(
            f"unknown metric {name!r}{nearest}. "
            f"There are {', '.join(METRICS)}, and your own as file.py:function"
        )
    folder = folder or Path.cwd()
    return OwnMetric(name, load_function(name, folder, METRIC), source_digest(name, folder, METRIC), task)
