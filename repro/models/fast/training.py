"""Fine-tuning: the loss on a batch, its gradients, and the loop of section 4.6."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from repro.models.fast.adafactor import Adafactor, Gradient
from repro.models.fast.allocation import allocate, send
from repro.models.fast.dropout import Dropout
from repro.models.fast.model import T5, matrices_of, matrix_stacks
from repro.models.fast.packing import pack
from repro.models.fast.vocabulary import loss_gradient
from repro.models.fast.weights import Architecture, Weights
from repro.models.learner import Training
from repro.models.out_of_memory import BatchSplitter, Rows
from repro.models.tokens import TokenIds

Batch = tuple[Sequence[TokenIds], Sequence[TokenIds]]  # prompts and targets


@torch.enable_grad()
def train(
    architecture: Architecture,
    weights: Weights,
    batches: Iterable[Batch],
    training: Training,
    dtype: torch.dtype,
    drop: Dropout,
) -> Tensor:
    """Update `weights` in place. Return whether every gradient was finite."""
    optimizer, splitter, device = Adafactor(weights, training), BatchSplitter(), weights["embedding"].device
    buffers = {name: allocate(stack.shape, dtype, device) for name, stack in matrix_stacks(weights).items()}
    small = [name for name in weights if name not in (*buffers, "embedding")]  # these are left to autograd

    def gradients_of(batch: Batch, parts: list[Rows]) -> dict[str, Gradient]:
        """The loss is the mean over the batch's target tokens, also when memory forces several parts."""
        prompts, targets = batch
        distinct = np.unique(np.concatenate([*prompts, *_shifted(targets, architecture)]))
        tokens = send(distinct, device)
        embeddings = functional.embedding(tokens, weights["embedding"][0, 0]).requires_grad_()
        leaves = {name: weights[name].detach().requires_grad_() for name in small}

        def embed(rows: Sequence[TokenIds]) -> Tensor:
            return functional.embedding(send(distinct.searchsorted(np.concatenate(rows)), device), embeddings)

        for number, rows in enumerate(parts):
            matrices = matrices_of(weights, dtype, buffers, accumulate=number > 0)
            part = [prompts[row] for row in rows], [targets[row] for row in rows]
            _backward(T5(architecture, weights | leaves, matrices, drop), embed, part, sum(map(len, targets)))
            del matrices  # in bf16 they are a copy of the weights

        dense = buffers | {name: _gradient(leaf) for name, leaf in leaves.items()}
        gradients = {name: Gradient(values) for name, values in dense.items()}
        if "head" in weights:
            return gradients | {"embedding": Gradient(_gradient(embeddings)[None, None], tokens)}
        tied = gradients.pop("head").values.float()
        tied[0, 0].index_add_(0, tokens, _gradient(embeddings))
        return gradients | {"embedding": Gradient(tied)}

    finite = torch.ones((), dtype=torch.bool, device=device)
    for batch in batches:
        rows = list(range(len(batch[0])))
        finite &= optimizer.step(splitter.run(rows, partial(gradients_of, batch))).isfinite()
    return finite


def _backward(model: T5, embed: Callable[[Sequence[TokenIds]], Tensor], part: Batch, tokens: int) -> None:
    """The forward and backward pass on a part of a batch that has `tokens` target tokens in all."""
    prompts, targets = part
    packed_prompts, packed_targets = pack(prompts, model.device), pack(targets, model.device)
    memory = model.encode(embed(prompts), packed_prompts)
    inputs = embed(_shifted(targets, model.architecture))
    logits = model.logits(model.teacher_force(inputs, packed_targets, memory, packed_prompts))
    logits.backward(loss_gradient(logits.detach(), send(np.concatenate(targets), model.device), tokens))


def _shifted(targets: Sequence[TokenIds], architecture: Architecture) -> list[TokenIds]:
    return [[architecture.start_token, *ids[:-1]] for ids in targets]


def _gradient(leaf: Tensor) -> Tensor:
    return cast(Tensor, leaf.grad)
