"""Monte Carlo BLEU variance (Xiao et al., 2020): how much one input's dropout samples disagree.

Ten samples make 90 ordered pairs. `sacrebleu.sentence_bleu` would tokenize and count 180 times; here each
distinct sample is counted once, and each pair's matches serve both of its directions.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from repro.metrics.words import splitter
from repro.models.learner import Floats

MAX_ORDER = 4
FIRST_PASSES = 3  # hardly any example can be ruled out with fewer
ROUNDING = 1e-9

Sampler = Callable[[NDArray[np.intp]], list[str]]  # a new sample for each index, which may repeat
# One set for each order. Repeats are numbered, so an intersection's size is BLEU's clipped count.
Ngrams = list[set[tuple[tuple[str, ...], int]]]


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
    samples: list[list[str]] = [[] for _ in range(count)]
    sums, drawn, pairs = np.zeros(count), np.zeros(count, int), passes * (passes - 1)
    wanted = np.full(count, min(FIRST_PASSES, passes))
    while wanted.any():
        rows = np.repeat(np.arange(count), wanted)
        for row, text in zip(rows, sample(rows), strict=True):
            samples[row].append(text)
        sums[wanted > 0] = [pair_sum(samples[row], splitting) for row in np.flatnonzero(wanted)]
        drawn += wanted

        finished, pairs_seen = np.sort(sums[drawn == passes]), drawn * (drawn - 1)
        cutoff = finished[-n] if len(finished) >= n else 0
        in_reach = (drawn < passes) & (sums + pairs - pairs_seen + ROUNDING >= cutoff)
        # Those in reach get one more pass. The most promising get all of theirs, which raises the cutoff.
        leaders = np.argsort(np.where(in_reach, -sums / pairs_seen, np.inf), kind="stable")[: 2 * n]
        wanted = in_reach.astype(int)
        wanted[leaders] *= passes - drawn[leaders]
    return sums / pairs


def pair_sum(texts: Iterable[str], splitting: str) -> float:
    """The sum over ordered pairs of (1 - BLEU / 100)^2. It does not depend on the samples' order."""
    split = splitter(splitting)
    distinct = [(_ngrams(split(text)), copies) for text, copies in Counter(texts).items()]
    terms = []  # equal strings count as BLEU 100, and add nothing
    for (first, first_copies), (second, second_copies) in combinations(distinct, 2):
        matches = [len(ours & theirs) for ours, theirs in zip(first, second, strict=True)]
        for output, reference in ((first, second), (second, first)):
            terms.append(first_copies * second_copies * (1 - _bleu(matches, output, reference)) ** 2)
    return math.fsum(terms)


def _ngrams(words: list[str]) -> Ngrams:
    counts = (Counter(zip(*(words[i:] for i in range(n)), strict=False)) for n in range(1, MAX_ORDER + 1))
    return [{(gram, copy) for gram, count in order.items() for copy in range(count)} for order in counts]


def _bleu(matches: list[int], output: Ngrams, reference: Ngrams) -> float:
    """Sentence BLEU from 0 to 1, with sacrebleu's defaults: exponential smoothing and effective order."""
    if not matches[0]:
        return 0.0
    product, orders, smoothing = 1.0, 0, 1.0
    for matched, grams in zip(matches, output, strict=True):
        if grams:
            if not matched:
                smoothing /= 2
            product *= (matched or smoothing) / len(grams)
            orders += 1
    brevity_penalty = math.exp(min(0.0, 1 - len(reference[0]) / len(output[0])))
    return brevity_penalty * math.pow(product, 1 / orders)
