"""Fine-tuning as in section 4.6: the loop, the gradients of a batch's loss, and Adafactor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import functional

from repro.models.fast.kernels import Dropout, allocate, like_a_gpu, send
from repro.models.fast.model import T5, matrices_of, matrix_stacks, pack
from repro.models.fast.weights import Architecture, Weights
from repro.models.learner import EARLY_STEPS, Training
from repro.models.out_of_memory import BatchSplitter, Rows
from repro.models.tokens import TokenIds

Batch = tuple[Sequence[TokenIds], Sequence[TokenIds]]  # prompts and targets
EPSILON = 1e-30
DECAY_RATE = -0.8
_CPU_PIECE = 1 << 19  # elements that stay in a processor's cache from one pass to the next


class Gradient(NamedTuple):
    values: Tensor  # shaped like its stack, but with only `rows` if those are given
    rows: Tensor | None = None  # the embeddings that a batch used; the others' gradient is zero


@torch.enable_grad()
def train(
    architecture: Architecture,
    weights: Weights,
    batches: Iterable[Batch],
    training: Training,
    dtype: torch.dtype,
    drop: Dropout,
) -> Tensor:
    """Update `weights` in place. Return the first steps' mean loss, or NaN if a gradient was not finite."""
    optimizer, splitter, device = Adafactor(weights, training), BatchSplitter(), weights["embedding"].device
    buffers = {name: allocate(stack.shape, dtype, device) for name, stack in matrix_stacks(weights).items()}
    small = [name for name in weights if name not in (*buffers, "embedding")]  # these are left to autograd

    def gradients_of(batch: Batch, parts: list[Rows]) -> tuple[Tensor, dict[str, Gradient]]:
        """The loss is the mean over the batch's target tokens, also when memory forces several parts."""
        prompts, targets = batch
        distinct = np.unique(np.concatenate([*prompts, *_shifted(targets, architecture)]))
        tokens = send(distinct, device)
        embeddings = functional.embedding(tokens, weights["embedding"][0, 0]).requires_grad_()
        leaves = {name: weights[name].detach().requires_grad_() for name in small}

        def embed(rows: Sequence[TokenIds]) -> Tensor:
            return functional.embedding(send(distinct.searchsorted(np.concatenate(rows)), device), embeddings)

        losses, count = [], sum(map(len, targets))
        for number, rows in enumerate(parts):
            matrices = matrices_of(weights, dtype, buffers, accumulate=number > 0)
            part = [prompts[row] for row in rows], [targets[row] for row in rows]
            losses.append(_backward(T5(architecture, weights | leaves, matrices, drop), embed, part, count))
            del matrices  # in bf16 they are a copy of the weights

        dense = buffers | {name: _gradient(leaf) for name, leaf in leaves.items()}
        gradients = {name: Gradient(values) for name, values in dense.items()}
        loss = reduce(torch.add, losses)
        if "head" in weights:
            return loss, gradients | {"embedding": Gradient(_gradient(embeddings)[None, None], tokens)}
        tied = gradients.pop("head").values.float()
        tied[0, 0].index_add_(0, tokens, _gradient(embeddings))
        return loss, gradients | {"embedding": Gradient(tied)}

    finite, losses = torch.ones((), dtype=torch.bool, device=device), []
    for batch in batches:
        loss, gradients = splitter.run(list(range(len(batch[0]))), partial(gradients_of, batch))
        finite &= optimizer.step(gradients).isfinite()
        losses.append(loss)
        del gradients  # a tied head's are a copy
    early = torch.stack(losses[:EARLY_STEPS]).mean() if losses else torch.zeros((), device=device)
    return early.masked_fill(~finite, torch.nan)


def _backward(model: T5, embed: Callable[[Sequence[TokenIds]], Tensor], part: Batch, tokens: int) -> Tensor:
    """Both passes on a part of a batch that has `tokens` target tokens. Returns its share of the loss."""
    prompts, targets = part
    packed_prompts, packed_targets = pack(prompts, model.device), pack(targets, model.device)
    memory = model.encode(embed(prompts), packed_prompts)
    inputs = embed(_shifted(targets, model.architecture))
    logits = model.logits(model.teacher_force(inputs, packed_targets, memory, packed_prompts))
    loss, gradient = cross_entropy(logits.detach(), send(np.concatenate(targets), model.device), tokens)
    logits.backward(gradient)
    return loss


