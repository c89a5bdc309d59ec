"""Fine-tuning: the loss on a batch, its gradients, and the loop of section 4.6."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from repro.models.fast.adafactor import Adafactor, Gradient
from repro.models.fast.dropout import Dropout
from repro.models.fast.memory import allocate, send
from repro.models.fast.model import T5, matrices_of, matrix_stacks
from repro.models.fast.packing import pack
from repro.models.fast.vocabulary import loss_gradient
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
    """Update `weights` in place. Return whether every gradient was finite."""
    optimizer = Adafactor(weights, training)
    device = weights["embedding"].device
    buffers = {name: allocate(stack.shape, dtype, device) for name, stack in matrix_stacks(weights).items()}
    small = [name for name in weights if name not in (*buffers, "embedding")]  # these are left to autograd
    finite = torch.ones((), dtype=torch.bool, device=device)
    for prompts, targets in batches:
        leaves = {name: weights[name].detach().requires_grad_() for name in small}
        model = T5(architecture, weights | leaves, matrices_of(weights, dtype, buffers), drop)
        logits, tokens, embeddings = _forward(model, prompts, targets)
        of_logits = loss_gradient(logits.detach(), send(np.concatenate(targets), device))
        of_embeddings, *of_leaves = torch.autograd.grad(logits, [embeddings, *leaves.values()], of_logits)

        dense = buffers | dict(zip(leaves, of_leaves, strict=True))
        gradients = {name: Gradient(values) for name, values in dense.items()}
        if "head" in weights:
            gradients["embedding"] = Gradient(of_embeddings[None, None], tokens)
        else:
            tied = gradients.pop("head").values.float()
            tied[0, 0].index_add_(0, tokens, of_embeddings)
            gradients["embedding"] = Gradient(tied)
        finite &= optimizer.step(gradients).isfinite()
    return finite


def _forward(
    model: T5, prompts: Sequence[TokenIds], targets: Sequence[TokenIds]
) -> tuple[Tensor, Tensor, Tensor]:
    """The logits at each target token, then the distinct input tokens and their embeddings."""
    shifted = [[model.architecture.start_token, *ids[:-1]] for ids in targets]
    distinct, inverse = np.unique(np.concatenate([*prompts, *shifted]), return_inverse=True)
    tokens = send(distinct, model.device)
    embeddings = model.embed(tokens).requires_grad_()
    x, split = functional.embedding(send(inverse, model.device), embeddings), sum(map(len, prompts))

    packed_prompts, packed_targets = pack(prompts, model.device), pack(targets, model.device)
    memory = model.encode(x[:split], packed_prompts)
    states = model.teacher_force(x[split:], packed_targets, memory, packed_prompts)
    return model.logits(states), tokens, embeddings
