"""Greedy decoding and sampling. Finished rows leave their batch, and rows from other batches refill it."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.errors import ModelError
from repro.models.fast.allocation import send
from repro.models.fast.decoder import Decoder, Indices
from repro.models.fast.model import T5
from repro.models.fast.sizes import Sizes
from repro.models.fast.vocabulary import best_tokens, entropy_and_log_prob
from repro.models.sampling import draw_tokens
from repro.models.tokens import TokenIds

_MEETING_STEPS = 4  # batches wait for each other only at multiples of this step

# The logits, the prompt of each of their rows and the step -> the tokens, and [2, rows] measures of them
Chooser = Callable[[Tensor, Indices, int], tuple[Tensor, Tensor]]


class Decoded(NamedTuple):
    tokens: TokenIds  # without EOS
    entropy: float  # the mean over its steps; 0 unless it was measured
    log_prob: float = 0.0  # likewise


def most_likely(logits: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    top, tokens = best_tokens(logits)
    return tokens, _unmeasured(top)


def most_likely_with_measures(logits: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    top, tokens = best_tokens(logits)
    return tokens, torch.stack(entropy_and_log_prob(logits, top))


def sampler(draws: NDArray[np.float32], temperature: float) -> Chooser:
    def choose(logits: Tensor, rows: Indices, step: int) -> tuple[Tensor, Tensor]:
        tokens = draw_tokens(logits, send(draws[rows, step], logits.device), temperature)
        return tokens, _unmeasured(logits.amax(-1))

    return choose


def _unmeasured(top: Tensor) -> Tensor:
    """Zeros, but NaN where a row's highest logit is not finite."""
    return (top.float() * 0).expand(2, -1)


def decode(
    model: T5,
    prompts: Sequence[TokenIds],
    stops: Collection[int],
    limit: int,
    sizes: Sizes,
    choose: Chooser,
    progress: Callable[[int], object] = lambda _: None,
) -> list[Decoded]:
    tokens = np.full((len(prompts), 1 + limit), model.architecture.start_token)
    lengths, sums = np.full(len(prompts), limit), np.zeros((2, len(prompts)))

    def advance(batch: Decoder) -> None:
        step, size = batch.position, sizes.head_rows
        states = batch.step(send(tokens[batch.rows, step], model.device))
        choices = [
            choose(model.logits(states[start : start + size]), batch.rows[start : start + size], step)
            for start in range(0, len(batch), size)
        ]
        chosen, measures = (torch.cat(parts, -1).cpu().numpy() for parts in zip(*choices, strict=True))
        if not np.isfinite(measures).all():
            raise ModelError("the model's output is not finite")
        tokens[batch.rows, step + 1] = chosen
        sums[:, batch.rows] += measures
        stopped = np.isin(chosen, list(stops))
        lengths[batch.rows[stopped]] = step
        batch.drop_rows(stopped | (batch.position == limit))
        progress(len(chosen) - len(batch))

    _run_with_refills(model, prompts, limit, sizes, advance)
    means = sums / np.minimum(lengths + 1, limit)
    return [Decoded(tokens[row, 1 : 1 + n].tolist(), *means[:, row]) for row, n in enumerate(lengths)]


def _run_with_refills(
    model: T5, prompts: Sequence[TokenIds], limit: int, sizes: Sizes, advance: Callable[[Decoder], None]
) -> None:
    """A step has the same fixed cost however few rows are left, and a few outputs are far longer than most.

    So a batch that is under half full waits, and joins a later batch when that reaches the same step. All
    rows of a batch stay at one position, and attention needs no padding over their keys and values.
    """
    unstarted = list(sizes.batches([len(ids) for ids in prompts], limit))[::-1]
    waiting: dict[int, Decoder] = {}  # by step

    def share(*batches: Decoder, steps: int = limit) -> float:
        return sizes.share(np.concatenate([batch.lengths for batch in batches]), steps)

    def should_wait(batch: Decoder) -> bool:
        held = sum(share(one, steps=one.position) for one in (batch, *waiting.values()))
        others_follow = bool(unstarted) or any(step < batch.position for step in waiting)
        return others_follow and batch.position not in waiting and share(batch) < 0.5 and held < 0.5

    while unstarted or waiting:
        batch = (
            Decoder(model, prompts, limit, sizes, unstarted.pop()) if unstarted else waiting.pop(min(waiting))
        )
        while batch:
            advance(batch)
            if batch and batch.position % _MEETING_STEPS == 0:
                if batch.position in waiting and share(batch, waiting[batch.position]) <= 1:
                    batch.regroup(waiting.pop(batch.position))
                if should_wait(batch):
                    batch.regroup(steps=batch.position)
                    waiting[batch.position] = batch
                    break
        del batch  # before the next one is allocated


def greedy(
    model: T5,
    prompts: Sequence[TokenIds],
    stops: Collection[int],
    limit: int,
    sizes: Sizes,
    *,
    with_entropy: bool,
) -> list[Decoded]:
    return decode(
        model, prompts, stops, limit, sizes, most_likely_with_measures if with_entropy else most_likely
    )
