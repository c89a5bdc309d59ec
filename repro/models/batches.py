"""Which examples go through the model together. Both engines train on the same batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from repro.models.learner import Training


def training_batches(count: int, training: Training, seed: int) -> Iterator[list[int]]:
    """Shuffle anew in each epoch, and keep the last partial batch."""
    rng = np.random.default_rng(seed)
    for _ in range(training.epochs):
        order = rng.permutation(count).tolist()
        for start in range(0, count, training.batch_size):
            yield order[start : start + training.batch_size]


def length_sorted_batches(lengths: Sequence[int], batch_tokens: int) -> Iterator[list[int]]:
    """Batches of at most `batch_tokens` with padding. The longest come first, to fail early."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        rows = max(1, batch_tokens // lengths[order[start]])
        yield order[start : start + rows]
        start += rows
