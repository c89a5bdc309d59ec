"""Greedy decoding of one large batch, which shrinks as its rows finish."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.errors import ModelError
from repro.models.batches import length_sorted_batches
from repro.models.fast.memory import allocate, send
from repro.models.fast.model import T5
from repro.models.fast.packing import pack
from repro.models.fast.sizes import Sizes
from repro.models.fast.vocabulary import best_tokens, entropy
from repro.models.tokens import TokenIds


class Decoded(NamedTuple):
    tokens: TokenIds  # without EOS
    entropy: float  # the mean over its steps; 0 unless it was asked for


def greedy(
    model: T5,
    prompts: Sequence[TokenIds],
    stops: Collection[int],
    limit: int,
    sizes: Sizes,
    *,
    with_entropy: bool,
) -> list[Decoded]:
    decoder = Decoder(model, prompts, limit, sizes)
    outputs, lengths = np.zeros((len(prompts), limit), np.int64), np.full(len(prompts), limit)
    entropies = np.zeros(len(prompts))
    rows = np.arange(len(prompts))  # the prompt that each row of the decoder works on
    tokens = np.full(len(prompts), model.architecture.start_token)
    for step in range(limit):
        states = decoder.step(send(tokens, model.device))
        choices = [_choose(model.logits(part), with_entropy) for part in states.split(sizes.head_rows)]
        tokens, step_entropies = (torch.cat(parts).cpu().numpy() for parts in zip(*choices, strict=True))
        if not np.isfinite(step_entropies).all():
            raise ModelError("the model's output is not finite")
        outputs[rows, step] = tokens
        entropies[rows] += step_entropies
        finished = np.isin(tokens, list(stops))
        lengths[rows[finished]] = step
        if finished.all():
            break
        if finished.any():
            kept = decoder.drop_rows(finished)
            rows, tokens = rows[kept], tokens[kept]
    entropies /= np.minimum(lengths + 1, limit)
    return [Decoded(ids[:n].tolist(), mean) for ids, n, mean in zip(outputs, lengths, entropies, strict=True)]


def _choose(logits: Tensor, with_entropy: bool) -> tuple[Tensor, Tensor]:
    top, tokens = best_tokens(logits)
    # Without entropies, zeros stand in that are NaN if a logit is.
    return tokens, entropy(logits, top) if with_entropy else top.float() * 0


class Decoder:
    """What a batch remembers between steps: its prompts' encoder states, and its own keys and values."""

    def __init__(self, model: T5, prompts: Sequence[TokenIds], limit: int, sizes: Sizes) -> None:
        self.model, self.sizes, self.position = model, sizes, 0
        self.lengths = np.array([len(ids) for ids in prompts])
        layers, _, inner, width = model.weights["decoder.qkv"].shape
        self.bias = model.position_bias("decoder", limit)
        self.mask = pack(prompts, model.device).mask.to(model.dtype)
        self.memory = allocate((*self.mask.shape, width), model.dtype, model.device).zero_()
        for rows in length_sorted_batches(self.lengths.tolist(), sizes.encoder_tokens):
            states = encoder_states(model, [prompts[row] for row in rows])
            self.memory[send(rows, model.device), : states.shape[1]] = states.to(model.dtype)
        self.cache = [self.mask.new_empty(2, 0, len(prompts), inner)] * layers  # keys and values, by step

    def step(self, tokens: Tensor) -> Tensor:
        if self.position == self.cache[0].shape[1]:
            self._grow_cache()
        x = self.model.run("decoder", self.model.embed(tokens), self._attend_to_past, self._attend_to_prompt)
        self.position += 1
        return x

    def drop_rows(self, finished: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Fill the gaps from the end, which moves few rows. Return the old place of each row that is left."""
        kept = np.arange(np.count_nonzero(~finished))
        gaps = np.flatnonzero(finished[: len(kept)])
        kept[gaps] = len(kept) + np.flatnonzero(~finished[len(kept) :])
        target, source = send(gaps, self.model.device), send(kept[gaps], self.model.device)
        for state in (self.memory, self.mask, *(x[:, : self.position].movedim(2, 0) for x in self.cache)):
            state[target] = state[source]
        self.lengths = self.lengths[kept]
        self.memory, self.mask = self.memory[: len(kept)], self.mask[: len(kept)]
        self.cache = [x[:, :, : len(kept)] for x in self.cache]
        return kept

    def _grow_cache(self) -> None:
        """Most rows finish early, so room for later steps is made only for those that get there."""
        steps = min(max(2 * self.position, 16), self.bias.shape[1])
        for layer, old in enumerate(self.cache):
            self.cache[layer] = allocate((2, steps, *old.shape[2:]), old.dtype, old.device)
            self.cache[layer][:, : self.position] = old

    def _attend_to_past(self, layer: int, qkv: Tensor) -> Tensor:
        rows, heads, seen = len(qkv), self.model.architecture.heads, self.position + 1
        q, k, v = qkv.chunk(3, -1)
        keys, values = self.cache[layer][:, :seen]  # [steps, rows, inner]
        keys[-1], values[-1] = k, v
        keys, values = (x.view(seen, rows * heads, -1).transpose(0, 1) for x in (keys, values))
        scores = (q.contiguous().view(rows * heads, 1, -1) @ keys.mT).view(rows, heads, seen)
        attention = self.model.drop(scores.add_(self.bias[:, self.position, :seen]).softmax(-1))
        return (attention.view(rows * heads, 1, seen) @ values).view(rows, -1)

    def _attend_to_prompt(self, layer: int, q: Tensor) -> Tensor:
        """Project the one query, not the prompt's many tokens: q.(Km) = (K'q).m, and sum a(Vm) = V(sum am).

        So no layer computes or stores keys and values for the prompt. All read the same encoder states.
        """
        heads, width = self.model.architecture.heads, self.memory.shape[-1]
        to_key, to_value = self.model.matrices["decoder.cross_kv"][layer].weight.view(2, heads, -1, width)
        q = (q.unflatten(-1, (heads, -1)).transpose(0, 1) @ to_key).transpose(0, 1)  # [rows, heads, width]
        mixed = q.new_empty(q.shape)
        for rows, longest in self._bands():
            memory, mask = self.memory[rows, :longest], self.mask[rows, None, :longest]
            attention = self.model.drop(torch.baddbmm(mask, q[rows], memory.mT).softmax(-1))
            torch.bmm(attention, memory, out=mixed[rows])
        return (mixed.transpose(0, 1) @ to_value.mT).transpose(0, 1).flatten(1)

    def _bands(self) -> Iterator[tuple[slice, int]]:
        """Neighbouring rows have prompts of like length, so each band skips most of the padding."""
        start = 0
        while start < len(self.lengths):
            rows = slice(start, start + max(1, self.sizes.band_tokens // self.lengths[start:].max()))
            yield rows, self.lengths[rows].max()
            start = rows.stop


def encoder_states(model: T5, prompts: Sequence[TokenIds]) -> Tensor:
    """[rows, longest, width], with zeros for padding."""
    packing = pack(prompts, model.device)
    states = model.encode(model.embed(send(np.concatenate(prompts), model.device)), packing)
    return packing.pad(states).mul_(packing.mask.eq(0).unsqueeze(-1))
