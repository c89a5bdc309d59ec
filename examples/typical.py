"""A strategy of your own. Use it as `typical.py:typical` in a study file or with `al4nlg select`."""

import numpy as np
from scipy.cluster.vq import kmeans2

from al4nlg import Picks, PoolState


def typical(state: PoolState, n: int) -> Picks:
    """Pick the most typical example of each k-means cluster that has no label yet, largest cluster first."""
    embeddings = state.learner.embed(state.unlabeled + state.labeled)
    unlabeled = len(state.unlabeled)
    # With this many clusters, n of them have no label, unless some come out empty.
    centres, cluster_of = kmeans2(embeddings, len(state.labeled) + n, minit="points", seed=state.rng)
    distances = np.linalg.norm(embeddings - centres[cluster_of], axis=1)
    scores = -distances[:unlabeled]  # what fills the batch if clusters run out
    for cluster in set(cluster_of[:unlabeled]) - set(cluster_of[unlabeled:]):
        members = np.flatnonzero(cluster_of == cluster)
        scores[members[distances[members].argmin()]] = len(members)
    return state.highest(scores, n)
