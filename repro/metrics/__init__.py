"""The metrics of section 4.5, chrF, users' own metrics, and the BLEU variance of MC Dropout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from data_prep.examples import Example
from repro.errors import SettingsError
from repro.metrics.metric import Metric
from repro.metrics.own import OwnMetric, is_own, load_metric
from repro.metrics.words import ENGLISH


@dataclass(frozen=True)
class MetricSettings:
    splitting: str
    device: str
    classifier: Path | None


# Each metric's library is imported only when the metric is made.
def _bleu(settings: MetricSettings) -> Metric:
    from repro.metrics.lexical import Bleu

    return Bleu(settings.splitting)


def _ibleu(settings: MetricSettings) -> Metric:
    from repro.metrics.lexical import IBleu

    return IBleu(settings.splitting)


def _rouge_l(settings: MetricSettings) -> Metric:
    from repro.metrics.lexical import RougeL

    return RougeL(settings.splitting)


def _chrf(settings: MetricSettings) -> Metric:
    from repro.metrics.lexical import ChrF

    return ChrF()


def _g_score(settings: MetricSettings) -> Metric:
    from repro.metrics.g_score import load_g_score

    return load_g_score(settings.classifier, settings.device, settings.splitting)


METRICS: dict[str, Callable[[MetricSettings], Metric]] = {
    "bleu": _bleu,
    "ibleu": _ibleu,
    "rouge_l": _rouge_l,
    "chrf": _chrf,
    "g_score": _g_score,
}


def make_metric(
    name: str,
    device: str,
    classifier: Path | None = None,
    *,
    splitting: str = ENGLISH,
    folder: Path | None = None,
) -> Metric:
    """Only G-Score runs models, and needs the device and the folder of a formality classifier.

    The file of an own metric is looked for in `folder`, which is the working directory by default.
    """
    if name in METRICS:
        return METRICS[name](MetricSettings(splitting, device, classifier))
    return _own(name, folder)


def check_metric(
    name: str, folder: Path | None = None, examples: Sequence[Example] = (), *, per_example: bool = False
) -> None:
    """Refuse an unknown name, and an own metric that cannot be loaded or returns no finite number.

    An own metric is tried on `examples`, and with `per_example` also on single ones, as Oracle calls it.
    """
    if name not in METRICS:
        _own(name, folder).try_out(examples, per_example)


def metric_source(name: str, folder: Path | None = None) -> str | None:
    """A hash of an own metric's code, which binds records to it."""
    return None if name in METRICS else _own(name, folder).source


def _own(name: str, folder: Path | None) -> OwnMetric:
    if not is_own(name):
        nearest = "".join(
            f" (did you mean {near!r}?)" for near in get_close_matches(name.lower(), METRICS, 1)
        )
        raise SettingsError(
            f"unknown metric {name!r}{nearest}. "
            f"There are {', '.join(METRICS)}, and your own as file.py:function"
        )
    return load_metric(name, folder or Path.cwd())
