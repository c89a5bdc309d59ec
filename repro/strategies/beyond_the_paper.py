"""Strategies beyond the paper: two controls, two that cover the pool, and two hybrids with uncertainty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from repro.models.learner import Floats
from repro.strategies.bleu_variance import bleu_variances
from repro.strategies.paper import embeddings_of, in_domain_diverse
from repro.strategies.state import Count, Passes, Picks, PoolState, Positive, Share

CANDIDATES = 10_000  # the paper's pool size. From a larger pool, only this many random examples can be picked
BLOCK_ROWS = 512
ROUNDING = 2e-7  # of one float32 similarity. Gains that differ by less for each example are a tie
SHORTLIST = 10


def random_again(state: PoolState, n: int, draw: Count = 1) -> list[int]:
    """Uniform picks with another seed. Its distance from `random` shows how much of a gain is noise."""
    rng = np.random.default_rng([state.seed, draw])
    return [int(index) for index in rng.permutation(len(state.unlabeled))[:n]]


def longest(state: PoolState, n: int) -> Picks:
    """Pick the inputs with the most characters: the control for a strategy that may only favor length."""
    return state.highest([len(prompt.text) for prompt in state.unlabeled], n)


def facility_location(
    state: PoolState, n: int, gamma: Positive = 1.0, candidates: Count = CANDIDATES
) -> Picks:
    """Pick the examples that raise the pool's similarity to its nearest labeled ones the most.

    Bhatt et al. (2024), arXiv 2401.06692. It is also MaxHerding (Bae et al., 2024), arXiv 2407.12212.
    """
    weights = np.ones(len(state.unlabeled))
    return greedy_coverage(*embeddings_of(state), n, weights, state.candidates(max(n, candidates)), gamma)


def uherding(state: PoolState, n: int, gamma: Positive = 1.0, candidates: Count = CANDIDATES) -> Picks:
    """Facility location in which an example counts as much as the model is unsure of it.

    Uncertainty Herding (Bae et al., 2025), arXiv 2412.20644. Using mean token entropy is our adaptation.
    """
    weights = state.learner.entropies(state.unlabeled) if state.labeled else np.ones(len(state.unlabeled))
    return greedy_coverage(*embeddings_of(state), n, weights, state.candidates(max(n, candidates)), gamma)


def greedy_coverage(
    unlabeled: Floats,
    labeled: Floats,
    n: int,
    weights: Floats,
    candidates: NDArray[np.intp],
    gamma: float = 1.0,
) -> Picks:
    """Take the candidate c with the highest gain, the sum over i of weight_i max(k_ic - cover_i, 0), n times.

    cover_i is the highest similarity k from example i to a labeled or picked one. A pick raises the cover of
    few examples, and only their terms are computed again, so no N x N matrix is needed.
    """
    total = unlabeled.sum(axis=0, dtype=float) + labeled.sum(axis=0, dtype=float)
    center = (total / (len(unlabeled) + len(labeled))).astype(unlabeled.dtype)
    points, known = unit_length(unlabeled - center), unit_length(labeled - center)
    choices, everyone = points[candidates], np.arange(len(points))

    def gains_between(rows: NDArray[np.intp], low: Floats, high: Floats) -> Floats:
        """The part of each candidate's gain that lies between these examples' covers `low` and `high`."""

        def summed(k: Floats, of: NDArray[np.intp]) -> Any:
            clipped = np.maximum(k, low[of, None])
            np.minimum(clipped, high[of, None], out=clipped)
            return np.einsum("i,ij->j", weights[of], clipped, dtype=float)

        gains = np.full(len(choices), -np.einsum("i,i", weights[rows], low[rows], dtype=float))
        symmetric = len(rows) == len(choices) == len(points)  # then half of the similarities give the rest
        for block in _blocks(rows):
            start = block[0] if symmetric else 0
            k = _similarity(points[block], choices[start:], gamma)
            gains[start:] += summed(k, block)
            if symmetric:
                gains[block] += summed(k[:, len(block) :].T, rows[start + len(block) :])
        return gains

    nearest = [_similarity(points[block], known, gamma).max(axis=1, initial=0) for block in _blocks(everyone)]
    cover = np.concatenate(nearest)
    gains = gains_between(everyone, cover, np.ones_like(cover))
    indices, scores = [], []
    for _ in range(n):
        best = np.argmax(gains >= gains.max() - ROUNDING * weights.sum())
        indices.append(int(candidates[best]))
        scores.append(max(float(gains[best]), 0.0))
        raised = np.maximum(cover, _similarity(points, choices[[best]], gamma)[:, 0])
        gains -= gains_between(np.flatnonzero(raised > cover), cover, raised)
        gains[best], cover = -np.inf, raised
    return Picks(indices, scores)


def unit_length(vectors: Floats) -> Floats:
    """Scales `vectors` in place. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.divide(vectors, lengths, out=vectors, where=lengths > 0)


