"""Sequences laid end to end. Only attention needs a rectangle, so nothing else works on padding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repro.models.fast.allocation import send
from repro.models.tokens import TokenIds


@dataclass(frozen=True)
class Packing:
    sources: Tensor  # [rows, longest]: the token in each cell of the rectangle; padding repeats a real one
    cells: Tensor  # [tokens]: each token's cell in the flattened rectangle
    mask: Tensor  # [rows, longest]: 0 on tokens, minus infinity on padding
    _orders: dict[tuple[int, int], tuple[Tensor, Tensor]] = field(default_factory=dict, init=False)

    @property
    def longest(self) -> int:
        return self.sources.shape[1]

    def pad(self, x: Tensor) -> Tensor:
        """[tokens, width] -> [rows, longest, width]."""
        return x.contiguous().index_select(0, self.sources.flatten()).unflatten(0, self.sources.shape)

    def unpad(self, x: Tensor) -> Tensor:
        """[rows, longest, width] -> [tokens, width]."""
        return x.flatten(0, 1).index_select(0, self.cells)

    def split_heads(self, x: Tensor, parts: int, heads: int) -> Tensor:
        """[tokens, parts x heads x size] -> [parts, rows x heads, longest, size], in one kernel."""
        vectors = x.contiguous().view(len(x) * parts * heads, -1)
        padded = _Reorder.apply(vectors, *self._order(parts, heads))
        return padded.view(parts, -1, self.longest, vectors.shape[1])

    def join_heads(self, x: Tensor) -> Tensor:
        """[rows x heads, longest, size] -> [tokens, heads x size]."""
        to_padded, to_packed = self._order(1, len(x) // len(self.sources))
        return _Reorder.apply(x.flatten(0, 1), to_packed, to_padded).view(len(self.cells), -1)

    def _order(self, parts: int, heads: int) -> tuple[Tensor, Tensor]:
        """The place of each padded vector among the packed ones, and the reverse. All layers share them."""
        if (parts, heads) not in self._orders:
            rows, device = len(self.sources), self.cells.device
            packed = torch.arange(len(self.cells) * parts * heads, device=device).view(-1, parts, heads)
            padded = torch.arange(parts * rows * heads * self.longest, device=device)
            self._orders[parts, heads] = (
                self.pad(packed).permute(2, 0, 3, 1).flatten(),
                self.unpad(padded.view(parts, rows, heads, -1).permute(1, 3, 0, 2)).flatten(),
            )
        return self._orders[parts, heads]


class _Reorder(torch.autograd.Function):
    """`x[order]`. Padding has no gradient, so the backward pass moves vectors back and need not add any."""

    @staticmethod
    def forward(context: Any, x: Tensor, order: Tensor, reverse: Tensor) -> Tensor:
        context.order, context.reverse = order, reverse
        return x.index_select(0, order)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        order, reverse = context.order, context.reverse
        if len(reverse) <= len(order):
            return upstream.index_select(0, reverse), None, None
        return upstream.new_zeros(len(reverse), upstream.shape[1]).index_put_((order,), upstream), None, None


def pack(rows: Sequence[TokenIds], device: torch.device) -> Packing:
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    return Packing(
        sources=send(real.cumsum().reshape(real.shape) - 1, device),
        cells=send(np.flatnonzero(real), device),
        mask=send(np.where(real, 0, -np.inf).astype(np.float32), device),
    )
