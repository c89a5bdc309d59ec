"""Dropout as a function that the forward pass is handed, so there is no mode to leave switched on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from repro.models.devices import seeded

Dropout = Callable[[Tensor], Tensor]


def no_dropout(x: Tensor) -> Tensor:
    return x


@contextmanager
def seeded_dropout(rate: float, seed: int, device: str) -> Iterator[Dropout]:
    if rate == 0:
        yield no_dropout
    elif device == "cpu":
        yield partial(_drop, rate=rate, source=np.random.SFC64(seed))
    else:  # one fused kernel, which takes no generator of ours
        with seeded(seed, device):
            yield partial(functional.dropout, p=rate)


def _drop(x: Tensor, rate: float, source: np.random.BitGenerator) -> Tensor:
    """Sixteen random bits for each element give the rate to 1e-5, at a fraction of `bernoulli_`'s cost."""
    draws = source.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy((draws >= round(rate * 2**16)).view(np.uint8))
    mask = torch.empty_like(x)  # in x's order in memory, and filled in that order
    mask.as_strided((x.numel(),), (1,)).copy_(kept)
    return (x * mask).mul_(1 / (1 - rate))
