"""Reductions over the vocabulary, written so that each pass over the logits is a vectorised one."""

import math

import torch
from torch import Tensor


def best_tokens(logits: Tensor) -> tuple[Tensor, Tensor]:
    """`logits.max(-1)`. Tracking indices is slow, so find the best block first, then look inside it."""
    size = math.gcd(logits.shape[1], 128)
    blocks = logits.unflatten(1, (-1, size))
    block = blocks.permute(1, 2, 0).amax(1).argmax(0)
    top, inside = blocks[torch.arange(len(logits), device=logits.device), block].max(-1)
    return top, block * size + inside


def entropy(logits: Tensor, top: Tensor) -> Tensor:
    """With s = logits - top and Z = sum(exp s), it is log Z - sum(s exp s) / Z. Overwrites fp32 logits."""
    shifted = logits.float().sub_(top[:, None])
    odds = shifted.exp()
    total = odds.sum(-1)
    return total.log() - odds.mul_(shifted).sum(-1) / total


def loss_gradient(logits: Tensor, labels: Tensor) -> Tensor:
    """The gradient of the mean cross-entropy: (softmax - one-hot) / tokens. Overwrites fp32 logits."""
    odds = logits.float().sub_(logits.amax(-1, keepdim=True)).exp_()
    gradient = odds.div_(odds.sum(-1, keepdim=True) * len(labels))
    gradient[torch.arange(len(labels), device=labels.device), labels] -= 1 / len(labels)
    return gradient.to(logits.dtype)
