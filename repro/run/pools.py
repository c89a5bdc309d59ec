"""A repetition's unlabeled pool (section 4.1)."""

from collections.abc import Sequence

import numpy as np

from data_prep.examples import Example
from repro.seeds import Seeds
from repro.study import Study


def draw_pool(study: Study, dataset: str, repetition: int, train: Sequence[Example]) -> list[Example]:
    """Drawn anew for each repetition, in the seeded random order that breaks ties."""
    rng = np.random.default_rng(Seeds(study.seed, dataset, repetition).of("pool"))
    return [train[index] for index in rng.permutation(len(train))[: study.pool_size]]
