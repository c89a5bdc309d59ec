"""T5's forward pass. Activations are [tokens, width], and the residual stream is always fp32."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from repro.models.fast.kernels import (
    Dropout,
    Matrix,
    attention_length,
    batched_product,
    rms_norm,
    send,
)
from repro.models.fast.weights import Architecture, Weights
from repro.models.tokens import TokenIds

Side = Literal["encoder", "decoder"]
Attention = Callable[[int, Tensor], Tensor]  # a layer's number and its normed input -> [tokens, inner]


@dataclass(frozen=True)
class Packing:
    """Sequences laid end to end. Only attention needs a rectangle, so nothing else works on padding."""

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
    real = np.arange(attention_length(lengths.max(), device)) < lengths[:, None]
    return Packing(
        sources=send(real.cumsum().reshape(real.shape) - 1, device),
        cells=send(np.flatnonzero(real), device),
        mask=send(np.where(real, 0, -np.inf).astype(np.float32), device),
    )


@dataclass(frozen=True)
class T5:
    architecture: Architecture
    weights: Weights  # fp32; embeddings, norms and positions are read from here
    matrices: dict[str, list[Matrix]]  # by stack and layer
    drop: Dropout

    @property
    def device(self) -> torch.device:
        return self.weights["embedding"].device

    @property
    def dtype(self) -> torch.dtype:
        return self.matrices["head"][0].weight.dtype

    def embed(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.weights["embedding"][0, 0])

    def encoder_states(self, prompts: Sequence[TokenIds]) -> Tensor:
        """[rows, at least the longest, width], with zeros for padding."""
        packing = pack(prompts, self.device)
        states = self.encode(self.embed(send(np.concatenate(prompts), self.device)), packing)
        return packing.pad(states).mul_(packing.mask.eq(0).unsqueeze(-1))

    def encode(self, x: Tensor, prompts: Packing) -> Tensor:
        bias = self.position_bias("encoder", prompts.longest) + prompts.mask[:, None, None].to(self.dtype)
        bias = bias.flatten(0, 1)
        return self.run("encoder", x, self._attention_within("encoder", prompts, bias))

    def teacher_force(self, x: Tensor, targets: Packing, memory: Tensor, prompts: Packing) -> Tensor:
        """The decoder on whole targets. Padding comes last, so the causal bias hides it too."""
        heads, memory = self.architecture.heads, memory.to(self.dtype)
        causal = self.position_bias("decoder", targets.longest).repeat(len(targets.mask), 1, 1)
        padding = prompts.mask[:, None, None].to(self.dtype).expand(-1, heads, -1, -1).flatten(0, 1)

        def attend_to_prompt(layer: int, x: Tensor) -> Tensor:
            q = self.matrices["decoder.cross_q"][layer](x)
            k, v = prompts.split_heads(self.matrices["decoder.cross_kv"][layer](memory), 2, heads)
            return targets.join_heads(
                self._attend(targets.split_heads(q, 1, heads).squeeze(0), k, v, padding)
            )

        return self.run("decoder", x, self._attention_within("decoder", targets, causal), attend_to_prompt)

    def run(
        self, side: Side, x: Tensor, attend: Attention, attend_to_prompt: Attention | None = None
    ) -> Tensor:
        """One side's layers. Training and decoding differ only in how they attend."""

        def project(name: str, layer: int, x: Tensor) -> Tensor:
            return self.matrices[f"{side}.{name}"][layer](x)

        def norm(x: Tensor) -> Tensor:
            return self._norm(x, next(gains))

        norms, final_norm = self.weights[f"{side}.norms"], self.weights[f"{side}.final_norm"]
        gains = iter(torch.cat([norms.flatten(0, 1), final_norm[0]]).mul(math.sqrt(x.shape[1])).unbind())
        x = self.drop(x)
        for layer in range(len(norms)):
            x = self.drop(project("out", layer, attend(layer, norm(x)))) + x
            if attend_to_prompt:
                x = self.drop(project("cross_out", layer, attend_to_prompt(layer, norm(x)))) + x
            hidden = self._activate(project("up", layer, norm(x)))
            x = self.drop(project("down", layer, self.drop(hidden))) + x
        return self.drop(rms_norm(x, next(gains), self._norm_floor, torch.float32))

    def logits(self, x: Tensor) -> Tensor:
        return self.matrices["head"][0](x.mul(self.architecture.output_scale))

    def position_bias(self, side: Side, length: int) -> Tensor:
        """[heads, queries, keys]. The decoder's is causal."""
        table = self.weights[f"{side}.positions"][0, 0]  # [buckets, heads]
        ahead = torch.arange(1 - length, length, device=self.device)  # how far the key lies after the query
        if side == "encoder":  # half of the buckets for each direction
            half = len(table) // 2
            buckets = _bucket(ahead.abs(), half, self.architecture.max_distance).add(ahead.gt(0).mul(half))
        else:
            buckets = _bucket(ahead.abs(), len(table), self.architecture.max_distance)
        by_distance = functional.embedding(buckets, table).T.contiguous()
        if side == "decoder":
            by_distance = by_distance.masked_fill(ahead > 0, -math.inf)
        return by_distance.unfold(1, length, 1).flip(1).contiguous().to(self.dtype)

    def _attention_within(self, side: Side, sequences: Packing, bias: Tensor) -> Attention:
        def attend(layer: int, x: Tensor) -> Tensor:
            q, k, v = sequences.split_heads(
                self.matrices[f"{side}.qkv"][layer](x), 3, self.architecture.heads
            )
            return sequences.join_heads(self._attend(q, k, v, bias))

        return attend

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        """All are [rows x heads, length, size]. T5 does not scale its scores.

        A GPU's fused kernel would sum the queries' gradient in whichever order its blocks of keys finish.
        A resumed job, which fine-tunes again from the seed, would then get another model.
        """
        return batched_product(self.drop(batched_product(q, k.mT).add_(bias).softmax(-1)), v)

    def _norm(self, x: Tensor, gain: Tensor) -> Tensor:
        return rms_norm(x, gain, self._norm_floor, self.dtype)

    @cached_property
    def _norm_floor(self) -> Tensor:
        width = self.weights["embedding"].shape[-1]
        return torch.full((), math.sqrt(self.architecture.epsilon * width), device=self.device)

    def _activate(self, up: Tensor) -> Tensor:
        if not self.architecture.gated:
            return self.architecture.activation(up)
        gate, linear = up.chunk(2, -1)
        return self.architecture.activation(gate) * linear


