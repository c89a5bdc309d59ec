"""T5 as a GPU runs it outside training, where moving activations takes longer than multiplying them."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from repro.models.fast.kernels import (
    Dropout,
    Matrix,
    batched_product,
    can_fuse_attention,
    fused_attention,
    like_a_gpu,
    no_dropout,
    send,
    unit_rows,
)
from repro.models.fast.model import T5, matrices_of, matrix_stacks, pack
from repro.models.fast.weights import Architecture, Weights
from repro.models.tokens import TokenIds

_NORM_BEFORE = {"qkv": 0, "cross_q": 1, "up": -1}  # by its place among a layer's norms


def inference_model(architecture: Architecture, weights: Weights, dtype: torch.dtype, drop: Dropout) -> T5:
    if not like_a_gpu(weights["embedding"].device):
        return T5(architecture, weights, matrices_of(weights, dtype), drop)
    return FoldedT5(architecture, weights, _folded_matrices(weights, architecture.heads, dtype), drop)


class FoldedT5(T5):
    """Its matrices hold the norms' gains, and its encoder never moves a vector to split or join heads."""

    def encoder_states(self, prompts: Sequence[TokenIds]) -> Tensor:
        """Prompts of similar length go through as one rectangle, position by position.

        All heads of all rows are then evenly spaced in the product's result, so views of it are attention's
        operands. Only these have the positions that fill up a multiple of 8.
        """
        packing, lengths = pack(prompts, self.device), [len(ids) for ids in prompts]
        rows, longest, projections = len(prompts), max(lengths), self.matrices["encoder.qkv"]
        tokens = send(np.concatenate(prompts), self.device)[packing.sources[:, :longest].T.flatten()]
        qkv = projections[0].weight.new_empty(packing.longest * rows, len(projections[0].weight))
        qkv[len(tokens) :].zero_()
        q, k, v = qkv.view(packing.longest, rows * self.architecture.heads, 3, -1).permute(2, 1, 0, 3)
        mix = self._attention_over(packing.mask, min(lengths))

        def attend(layer: int, x: Tensor) -> Tensor:
            torch.mm(x, projections[layer].weight.T, out=qkv[: len(x)])
            return mix(q, k, v).transpose(0, 1)[:longest].reshape(len(x), -1)

        states = self.run("encoder", self.embed(tokens), attend).view(longest, rows, -1).transpose(0, 1)
        return states.mul_(packing.mask[:, :longest].eq(0).unsqueeze(-1))

    def _attention_over(self, mask: Tensor, shortest: int) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        positions, padding = self.position_bias("encoder", mask.shape[1]), mask[:, None, None].to(self.dtype)
        if can_fuse_attention(len(mask) * len(positions), self.device):
            bias = (positions + padding).flatten(0, 1)
            rate = 0.0 if self.drop is no_dropout else self.architecture.dropout_rate
            return lambda q, k, v: fused_attention(q, k, v, bias, rate)

        def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            """All rows share one bias, which stays in the cache. Only the last few keys can be padding."""
            scores = batched_product(q, k.mT)
            scores.view(-1, *positions.shape).add_(positions)[..., shortest:].add_(padding[..., shortest:])
            return batched_product(self.drop(scores.softmax(-1)), v, out=torch.empty_like(q))

        return attend

    def _norm(self, x: Tensor, gain: Tensor) -> Tensor:
        return unit_rows(x, self._norm_floor, self.dtype)


def _folded_matrices(weights: Weights, heads: int, dtype: torch.dtype) -> dict[str, list[Matrix]]:
    """The copy in `dtype`. A matrix that follows a norm is multiplied by its gain on the way."""
    matrices = {}
    for name, stack in matrix_stacks(weights).items():
        side, _, kind = name.partition(".")
        if kind in _NORM_BEFORE:
            gains = weights[f"{side}.norms"][:, _NORM_BEFORE[kind]] * math.sqrt(stack.shape[-1])
            parts = stack.unflatten(2, (heads if name == "encoder.qkv" else 1, -1)).transpose(1, 2)
            copy = torch.empty(parts.shape, dtype=dtype, device=stack.device)  # a head's q, k and v adjoin
            layers = torch.mul(parts, gains[:, None, None, None], out=copy).flatten(1, 3)
        else:
            layers = stack.flatten(1, 2).to(dtype)
        matrices[name] = [Matrix(weight, None, accumulate=False) for weight in layers]
    return matrices
