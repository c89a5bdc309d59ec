"""Strategies that look for the model's weak spots (sections 4.4.2 and 6.2.2)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from data_prep.examples import Example
from repro.errors import StrategyError
from repro.metrics.metric import Metric
from repro.strategies.bleu_variance import bleu_variances, leading_variances
from repro.strategies.state import Count, Passes, Picks, PoolState, Strategy

CANDIDATES_PER_PICK = 25  # with fewer, stopping early saves too few samples to pay for its smaller batches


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
