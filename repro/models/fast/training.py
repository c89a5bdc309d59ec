"""Fine-tuning: the loss on a batch, its gradients, and the loop of section 4.6."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from repro.models.fast.adafactor import Adafactor, Gradient
from repro.models.fast.dropout import Dropout
from repro.models.fast.model import T5, matrices_of, matrix_stacks
from repro.models.fast.packing import pack, send
from repro.models.fast.weights import Architecture, Weights
from repro.models.learner import Training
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
    """Update `weights` in place. Return whether every loss and gradient was finite."""
    optimizer = Adafactor(weights, training)
    buffers = {name: torch.empty_like(stack, dtype=dtype) for name, stack in matrix_stacks(weights).items()}
    small = [name for name in weights if name not in (*buffers, "embedding")]  # these are left to autograd
    finite = torch.ones((), dtype=torch.bool, device=weights["embedding"].device)
    for batch in batches:
        leaves = {name: weights[name].detach().requires_grad_() for name in small}
        model = T5(architecture, weights | leaves, matrices_of(weights, dtype, buffers), drop)
        loss, tokens, embeddings = _loss(model, *batch)
        of_embeddings, *of_leaves = torch.autograd.grad(loss, [embeddings, *leaves.values()])

        dense = buffers | dict(zip(leaves, of_leaves, strict=True))
        gradients = {name: Gradient(values) for name, values in dense.items()}
        if "head" in weights:
            gradients["embedding"] = Gradient(of_embeddings[None, None], tokens)
        else:
            tied = gradients.pop("head").values.float()
            tied[0, 0].index_add_(0, tokens, of_embeddings)
            gradients["embedding"] = Gradient(tied)
        finite &= (loss.detach() + optimizer.step(gradients)).isfinite()
    return finite


def _loss(
    model: T5, prompts: Sequence[TokenIds], targets: Sequence[TokenIds]
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean loss over target tokens, with the distinct input tokens and their embeddings."""
    shifted = [[model.architecture.start_token, *ids[:-1]] for ids in targets]
    distinct, inverse = np.unique(np.concatenate([*prompts, *shifted]), return_inverse=True)
    tokens, labels = send(distinct, model.device), send(np.concatenate(targets), model.device)
    embeddings = model.embed(tokens).requires_grad_()
    x = functional.embedding(send(inverse, model.device), embeddings)

    packed_prompts, packed_targets = pack(prompts, model.device), pack(targets, model.device)
    memory = model.encode(x[: -len(labels)], packed_prompts)
    states = model.teacher_force(x[-len(labels) :], packed_targets, memory, packed_prompts)
    return functional.cross_entropy(model.logits(states).float(), labels), tokens, embeddings