def matrices_of(
    weights: Weights, dtype: torch.dtype, gradients: Weights | None = None, accumulate: bool = False
) -> dict[str, list[Matrix]]:
    """Each layer's parts as one matrix. In fp32 these are views, and in bf16 a rounded copy."""
    matrices = {}
    for name, stack in matrix_stacks(weights).items():
        layers = stack.flatten(1, 2).to(dtype)
        buffers = gradients[name].flatten(1, 2) if gradients else [None] * len(layers)
        matrices[name] = [Matrix(*pair, accumulate) for pair in zip(layers, buffers, strict=True)]
    return matrices


def matrix_stacks(weights: Weights) -> Weights:
    """The stacks that activations are multiplied by. A tied model's head is its embedding."""
    looked_up = ("embedding", "positions", "norms", "final_norm")
    return {"head": weights["embedding"]} | {
        name: stack for name, stack in weights.items() if not name.endswith(looked_up)
    }


def _bucket(distance: Tensor, buckets: int, max_distance: int) -> Tensor:
    """Near positions have a bucket each, and far ones share buckets that grow logarithmically."""
    exact = buckets // 2
    growth = torch.log(distance.clamp(min=exact).float() / exact) / math.log(max_distance / exact)
    far = (exact + (growth * (buckets - exact)).long()).clamp(max=buckets - 1)
    return torch.where(distance.lt(exact), distance, far)
