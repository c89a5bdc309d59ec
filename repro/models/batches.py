"""Which examples go through the model together, alike in both engines, and a pass's progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm


def training_batches(
    count: int, epochs: int, batch_size: int, seed: int, after_epoch: Callable[[int], None] | None = None
) -> Iterator[list[int]]:
    """Shuffle anew in each epoch, and keep the last partial batch."""
    rng = np.random.default_rng(seed)
    for epoch in range(1, epochs + 1):
        order = rng.permutation(count).tolist()
        for start in range(0, count, batch_size):
            yield order[start : start + batch_size]
        if after_epoch and count:
            after_epoch(epoch)


def length_sorted_batches(lengths: Sequence[int], batch_tokens: int) -> Iterator[list[int]]:
    """Batches of at most `batch_tokens` with padding. The longest come first, to fail early."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        rows = max(1, batch_tokens // lengths[order[start]])
        yield order[start : start + rows]
        start += rows


def progress_bar(title: str, total: int, show: bool) -> "tqdm[Any]":
    """Counts examples and shows the time left. Short passes show nothing, and a log file gets few lines."""
    delay, interval = (1.0, 0.2) if sys.stderr.isatty() else (10.0, 10.0)
    return tqdm(
        desc=title,
        total=total,
        unit=" examples",
        disable=not show,
        leave=False,
        delay=delay,
        mininterval=interval,
    )
