"""G-Score for formality transfer: the geometric mean of formality and BERTScore (appendix A.6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from data_prep.examples import Example
from repro.errors import ModelError
from repro.metrics.metric import Score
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
