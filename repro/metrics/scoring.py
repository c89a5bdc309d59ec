"""`al4nlg.score`: a study's metrics on plain strings."""

from collections.abc import Iterable
from pathlib import Path

from data_prep.examples import Example
from repro.errors import SettingsError
from repro.metrics import make_metric
from repro.metrics.g_score import require_english
from repro.metrics.metric import OwnMetric, ScoreFunction
from repro.metrics.words import splitting_for


def score(
    outputs: Iterable[str],
    references: Iterable[str | Iterable[str]],
    metric: str | ScoreFunction = "bleu",
    inputs: Iterable[str] | None = None,
    language: str | None = None,
    *,
    classifier: str | Path | None = None,
    device: str = "cpu",
) -> float:
    """Score the outputs as a study would score its test set.

    `references` holds a text, or a list of texts, for each output. `metric` is a built-in metric's name,
    `file.py:function` or a function. iBLEU and SARI need the `inputs`, and G-Score a `classifier` folder.
    """
    if inputs is None and metric in ("ibleu", "sari"):
        raise SettingsError(f"{metric} compares each output with its input: pass them as inputs=")
    texts = _texts("outputs", outputs)
    sources = [""] * len(texts) if inputs is None else _texts("inputs", inputs)
    entries = _texts("references", references) if isinstance(references, str) else references
    lists = [
        _texts(
            f"references[{n}]",
            entry if isinstance(entry, Iterable) and not isinstance(entry, str) else [entry],
        )
        for n, entry in enumerate(entries)
    ]
    for name, found in (("references", lists), ("inputs", sources)):
        if len(found) != len(texts):
            raise SettingsError(
                f"{name} must have one entry for each of the {len(texts)} outputs, but it has {len(found)}"
            )
    examples = [Example(str(n), source, tuple(lists[n])) for n, source in enumerate(sources)]
    splitting = splitting_for(language)
    if metric == "g_score":
        require_english(examples, splitting)
    if isinstance(metric, str):
        scorer = make_metric(metric, device, Path(classifier) if classifier else None, splitting=splitting)
    else:
        scorer = OwnMetric(getattr(metric, "__name__", "function"), metric)
    return float(scorer.corpus(texts, examples).value)


def _texts(name: str, values: Iterable[object]) -> list[str]:
    if isinstance(values, str):
        raise SettingsError(f"{name} must be a list of texts, not one text")
    texts = []
    for value in values:
        if not isinstance(value, str):
            raise SettingsError(f"{name} must hold only texts, but it holds {value!r}")
        texts.append(value)
    if not texts:
        raise SettingsError(f"{name} is empty")
    return texts
