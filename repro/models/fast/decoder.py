"""A batch of rows that are decoded together, one token at a time, and how large it may be."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.models.batches import length_sorted_batches
from repro.models.fast.kernels import allocate, attention_length, batched_product, no_dropout, send
from repro.models.fast.model import T5, pack
from repro.models.fast.weights import Weights
from repro.models.tokens import TokenIds

_PROMPT_DISCOUNT = 8  # a prompt's token takes little memory, because it has no keys and values
_CPU_CACHE_BYTES = 2 << 30
_GPU_CACHE_SHARE = 0.4  # of the memory that the weights leave
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Sizes:
    """How much goes through the model at once."""

    batch_tokens: int  # rows decoded together x (max_new_tokens + an eighth of the longest prompt)
    encoder_tokens: int  # the encoder takes a batch in pieces of this many tokens
    band_tokens: int  # the decoder attends to this many of them at a time
    head_rows: int  # and the head in pieces of this many rows

    def batches(self, lengths: Sequence[int], max_new_tokens: int) -> Iterator[list[int]]:
        rows = [length + _PROMPT_DISCOUNT * max_new_tokens for length in lengths]
        return length_sorted_batches(rows, _PROMPT_DISCOUNT * self.batch_tokens)

    def share(self, lengths: NDArray[np.int64], steps: int) -> float:
        """How much of a batch the rows with these prompt lengths fill, with keys and values for `steps`."""
        return float(len(lengths) * (steps + lengths.max() / _PROMPT_DISCOUNT) / self.batch_tokens)

    def split(self, parts: int, lengths: Sequence[int], max_new_tokens: int) -> "Sizes":
        """Sizes under which these prompts take at most 1 / `parts` of the memory that they take now."""
        if parts == 1:
            return self
        padded = len(lengths) * max(lengths)
        used = (len(lengths) * max_new_tokens + padded // _PROMPT_DISCOUNT, padded, padded, len(lengths))
        return Sizes(*(max(min(pair) // parts, 1) for pair in zip(astuple(self), used, strict=True)))


def choose_sizes(weights: Weights, dtype: torch.dtype, requested: int | None) -> Sizes:
    """Sizes follow from the model and the GPU's total memory, not its free memory, so runs repeat."""
    device = weights["embedding"].device
    memory = None if device.type == "cpu" else torch.cuda.get_device_properties(device).total_memory
    return sizes_for(weights, dtype, memory, requested)


