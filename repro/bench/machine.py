"""This machine's FLOP/s on a large matrix product, which no engine can exceed."""

from time import perf_counter

import torch
from torch.nn import functional

from repro.models.fast.kernels import keep_freed_memory, product
from repro.models.learner import Precision


def product_rate(device: str, precision: Precision) -> float:
    """FLOP/s: the best of 30 tries with each of the two routines that the engines use."""
    size, dtype = 1536 if device == "cpu" else 8192, torch.bfloat16 if precision == "bf16" else torch.float32
    matrix = torch.randn(size, size, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    keep_freed_memory()
    seconds = []
    for multiply in (product, functional.linear) * 30:
        started = perf_counter()
        multiply(matrix, matrix)[0, 0].item()  # reading a result waits for a GPU
        seconds.append(perf_counter() - started)
    return 2 * size**3 / min(seconds)
