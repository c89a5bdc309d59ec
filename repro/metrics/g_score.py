"""G-Score for formality transfer: the geometric mean of formality and BERTScore (appendix A.6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.examples import Example
from repro.errors import ModelError, SettingsError
from repro.metrics.metric import Score
from repro.metrics.words import ENGLISH, MIXED, is_english
from repro.models.learner import Floats


@dataclass(frozen=True)
class GScore:
    formal_probabilities: Callable[[Sequence[str]], Floats]
    best_f1: Callable[[Sequence[str], Sequence[Sequence[str]]], Floats]
    signature: str

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        formality, bertscore = (float(part.mean()) for part in self._parts(outputs, examples))
        parts = {"formality": formality, "bertscore": bertscore}
        return Score(float(np.sqrt(formality * bertscore)), parts, self.signature)

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        formality, bertscore = self._parts(outputs, examples)
        return np.asarray(np.sqrt(formality * bertscore))

    def _parts(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        """[2, outputs]: formality and BERTScore, from 0 to 100. An empty output has 0 of both."""
        references = [example.references for _, example in zip(outputs, examples, strict=True)]
        parts = np.array([self.formal_probabilities(outputs), self.best_f1(outputs, references)], dtype=float)
        if not np.isfinite(parts).all():
            raise ModelError("G-Score was given a formality or BERTScore that is not finite")
        has_text = [bool(output.strip()) for output in outputs]
        # Rescaled BERTScore falls below 0 for unrelated text, and rounding can lift it above 1.
        return np.where(has_text, 100 * parts.clip(0, 1), 0.0)


def load_g_score(classifier: Path | None, device: str) -> GScore:
    if classifier is None or not (classifier / "classifier.json").is_file():
        raise SettingsError(
            "g_score needs the folder of a formality classifier. A study with that metric trains one and "
            "keeps it under classifiers/ in the cache: give it with --classifier, or classifier= in Python."
        )
    from repro.models.bertscore import BertScorer
    from repro.models.devices import resolve_device
    from repro.models.formality import FormalityClassifier

    device = resolve_device(device)
    similarity = BertScorer(device)
    signature = f"g_score|classifier:{classifier.name}|{similarity.signature}"
    return GScore(FormalityClassifier(classifier, device).formal_probabilities, similarity.best_f1, signature)


def require_english(examples: Sequence[Example], splitting: str) -> None:
    if not (is_english(examples) if splitting == MIXED else splitting == ENGLISH):
        raise SettingsError(
            "g_score cannot judge this text, because its BERTScore model knows only English. Choose another "
            'metric, such as chrf or your own. If the text is English, set language = "en".'
        )
