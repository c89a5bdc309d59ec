"""What kind of examples a strategy picks with the base model (section 6).

After a warm start, a strategy never meets the base model, so the warm start's model takes its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repro.loop import Experiment
from repro.models.learner import Floats
from repro.strategies.paper import random
from repro.strategies.state import Strategy, choose


@dataclass(frozen=True)
class FirstBatch:
    ids: list[str]
    diversity: float
    outlier_score: float
    relative_performance: float | None  # None when the whole pool scores the same


def analyze_first_batch(
    experiment: Experiment,
    strategy: Strategy,
    size: int,
    neighbors: int,
    pool_scores: Floats,
    labeled: Sequence[int],
) -> FirstBatch:
    """`pool_scores` are the `unlabeled_scores`. The seed is that of the strategy's first round."""
    experiment.fit(labeled, experiment.warm_start)
    state = experiment.state(labeled, experiment.warm_start + 1)
    picks, _ = choose(strategy, state, size)
    embeddings = experiment.learner.embed(state.pool)[state.unlabeled_positions]
    batch = np.searchsorted(state.unlabeled_positions, picks).tolist()
    return FirstBatch(
        [experiment.pool[position].id for position in picks],
        diversity(embeddings[batch]),
        outlier_score(embeddings, batch, neighbors),
        relative_performance(pool_scores, batch),
    )


def warm_start_labels(experiment: Experiment, schedule: Sequence[int]) -> list[int]:
    """The positions that are labeled before a strategy first acts."""
    labeled: list[int] = []
    for number, n in enumerate(schedule[: experiment.warm_start], 1):
        labeled += choose(random, experiment.state(labeled, number), n)[0]
    return labeled


def unlabeled_scores(experiment: Experiment, labeled: Sequence[int]) -> Floats:
    """Each unlabeled example's score under the model that the strategy first picks with."""
    experiment.fit(labeled, experiment.warm_start)
    state = experiment.state(labeled, experiment.warm_start + 1)
    outputs = [output.text for output in experiment.learner.generate(state.unlabeled)]
    return experiment.metric.each(outputs, [experiment.pool[p] for p in state.unlabeled_positions])


def diversity(batch: Floats) -> float:
    """The mean distance to the batch's center."""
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
