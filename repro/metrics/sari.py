"""SARI (Xu et al., 2016), which scores an output's edits of its input and not the words that both share."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from data_prep.examples import Example
from data_prep.tasks import Task
from repro.metrics.metric import Score, main_texts
from repro.metrics.words import splitter
from repro.models.learner import Floats

_EDITS = ("add", "keep", "delete")
_ORDERS = (1, 2, 3, 4)

NGrams = Counter[tuple[str, ...]]


class Sari:
    """The corpus-level form of EASSE (Alva-Manchego et al., 2019): the mean F1 over edits and n-gram orders.

    An edit that neither the outputs nor the references make is left out, where EASSE gives it 0. So an output
    that equals its reference scores 100, also where that only deletes words or changes nothing.
    """

    def __init__(self, splitting: str, task: Task | None) -> None:
        self._splitting, self._task = splitting, task
        self._count = lru_cache(maxsize=1 << 16)(self._count_edits)  # an interval scores each row 31 times

    def corpus(self, outputs: Sequence[str], examples: Sequence[Example]) -> Score:
        counts = self._counts(outputs, examples).sum(axis=0)
        parts = dict(zip(_EDITS, map(_mean_f1, counts), strict=True))
        return Score(_mean_f1(counts), parts, f"sari|case:lc|tok:{self._splitting}|delete:f1")

    def each(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        return np.array([*map(_mean_f1, self._counts(outputs, examples))])

    def _counts(self, outputs: Sequence[str], examples: Sequence[Example]) -> Floats:
        rows = zip(main_texts(examples, self._task), outputs, examples, strict=True)
        return np.array([self._count(source, output, example.references) for source, output, example in rows])

    def _count_edits(self, source: str, output: str, references: tuple[str, ...]) -> Floats:
        """[edits, orders, (made by both, made by the output + made by the references)]"""
        split = splitter(self._splitting)
        texts = [split(text.lower()) for text in (source, output, *references)]
        return np.stack([_of_one_order(*(_ngrams(words, n) for words in texts)) for n in _ORDERS], axis=1)


def _ngrams(words: Sequence[str], n: int) -> NGrams:
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def _of_one_order(source: NGrams, output: NGrams, *references: NGrams) -> Floats:
    """An addition counts if any reference makes it. Keeping and deleting count by the references' share."""
    wanted: NGrams = sum(references, Counter())
    added, to_add = output.keys() - source.keys(), wanted.keys() - source.keys()
    counts = [(len(added & to_add), len(added) + len(to_add))]

    before = np.array([*source.values()], float)
    kept = np.minimum(before, [output[gram] for gram in source])
    to_keep = np.minimum(before, [wanted[gram] / len(references) for gram in source])
    for made, to_make in ((kept, to_keep), (before - kept, before - to_keep)):
        counts.append((np.minimum(made, to_make).sum(), made.sum() + to_make.sum()))
    return np.array(counts, float)


def _mean_f1(counts: Floats) -> float:
    shared, total = counts[counts[..., 1] > 0].T
    return float(np.mean(200 * shared / total)) if len(total) else 100.0
