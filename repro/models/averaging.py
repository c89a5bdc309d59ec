"""Averaging a model's weights over the epochs of its fine-tuning, alike in both engines."""

from collections.abc import Mapping

import torch
from torch import Tensor


class WeightAverage:
    """The weights after epoch e count e times. That keeps what a high rate learns, with less of its noise."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = weights  # which training updates in place
        self.means: dict[str, Tensor] = {}

    @torch.no_grad()
    def add(self, epoch: int) -> None:
        self.means = self.means or {name: values.clone() for name, values in self._weights.items()}
        for name, mean in self.means.items():
            mean.lerp_(self._weights[name], 2 / (epoch + 1))

    @torch.no_grad()
    def apply(self) -> None:
        """If no epoch was added, the weights stay as they are."""
        for name, mean in self.means.items():
            self._weights[name].copy_(mean)
