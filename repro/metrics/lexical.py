"""The metrics that compare an output's words or characters with those of its references.

Their libraries are imported on first use, because drawing the figures must work without them.
"""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import chain, zip_longest
from types import SimpleNamespace

import numpy as np

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.metrics.metric import Score, main_texts
from repro.metrics.words import ENGLISH, MIXED, plain_words, splitter
from repro.models.learner import Floats


@dataclass(frozen=True)
class Bleu:
    splitting: str

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        from sacrebleu.metrics import BLEU

        references = [
            self._tokenized(example.references) for _, example in zip(outputs, examples, strict=True)
        ]
        bleu = BLEU(tokenize="none", force=True)  # `force` only silences a warning about tokenized text
        # sacrebleu wants [references][examples], with None where an example has fewer.
        result = bleu.corpus_score(self._tokenized(outputs), list(zip_longest(*references)))
        parts = {f"precision_{n}": precision for n, precision in enumerate(result.precisions, 1)}
        parts |= {
            "brevity_penalty": result.bp,
            "output_length": result.sys_len,
            "reference_length": result.ref_len,
        }
        signature = str(bleu.get_signature()).replace("tok:none", f"tok:{self.splitting}")
        return Score(result.score, parts, f"bleu|{signature}")

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        from sacrebleu.metrics import BLEU

        bleu = BLEU(tokenize="none", effective_order=True)  # as `sentence_bleu` does
        pairs = zip(self._tokenized(outputs), examples, strict=True)
        return np.array([bleu.sentence_score(text, self._tokenized(e.references)).score for text, e in pairs])

    def _tokenized(self, texts: Sequence[str]) -> list[str]:
        return [" ".join(words) for words in map(splitter(self.splitting), texts)]


class IBleu:
    """iBLEU (Sun and Zhou, 2012), which also punishes copying the input."""

    REFERENCE_WEIGHT, INPUT_WEIGHT = 0.8, 0.2

    def __init__(self, splitting: str, task: Task | None) -> None:
        self._bleu, self._task = Bleu(splitting), task

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        bleu = self._bleu.corpus(outputs, examples)
        copying = self._bleu.corpus(outputs, self._inputs_as_references(examples))
        return Score(
            self.REFERENCE_WEIGHT * bleu.value - self.INPUT_WEIGHT * copying.value,
            {"bleu": bleu.value, "self_bleu": copying.value},
            f"ibleu|alpha:{self.REFERENCE_WEIGHT}|{bleu.signature}",
        )

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        bleu = self._bleu.each(outputs, examples)
        copying = self._bleu.each(outputs, self._inputs_as_references(examples))
        return self.REFERENCE_WEIGHT * bleu - self.INPUT_WEIGHT * copying

    def _inputs_as_references(self, examples: Sequence[Example]) -> list[Example]:
        pairs = zip(examples, main_texts(examples, self._task), strict=True)
        return [replace(example, references=(text,)) for example, text in pairs]


class ChrF:
    """chrF (Popović, 2015): the F-score of character n-grams, which needs no word splitting."""

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        from sacrebleu.metrics import CHRF

        references = [_composed(example.references) for _, example in zip(outputs, examples, strict=True)]
        chrf = CHRF()
        result = chrf.corpus_score(_composed(outputs), list(zip_longest(*references)))
        return Score(result.score, {}, f"chrf|{chrf.get_signature()}")

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        from sacrebleu.metrics import CHRF

        chrf, pairs = CHRF(), zip(_composed(outputs), examples, strict=True)
        return np.array([chrf.sentence_score(output, _composed(e.references)).score for output, e in pairs])


def _composed(texts: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFC", text) for text in texts]


class RougeL:
    """The mean F1 against each example's best reference.

    rouge-score's own tokenizer stems, and keeps only a to z and 0 to 9, so it serves for English alone.
    """

    def __init__(self, splitting: str) -> None:
        from rouge_score.rouge_scorer import RougeScorer
        from rouge_score.tokenizers import DefaultTokenizer

        # Stemming is most of the cost, and words recur.
        english = lru_cache(maxsize=1 << 16)(DefaultTokenizer(use_stemmer=True).tokenize)
        if splitting == ENGLISH:
            split, self._settings = partial(_english_words, english=english), "stemming:yes"
        elif splitting == MIXED:
            split, self._settings = partial(_mixed_words, english=english), f"tok:{MIXED}|stemming:yes"
        else:
            split, self._settings = partial(plain_words, splitting=splitting), f"tok:{splitting}|stemming:no"
        self._scorer = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=split))

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        precision, recall, f1 = self._triples(outputs, examples).mean(axis=0).tolist()
        signature = f"rouge_l|{self._settings}|references:best|version:{version('rouge-score')}"
        return Score(f1, {"precision": precision, "recall": recall}, signature)

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        return self._triples(outputs, examples)[:, 2]

    def _triples(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        """[examples, (precision, recall, F1)]"""
        pairs = zip(outputs, examples, strict=True)
        triples = [
            self._scorer.score_multi(example.references, output)["rougeL"] for output, example in pairs
        ]
        return np.asarray(100 * np.array(triples), dtype=float)


def _english_words(text: str, english: Callable[[str], list[str]]) -> list[str]:
    return list(chain.from_iterable(map(english, text.split())))


def _mixed_words(text: str, english: Callable[[str], list[str]]) -> list[str]:
    """A text without a word, such as "?" or an emoji, is compared as it is, or nothing could match it."""
    stems = (english(word) if word.isascii() else [word] for word in plain_words(text, MIXED))
    return list(chain.from_iterable(stems)) or text.split()
