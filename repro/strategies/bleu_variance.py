"""Monte Carlo BLEU variance (Xiao et al., 2020): how much one input's dropout samples disagree.

Ten samples make 90 ordered pairs. `sacrebleu.sentence_bleu` would tokenize and count 180 times. Here each
distinct sample is counted once, when it arrives, and each pair's matches serve both of its directions.
"""

import math
import sys
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import mul

import numpy as np
from numpy.typing import NDArray

from repro.metrics.words import splitter
from repro.models.learner import Floats

ORDERS = (1, 2, 3, 4)
FIRST_PASSES = 3  # hardly any example can be ruled out with fewer
ROUNDING = 1e-9

Sampler = Callable[[NDArray[np.intp]], list[str]]  # a new sample for each index, which may repeat


def bleu_variances(samples: Sequence[Sequence[str]], splitting: str) -> list[float]:
    """[inputs][passes] -> [inputs]: the mean over ordered pairs of (1 - BLEU / 100)^2."""
    return [pair_sum(texts, splitting) / (len(texts) * (len(texts) - 1)) for texts in samples]


def leading_variances(sample: Sampler, count: int, n: int, passes: int, splitting: str) -> Floats:
    """[count]. The n highest are those of `bleu_variances`, whatever the missing samples would have been.

    A variance is a mean over pairs of samples, and a pair adds at most 1. After some of its passes, an
    example can therefore reach no more than its sum so far plus 1 for each pair to come. Once n finished
    examples lie above that, it is sampled no further. No bound is tighter, because each later sample might
    share no word with any other.
    """
    samples = {row: _Samples(splitting) for row in range(count)}
    sums, drawn, pairs = np.zeros(count), np.zeros(count, int), passes * (passes - 1)
    wanted = np.full(count, min(FIRST_PASSES, passes))
    while wanted.any():
        rows = np.repeat(np.arange(count), wanted)
        for row, text in zip(rows.tolist(), sample(rows), strict=True):
            samples[row].add(text)
        sums[wanted > 0] = [each.pair_sum() for row, each in samples.items() if wanted[row]]
        drawn += wanted

        finished, pairs_seen = np.sort(sums[drawn == passes]), drawn * (drawn - 1)
        cutoff, bounds = finished[-n] if len(finished) >= n else 0, sums + pairs - pairs_seen
        in_reach = np.flatnonzero((drawn < passes) & (bounds + ROUNDING >= cutoff))
        samples = {row: samples[row] for row in in_reach.tolist()}

        # The highest bounds need another pass wherever the cutoff ends, so the others wait for it to rise.
        # Smaller steps than half the pool would save few samples, and each step waits for its longest output.
        wanted = np.zeros(count, int)
        wanted[_highest(bounds, in_reach, count // 2)] = 1
        leaders = _highest(sums / pairs_seen, in_reach, n)  # finishing these raises the cutoff
        wanted[leaders] = passes - drawn[leaders]
    return sums / pairs


def _highest(values: Floats, rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return np.take(rows, np.argsort(-values[rows], kind="stable")[:count])


def pair_sum(texts: Iterable[str], splitting: str) -> float:
    """The sum over ordered pairs of (1 - BLEU / 100)^2. It does not depend on the samples' order."""
    samples = _Samples(splitting)
    for text in texts:
        samples.add(text)
    return samples.pair_sum()


@dataclass(slots=True)
class _Text:
    """What later samples are compared with. Sets of n-grams would take gigabytes for a large pool."""

    words: str  # one character for each word, which makes an n-gram a substring
    repeats: dict[str, int]  # the n-grams that occur more than once, and how often
    copies: int = 1


class _Samples:
    """One example's samples so far."""

    def __init__(self, splitting: str) -> None:
        self._split = splitter(splitting)
        self._characters: dict[str, str] = {}  # by word
        self._texts: dict[str, _Text] = {}
        self._terms = array("d")  # each text against each earlier one, in both directions

    def add(self, text: str) -> None:
        if text in self._texts:  # equal strings count as BLEU 100, and add no term
            self._texts[text].copies += 1
            return
        known = self._characters
        words = "".join([known.setdefault(sys.intern(word), chr(len(known))) for word in self._split(text)])
        grams = [Counter([words[i : i + n] for i in range(len(words) + 1 - n)]) for n in ORDERS]
        new = _Text(words, {gram: count for order in grams for gram, count in order.items() if count > 1})
        for earlier in self._texts.values():
            matches = [sum(map(earlier.words.__contains__, order)) for order in grams]
            for gram in new.repeats.keys() & earlier.repeats.keys():  # BLEU's clipped counts
                matches[len(gram) - 1] += min(new.repeats[gram], earlier.repeats[gram]) - 1
            self._terms.append((1 - _bleu(matches, len(words), len(earlier.words))) ** 2)
            self._terms.append((1 - _bleu(matches, len(earlier.words), len(words))) ** 2)
        self._texts[text] = new

    def pair_sum(self) -> float:
        copies = [text.copies for text in self._texts.values()]
        pairs = [ours * theirs for index, ours in enumerate(copies) for theirs in copies[:index]]
        return math.fsum(map(mul, pairs + pairs, self._terms[::2] + self._terms[1::2]))


def _bleu(matches: list[int], output_words: int, reference_words: int) -> float:
    """Sentence BLEU from 0 to 1, with sacrebleu's defaults: exponential smoothing and effective order."""
    if not matches[0]:
        return 0.0
    product, smoothing, orders = 1.0, 1.0, matches[:output_words]
    for index, matched in enumerate(orders):
        if not matched:
            smoothing /= 2
        product *= (matched or smoothing) / (output_words - index)
    brevity_penalty = math.exp(min(0.0, 1 - reference_words / output_words))
    return brevity_penalty * math.pow(product, 1 / len(orders))