def _similarity(points: Floats, others: Floats, gamma: float) -> Floats:
    """k = exp(-gamma |e - e'|^2), where |e - e'|^2 = 2 - 2 e.e' for vectors of unit length."""
    exponents = points @ others.T
    exponents -= 1
    exponents *= 2 * gamma
    np.exp(exponents, out=exponents)
    return exponents


def _blocks(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return [rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS)]


def huds(state: PoolState, n: int, diversity_weight: Share = 0.5, strata: Count = 10) -> Picks:
    """Pick uncertain examples that are unlike the other examples of about the same uncertainty.

    Hybrid Uncertainty and Diversity Sampling (Azeemi et al., COLING 2025), arXiv 2403.09259.
    """
    uncertainty = -state.learner.log_probs(state.unlabeled)
    embeddings = state.learner.embed(state.unlabeled)
    stratum_of = np.digitize(uncertainty, np.linspace(uncertainty.min(), uncertainty.max(), strata + 1)[1:-1])
    distance = np.empty(len(uncertainty))
    for stratum in np.unique(stratum_of):
        members = embeddings[stratum_of == stratum]
        (center,) = unit_length(members.mean(axis=0, dtype=float, keepdims=True))
        distance[stratum_of == stratum] = 1 - np.einsum("ij,j->i", unit_length(members), center)
    return state.highest((1 - diversity_weight) * uncertainty + diversity_weight * distance, n)


def dual(
    state: PoolState,
    n: int,
    shortlist: Count = SHORTLIST,
    max_variance: Share = 0.96,
    idds_weight: Share | None = None,
    mc_passes: Passes | None = None,
) -> Picks:
    """Pick half of the batch at random, and each other example by BLEU variance from a shortlist by IDDS.

    Diversity and Uncertainty Active Learning (Giouroukis et al., 2025), arXiv 2503.00867.
    """
    settings = state.settings
    weight = settings.idds_weight if idds_weight is None else idds_weight
    lists = _shortlists(state, n - n // 2, shortlist, weight)
    prompts = [state.unlabeled[index] for index in lists.flat]
    samples = state.learner.dropout_samples(prompts, mc_passes or settings.mc_passes, state.seed)
    variances = np.reshape(bleu_variances(samples, settings.splitting), lists.shape)
    # Outputs that disagree almost fully are taken for noise. If a whole list's do, its first example wins.
    winners = np.arange(len(lists)), np.where(variances < max_variance, variances, -1).argmax(axis=1)
    at_random = state.rng.permutation(np.delete(np.arange(len(state.unlabeled)), lists[winners]))[: n // 2]
    return Picks(
        [*lists[winners].tolist(), *at_random.tolist()], [*variances[winners].tolist(), *[None] * (n // 2)]
    )


def _shortlists(state: PoolState, count: int, length: int, weight: float) -> NDArray[np.intp]:
    """[count, length]. Once shortlisted, an example counts as labeled for IDDS, in later rounds too."""
    positions = np.array(state.unlabeled_positions)
    seen = np.isin(positions, state.memory.get("shortlisted", []))
    if np.count_nonzero(~seen) < count * length:  # a small pool has run out of new examples
        seen[:], length = False, min(length, len(positions) // count)
    unlabeled, labeled = embeddings_of(state)
    fresh, known = np.flatnonzero(~seen), np.concatenate([labeled, unlabeled[seen]])
    lists = fresh[list(in_domain_diverse(unlabeled[fresh], known, count * length, weight, length).indices)]
    seen[lists] = True
    state.memory["shortlisted"] = positions[seen].tolist()
    return lists.reshape(count, length)
