"""The paper's six strategies (sections 4.4 and 6.2.2).

Core-Set and IDDS cover the pool, in time and memory that are linear in its size. MTE, MC Dropout and Oracle
look for the model's weak spots.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from data_prep.examples import Example
from repro.errors import StrategyError
from repro.metrics.metric import Metric
from repro.models.learner import Floats
from repro.strategies.bleu_variance import bleu_variances, leading_variances
from repro.strategies.state import Count, Passes, Picks, PoolState, Share, Strategy

BLOCK_ROWS = 128  # a block's differences stay in the processor's cache
CANDIDATES_PER_PICK = 25  # with fewer, stopping early saves too few samples to pay for its smaller batches


def random(state: PoolState, n: int) -> list[int]:
    """The paper's baseline: uniform picks."""
    return [int(index) for index in state.rng.permutation(len(state.unlabeled))[:n]]


def coreset(state: PoolState, n: int) -> Picks:
    """Pick the example farthest from everything labeled, n times (Sener and Savarese, 2018)."""
    unlabeled, labeled = embeddings_of(state)
    return farthest_first(unlabeled, labeled, n, state.rng)


def idds(state: PoolState, n: int, idds_weight: Share | None = None) -> Picks:
    """Pick examples like the rest of the pool and unlike the labeled ones (Tsvigun et al., 2022)."""
    unlabeled, labeled = embeddings_of(state)
    weight = state.settings.idds_weight if idds_weight is None else idds_weight
    first_with: dict[str, int] = {}
    texts = [first_with.setdefault(prompt.text, index) for index, prompt in enumerate(state.unlabeled)]
    return in_domain_diverse(unlabeled, labeled, n, weight, texts=np.array(texts))


def mean_token_entropy(state: PoolState, n: int) -> Picks:
    """Pick the examples whose greedy output the model is least sure of (Zhao et al., 2020)."""
    return state.highest(state.learner.entropies(state.unlabeled), n)


def mc_dropout(
    state: PoolState,
    n: int,
    mc_passes: Passes | None = None,
    mc_candidates: Count | None = None,
    stop_early: bool = True,
) -> Picks:
    """Pick the examples whose outputs under dropout disagree most (Gidiotis and Tsoumakas, 2021)."""
    passes, splitting = mc_passes or state.settings.mc_passes, state.settings.splitting
    candidates = state.candidates(max(n, mc_candidates or state.settings.mc_candidates or len(state.pool)))
    prompts = [state.unlabeled[index] for index in candidates]

    def sample(rows: NDArray[np.intp]) -> list[str]:
        seed = int(state.rng.integers(2**32))
        return [texts[0] for texts in state.learner.dropout_samples([prompts[row] for row in rows], 1, seed)]

    scores = np.full(len(state.unlabeled), -1.0)  # below every variance
    if stop_early and len(prompts) >= CANDIDATES_PER_PICK * n:
        scores[candidates] = leading_variances(sample, len(prompts), n, passes, splitting)
    else:  # the definition
        scores[candidates] = bleu_variances(
            state.learner.dropout_samples(prompts, passes, state.seed), splitting
        )
    return state.highest(scores, n)


def oracle_for(pool: Sequence[Example], metric: Metric) -> Strategy:
    """The one strategy that is handed the pool's references."""

    def oracle(state: PoolState, n: int) -> Picks:
        """Pick the examples on which the model's output scores worst."""
        outputs = [output.text for output in state.learner.generate(state.unlabeled)]
        return state.lowest(
            metric.each(outputs, [pool[position] for position in state.unlabeled_positions]), n
        )

    return oracle


def oracle_without_references(state: PoolState, n: int) -> Picks:
    raise StrategyError("oracle needs the targets of the unlabeled examples, so it runs only in a study")


def farthest_first(unlabeled: Floats, labeled: Floats, n: int, rng: np.random.Generator) -> Picks:
    indices: list[int] = []
    scores: list[float | None] = []
    nearest = _distance_to_nearest(unlabeled, labeled) if len(labeled) else np.full(len(unlabeled), np.inf)
    for _ in range(n):
        # With no labels, one random example starts the batch (appendix A.5).
        start = not indices and not len(labeled)
        pick = int(rng.integers(len(unlabeled)) if start else nearest.argmax())
        indices.append(pick)
        scores.append(None if start else float(nearest[pick]))
        nearest = np.minimum(nearest, _distance_to_nearest(unlabeled, unlabeled[[pick]]))
        nearest[pick] = -np.inf
    return Picks(indices, scores)


def in_domain_diverse(
    unlabeled: Floats,
    labeled: Floats,
    n: int,
    weight: float,
    at_once: int = 1,
    texts: NDArray[np.intp] | None = None,
) -> Picks:
    """Take the best `at_once` examples, count them as labeled, and repeat.

    `texts` gives equal examples one number. None of them is taken twice while any other is left.
    A mean of dot products is a dot product with a sum, so two running sums replace the N x N matrix.
    """
    indices: list[int] = []
    scores: list[float] = []
    unlabeled_sum, labeled_sum = unlabeled.sum(axis=0, dtype=float), labeled.sum(axis=0, dtype=float)
    with_itself = np.einsum("ij,ij->i", unlabeled, unlabeled, dtype=float)
    for picked in range(0, n, at_once):
        attraction = weight / max(1, len(unlabeled) - picked - 1)
        repulsion = (1 - weight) / max(1, len(labeled) + picked)
        # Unlike a BLAS product, einsum rounds equal rows equally, which keeps ties.
        score = np.einsum("ij,j->i", unlabeled, attraction * unlabeled_sum - repulsion * labeled_sum)
        score -= attraction * with_itself
        score[indices] = -np.inf
        if texts is not None and not (repeats := np.isin(texts, texts[indices])).all():
            score[repeats] = -np.inf
        for pick in np.argsort(-score, kind="stable")[:at_once].tolist():
            indices.append(pick)
            scores.append(float(score[pick]))
            unlabeled_sum -= unlabeled[pick]
            labeled_sum += unlabeled[pick]
    return Picks(indices, scores)


def embeddings_of(state: PoolState) -> tuple[Floats, Floats]:
    """Those of the unlabeled examples, and those of the labeled ones."""
    return state.learner.embed(state.unlabeled), state.learner.embed(state.labeled)


def _distance_to_nearest(points: Floats, centers: Floats) -> Floats:
    """A matrix product finds the nearest center; a subtraction gives its distance without cancellation."""
    precise = centers.astype(float)
    half_norms = (precise**2).sum(axis=1) / 2
    squares = np.empty(len(points))
    for start in range(0, len(points), BLOCK_ROWS):
        block = points[start : start + BLOCK_ROWS]
        nearest = (block @ precise.T - half_norms).argmax(axis=1) if len(centers) > 1 else 0
        difference = block - centers[nearest]
        squares[start : start + BLOCK_ROWS] = np.einsum("ij,ij->i", difference, difference)
    return np.sqrt(squares)
