"""What kind of examples a strategy picks with the base model (section 6)."""

from dataclasses import dataclass

import numpy as np

from repro.loop import Experiment
from repro.models.learner import Floats
from repro.strategies.state import Strategy, choose


@dataclass(frozen=True)
class FirstBatch:
    ids: list[str]
    diversity: float
    outlier_score: float
    relative_performance: float | None  # None when the whole pool scores the same


def analyze_first_batch(
    experiment: Experiment, strategy: Strategy, size: int, neighbors: int, pool_scores: Floats
) -> FirstBatch:
    """`pool_scores` are the base model's per-example scores. The seed is round 1's, which shares its work."""
    experiment.fit([], 0)
    state = experiment.state([], 1)
    batch, _ = choose(strategy, state, size)
    embeddings = experiment.learner.embed(state.pool)
    return FirstBatch(
        [experiment.pool[position].id for position in batch],
        diversity(embeddings[batch]),
        outlier_score(embeddings, batch, neighbors),
        relative_performance(pool_scores, batch),
    )


def base_model_scores(experiment: Experiment) -> Floats:
    experiment.fit([], 0)
    outputs = experiment.learner.generate(experiment.prompts(experiment.pool))
    return experiment.metric.each([output.text for output in outputs], experiment.pool)


def diversity(batch: Floats) -> float:
    """The mean distance to the batch's centre."""
    return float(np.linalg.norm(batch - batch.mean(axis=0, dtype=float), axis=1).mean())


def outlier_score(pool: Floats, batch: list[int], neighbors: int) -> float:
    """The mean distance from the batch's examples to their nearest other examples in the pool."""
    from scipy.spatial.distance import cdist

    distances = np.sort(cdist(pool[batch], pool), axis=1)
    return float(distances[:, 1 : neighbors + 1].mean())  # column 0 is the example itself


def relative_performance(pool_scores: Floats, batch: list[int]) -> float | None:
    """How far the batch's mean score lies from the pool's, in the pool's standard deviations."""
    if pool_scores.min() == pool_scores.max():
        return None
    return float((pool_scores[batch].mean() - pool_scores.mean()) / pool_scores.std())