def sizes_for(weights: Weights, dtype: torch.dtype, gpu_memory: int | None, requested: int | None) -> Sizes:
    layers, _, inner, width = weights["decoder.qkv"].shape
    itemsize = torch.finfo(dtype).bits // 8
    token_bytes = (2 * layers * inner + _PROMPT_DISCOUNT * width) * itemsize  # keys, values, encoder states
    if gpu_memory is None:  # small pieces stay in the processor's cache
        tokens = requested or _round(_CPU_CACHE_BYTES / token_bytes)
        return Sizes(tokens, encoder_tokens=min(tokens, 1024), band_tokens=2048, head_rows=128)
    weight_bytes = sum(stack.numel() for stack in weights.values()) * (4 + itemsize)  # with inference's copy
    tokens = requested or _round((gpu_memory - weight_bytes) * _GPU_CACHE_SHARE / token_bytes)
    encoder_tokens = min(max(tokens // 8, 1), 32768)
    return Sizes(tokens, encoder_tokens, band_tokens=_PROMPT_DISCOUNT * tokens, head_rows=1024)


def _round(tokens: float) -> int:
    return max(int(tokens) // 1024, 1) * 1024


class Decoder:
    """What a batch remembers between steps: its prompts' encoder states, and its own keys and values."""

    def __init__(
        self,
        model: T5,
        prompts: Sequence[TokenIds],
        limit: int,
        sizes: Sizes,
        rows: Sequence[int] | None = None,
    ) -> None:
        """Start on the prompts that `rows` names, or on all."""
        self.model, self.limit, self.sizes, self.position = model, limit, sizes, 0
        self.rows = np.arange(len(prompts)) if rows is None else np.array(rows)  # each row's prompt
        prompts = [prompts[row] for row in self.rows]
        self.lengths = np.array([len(ids) for ids in prompts])
        self.bias = model.position_bias("decoder", limit)
        self.mask = pack(prompts, model.device).mask.to(model.dtype)
        self.memory = self._encode(prompts)
        self.cache = self._empty_cache(len(prompts))

    def __len__(self) -> int:
        return len(self.rows)

    def step(self, tokens: Tensor) -> Tensor:
        if self.position == self.cache.shape[2]:
            self.regroup()
        x = self.model.run("decoder", self.model.embed(tokens), self._attend_to_past, self._attend_to_prompt)
        self.position += 1
        return x

    def drop_rows(self, finished: NDArray[np.bool_]) -> Indices:
        """Fill the gaps from the end, which moves few rows. Return the old place of each row that is left."""
        kept = np.arange(np.count_nonzero(~finished))
        gaps = np.flatnonzero(finished[: len(kept)])
        kept[gaps] = len(kept) + np.flatnonzero(~finished[len(kept) :])
        self.keep_rows(kept)
        return kept

    def keep_rows(self, kept: Indices) -> None:
        """Row i goes on from the old row `kept[i]`. Several rows may go on from the same one."""
        self._copy_rows(kept, self.memory, self.mask, self.cache[:, :, : self.position].movedim(3, 0))
        self.rows, self.lengths = self.rows[kept], self.lengths[kept]
        self.memory, self.mask = self.memory[: len(kept)], self.mask[: len(kept)]
        self.cache = self.cache[:, :, :, : len(kept)]

    def regroup(self, *others: "Decoder", steps: int | None = None) -> None:
        """Move to buffers of the right size, together with any other batches that are at the same step."""
        batches = (self, *others)
        rows, lengths = (
            np.concatenate([b.rows for b in batches]),
            np.concatenate([b.lengths for b in batches]),
        )
        memory = self._empty(len(rows), self._padded(lengths), self.memory.shape[2]).zero_()
        mask, cache = self._empty(*memory.shape[:2]).fill_(-torch.inf), self._empty_cache(len(rows), steps)
        start = 0
        for batch in batches:
            place, longest = slice(start, start + len(batch)), batch.lengths.max()
            memory[place, :longest], mask[place, :longest] = (
                batch.memory[:, :longest],
                batch.mask[:, :longest],
            )
            cache[:, :, : self.position, place] = batch.cache[:, :, : self.position]
            start = place.stop
        self.rows, self.lengths, self.memory, self.mask, self.cache = rows, lengths, memory, mask, cache

    def _encode(self, prompts: Sequence[TokenIds]) -> Tensor:
        """[rows, longest, width]. Without dropout, a prompt that several rows share is encoded once."""
        sources, first = np.arange(len(prompts)), dict[tuple[int, ...], int]()
        if self.model.drop is no_dropout:
            sources = np.array([first.setdefault(tuple(ids), row) for row, ids in enumerate(prompts)])
        distinct = np.unique(sources)
        memory = self._empty(*self.mask.shape, self.model.weights["embedding"].shape[-1]).zero_()
        for piece in length_sorted_batches(self.lengths[distinct].tolist(), self.sizes.encoder_tokens):
            states = self.model.encoder_states([prompts[row] for row in distinct[piece]])
            memory[send(distinct[piece], self.model.device), : states.shape[1]] = states.to(memory.dtype)
        self._copy_rows(sources, memory)
        return memory

    def _copy_rows(self, sources: Indices, *states: Tensor) -> None:
        moved = np.flatnonzero(sources != np.arange(len(sources)))
        if len(moved):
            target, source = send(np.stack([moved, sources[moved]]), self.model.device)
            for state in states:
                state[target] = state[source]

    def _empty_cache(self, rows: int, steps: int | None = None) -> Tensor:
        """[layers, keys and values, steps, rows, inner]. Most rows finish early, so it grows by doubling."""
        layers, _, inner, _ = self.model.weights["decoder.qkv"].shape
        return self._empty(layers, 2, steps or min(max(2 * self.position, 16), self.limit), rows, inner)

    def _empty(self, *shape: int) -> Tensor:
        return allocate(shape, self.model.dtype, self.model.device)

    def _padded(self, lengths: Indices) -> int:
        return attention_length(lengths.max(), self.model.device)

    def _attend_to_past(self, layer: int, x: Tensor) -> Tensor:
        qkv = self.model.matrices["decoder.qkv"][layer](x)
        rows, heads, seen = len(qkv), self.model.architecture.heads, self.position + 1
        parts, cache = qkv.unflatten(1, (3, -1)).transpose(0, 1), self.cache[layer, :, :seen]
        cache[:, -1] = parts[1:]
        keys, values = cache.view(2, seen, rows * heads, -1).transpose(1, 2)
        scores = batched_product(parts[0].contiguous().view(rows * heads, 1, -1), keys.mT)
        scores.view(rows, heads, seen).add_(self.bias[:, self.position, :seen])
        return batched_product(self.model.drop(scores.softmax(-1)), values).view(rows, -1)

    def _attend_to_prompt(self, layer: int, x: Tensor) -> Tensor:
        """Project the one query, not the prompt's many tokens: q.(Km) = (K'q).m, and sum a(Vm) = V(sum am).

        So no layer computes or stores keys and values for the prompt. All read the same encoder states.
        """
        q = self.model.matrices["decoder.cross_q"][layer](x)
        heads, width = self.model.architecture.heads, self.memory.shape[-1]
        to_key, to_value = self.model.matrices["decoder.cross_kv"][layer].weight.view(2, heads, -1, width)
        queries = batched_product(q.unflatten(1, (heads, -1)).transpose(0, 1), to_key).transpose(0, 1)
        mixed = q.new_empty(queries.shape)  # [rows, heads, width]
        for rows, longest in self._bands():
            memory = self.memory[rows, :longest]
            scores = batched_product(queries[rows], memory.mT).add_(self.mask[rows, None, :longest])
            batched_product(self.model.drop(scores.softmax(-1)), memory, out=mixed[rows])
        return batched_product(mixed.transpose(0, 1), to_value.mT).transpose(0, 1).flatten(1)

    def _bands(self) -> Iterator[tuple[slice, int]]:
        """Neighboring rows have prompts of similar length, so each band skips most of the padding."""
        start = 0
        while start < len(self.lengths):
            rows = slice(start, start + max(1, self.sizes.band_tokens // self.lengths[start:].max()))
            yield rows, self._padded(self.lengths[rows])
            start = rows.stop
