"""BLEU, and iBLEU (Sun and Zhou, 2012), which also punishes copying the input."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from sacrebleu.metrics import BLEU

from data_prep.examples import Example
from repro.metrics.metric import Score
from repro.models.learner import Floats


class Bleu:
    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        references = [example.references for _, example in zip(outputs, examples, strict=True)]
        bleu = BLEU(force=True)  # `force` only silences a warning about tokenized text
        # sacrebleu wants [references][examples], with None where an example has fewer.
        result = bleu.corpus_score(list(outputs), list(zip_longest(*references)))
        parts = {f"precision_{n}": precision for n, precision in enumerate(result.precisions, 1)}
        parts |= {
            "brevity_penalty": result.bp,
            "output_length": result.sys_len,
            "reference_length": result.ref_len,
        }
        return Score(result.score, parts, f"bleu|{bleu.get_signature()}")

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        bleu = BLEU(effective_order=True)  # what `sacrebleu.sentence_bleu` builds on every call
        pairs = zip(outputs, examples, strict=True)
        return np.array([bleu.sentence_score(output, example.references).score for output, example in pairs])


class IBleu:
    REFERENCE_WEIGHT, INPUT_WEIGHT = 0.8, 0.2

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        bleu, copying = (
            Bleu().corpus(outputs, examples),
            Bleu().corpus(outputs, _inputs_as_references(examples)),
        )
        return Score(
            self.REFERENCE_WEIGHT * bleu.value - self.INPUT_WEIGHT * copying.value,
            {"bleu": bleu.value, "self_bleu": copying.value},
            f"ibleu|alpha:{self.REFERENCE_WEIGHT}|{bleu.signature}",
        )

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        bleu, copying = Bleu().each(outputs, examples), Bleu().each(outputs, _inputs_as_references(examples))
        return self.REFERENCE_WEIGHT * bleu - self.INPUT_WEIGHT * copying


def _inputs_as_references(examples: Sequence[Example]) -> list[Example]:
    return [replace(example, references=(example.input,)) for example in examples]
