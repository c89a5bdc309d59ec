"""Sequences laid end to end. Only attention needs a rectangle, so nothing else works on padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from repro.models.fast.memory import send
from repro.models.tokens import TokenIds


@dataclass(frozen=True)
class Packing:
    sources: Tensor  # [rows, longest]: the token in each cell of the rectangle; padding repeats a real one
    cells: Tensor  # [tokens]: each token's cell in the flattened rectangle
    mask: Tensor  # [rows, longest]: 0 on tokens, minus infinity on padding

    @property
    def longest(self) -> int:
        return self.sources.shape[1]

    def pad(self, x: Tensor) -> Tensor:
        """[tokens, width] -> [rows, longest, width]."""
        return x.contiguous().index_select(0, self.sources.flatten()).unflatten(0, self.sources.shape)

    def unpad(self, x: Tensor) -> Tensor:
        """[rows, longest, width] -> [tokens, width]."""
        return x.flatten(0, 1).index_select(0, self.cells)


def pack(rows: Sequence[TokenIds], device: torch.device) -> Packing:
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    return Packing(
        sources=send(real.cumsum().reshape(real.shape) - 1, device),
        cells=send(np.flatnonzero(real), device),
        mask=send(np.where(real, 0, -np.inf).astype(np.float32), device),
    )
