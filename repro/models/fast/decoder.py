"""A batch of rows that are decoded together, one token at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.models.batches import length_sorted_batches
from repro.models.fast.allocation import allocate, send
from repro.models.fast.dropout import no_dropout
from repro.models.fast.model import T5
from repro.models.fast.packing import pack
from repro.models.fast.products import batched_product
from repro.models.fast.sizes import Sizes
from repro.models.tokens import TokenIds

Indices = NDArray[np.int64]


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
        memory = self._empty(len(rows), lengths.max(), self.memory.shape[2]).zero_()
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
            states = encoder_states(self.model, [prompts[row] for row in distinct[piece]])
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

    def _attend_to_past(self, layer: int, qkv: Tensor) -> Tensor:
        rows, heads, seen = len(qkv), self.model.architecture.heads, self.position + 1
        parts, cache = qkv.unflatten(1, (3, -1)).transpose(0, 1), self.cache[layer, :, :seen]
        cache[:, -1] = parts[1:]
        keys, values = cache.view(2, seen, rows * heads, -1).transpose(1, 2)
        scores = batched_product(parts[0].contiguous().view(rows * heads, 1, -1), keys.mT)
        scores.view(rows, heads, seen).add_(self.bias[:, self.position, :seen])
        return batched_product(self.model.drop(scores.softmax(-1)), values).view(rows, -1)

    def _attend_to_prompt(self, layer: int, q: Tensor) -> Tensor:
        """Project the one query, not the prompt's many tokens: q.(Km) = (K'q).m, and sum a(Vm) = V(sum am).

        So no layer computes or stores keys and values for the prompt. All read the same encoder states.
        """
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
            yield rows, self.lengths[rows].max()
            start = rows.stop


def encoder_states(model: T5, prompts: Sequence[TokenIds]) -> Tensor:
    """[rows, longest, width], with zeros for padding."""
    packing = pack(prompts, model.device)
    states = model.encode(model.embed(send(np.concatenate(prompts), model.device)), packing)
    return packing.pad(states).mul_(packing.mask.eq(0).unsqueeze(-1))