def cross_entropy(logits: Tensor, labels: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """The mean loss, and its gradient: (softmax - one-hot) / tokens. Overwrites fp32 logits.

    `tokens` counts the labels of the whole batch, of which these may be only a part.
    """
    log_odds = logits.float().sub_(logits.amax(-1, keepdim=True))
    of_labels = log_odds.gather(1, labels[:, None])
    sums = log_odds.exp_().sum(-1, keepdim=True)
    gradient = log_odds.div_(sums * tokens)
    gradient[torch.arange(len(labels), device=labels.device), labels] -= 1 / tokens
    return sums.log().sub_(of_labels).sum() / tokens, gradient.to(logits.dtype)


def _shifted(targets: Sequence[TokenIds], architecture: Architecture) -> list[TokenIds]:
    return [[architecture.start_token, *ids[:-1]] for ids in targets]


def _gradient(leaf: Tensor) -> Tensor:
    return cast(Tensor, leaf.grad)


class Adafactor:
    """Gradient clipping and Adafactor, in place and on whole stacks.

    The arithmetic is that of `clip_grad_norm_` followed by Transformers' `Adafactor(scale_parameter=False,
    relative_step=False)`. The clip is folded into the statistics, and no step waits for the device.
    """

    def __init__(self, weights: Weights, training: Training) -> None:
        self.weights = {name: stack.flatten(0, 1) for name, stack in weights.items()}  # [parameters, ...]
        self.training, self.steps = training, 0
        self.moments: dict[str, list[Tensor]] = {}

    def step(self, gradients: dict[str, Gradient]) -> Tensor:
        """Update the weights, using up the gradients. Return the gradient's norm before clipping."""
        flat = {name: Gradient(values.flatten(0, 1), rows) for name, (values, rows) in gradients.items()}
        squares = {name: _mean_squares(self.weights[name], flat[name]) for name in flat}
        sums = [means[0].mean() * self.weights[name].numel() for name, means in squares.items()]
        norm = torch.stack(sums).sum().sqrt()
        clip = (self.training.max_grad_norm / (norm + 1e-6)).clamp(max=1)

        self.steps += 1
        for name, means in squares.items():
            latest = [mean.mul_(clip * clip).add_(EPSILON) for mean in means]
            for moment, value in zip(self.moments.setdefault(name, latest), latest, strict=True):
                moment.lerp_(value, self.steps**DECAY_RATE)
            update = self._update_vectors if len(means) == 1 else self._update_matrices
            update(self.weights[name], flat[name], clip, *self.moments[name])
        return norm

    def _update_vectors(self, weights: Tensor, gradient: Gradient, clip: Tensor, moment: Tensor) -> None:
        update = gradient.values * clip * moment.rsqrt()
        rms = update.square().mean(-1, keepdim=True).sqrt()
        weights.addcdiv_(update, rms.clamp(min=1), value=-self.training.learning_rate)

    def _update_matrices(
        self, weights: Tensor, gradient: Gradient, clip: Tensor, by_row: Tensor, by_column: Tensor
    ) -> None:
        """The update is gradient x row factor x column factor, shrunk to a root mean square of at most 1."""
        row_factors = (by_row / by_row.mean(1, keepdim=True)).rsqrt_()
        column_factors = by_column.rsqrt().mul_(clip)
        if gradient.rows is not None:
            row_factors = row_factors[:, gradient.rows]
        for piece in _pieces(weights):
            update, factors = (
                _readable(gradient.values[piece]).mul_(column_factors[piece]),
                row_factors[piece],
            )
            of_rows = vector_norm(update, dim=2, keepdim=True, dtype=torch.float32)
            rms = vector_norm(of_rows * factors, dim=1, keepdim=True) / weights[0].numel() ** 0.5
            factors = factors * -self.training.learning_rate / rms.clamp(min=1)
            if gradient.rows is None:
                weights[piece].addcmul_(update, factors)
            else:
                weights[piece].index_add_(1, gradient.rows, update.mul_(factors))


def _mean_squares(weights: Tensor, gradient: Gradient) -> list[Tensor]:
    """For vectors, each element's square. For matrices, the mean square of each row and of each column."""
    if weights.dim() == 2:
        return [gradient.values.square()]
    count, height, width = weights.shape
    by_row, by_column = _sums_of_squares(gradient.values)
    if gradient.rows is not None:
        by_row = weights.new_zeros(count, height, 1).index_copy_(1, gradient.rows, by_row)
    return [by_row / width, by_column / height]


def _sums_of_squares(matrices: Tensor) -> list[Tensor]:
    """In fp32, for each row and for each column."""
    if like_a_gpu(matrices.device):  # a GPU stores no squares
        return [vector_norm(matrices, dim=dim, keepdim=True, dtype=torch.float32).square_() for dim in (2, 1)]
    count, height, width = matrices.shape
    by_row, by_column = torch.empty(count, height, 1), torch.zeros(count, 1, width)
    band = _CPU_PIECE // width
    for piece in _pieces(matrices):
        for values, sums in zip(matrices[piece].split(band, 1), by_row[piece].split(band, 1), strict=True):
            squares = _readable(values).square()
            torch.sum(squares, 2, keepdim=True, out=sums)
            by_column[piece] += squares.sum(1, keepdim=True)
    return [by_row, by_column]


def _readable(values: Tensor) -> Tensor:
    """A GPU works on bf16 in place. A CPU's kernels for mixed types are many times slower than a copy."""
    return values if like_a_gpu(values.device) else values.float()


def _pieces(weights: Tensor) -> Iterator[slice]:
    """A GPU takes a whole stack in each kernel. A CPU takes as many matrices as fit its cache."""
    size = len(weights) if like_a_gpu(weights.device) else max(1, _CPU_PIECE // weights[0].numel())
    return (slice(start, start + size) for start in range(0, len(weights), size))
