"""From logits to whole outputs: greedy decoding, sampling and beam search."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from repro.errors import ModelError
from repro.models.fast.decoder import Decoder, Indices, Sizes
from repro.models.fast.kernels import send
from repro.models.fast.model import T5
from repro.models.generation import draw_tokens
from repro.models.tokens import TokenIds

_MEETING_STEPS = 4  # batches wait for each other only at multiples of this step

# The logits, the prompt of each of their rows and the step -> the tokens, and [2, rows] measures of them
Chooser = Callable[[Tensor, Indices, int], tuple[Tensor, Tensor]]
Scores = NDArray[np.float32]


class Decoded(NamedTuple):
    tokens: TokenIds  # without EOS
    entropy: float  # the mean over its steps; 0 unless it was measured
    log_prob: float  # likewise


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
    progress: Callable[[int], object],
) -> list[Decoded]:
    """Greedy decoding or sampling. Finished rows leave their batch, and rows from other batches refill it."""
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


def refill_once(model: T5, prompt: TokenIds, sizes: Sizes) -> None:
    """Make two batches meet, whatever the model would write: of each one's three rows, two stop at once."""
    limit, stop = 2 * _MEETING_STEPS, 1

    def choose(logits: Tensor, rows: Indices, _: int) -> tuple[Tensor, Tensor]:
        return send(np.where(rows % 3 < 2, stop, 0), logits.device), _unmeasured(logits.amax(-1))

    three_rows = math.ceil(sizes.batch_tokens * sizes.share(np.full(3, len(prompt)), limit))
    decode(
        model, [prompt] * 6, [stop], limit, replace(sizes, batch_tokens=three_rows), choose, lambda _: None
    )


def best_tokens(logits: Tensor) -> tuple[Tensor, Tensor]:
    """`logits.max(-1)`. Tracking indices is slow, so find the best block first, then look inside it."""
    size = math.gcd(logits.shape[1], 128)
    blocks = logits.unflatten(1, (-1, size))
    block = blocks.permute(1, 2, 0).amax(1).argmax(0)
    top, inside = blocks[torch.arange(len(logits), device=logits.device), block].max(-1)
    return top, block * size + inside


def entropy_and_log_prob(logits: Tensor, top: Tensor) -> tuple[Tensor, Tensor]:
    """The entropy, and the best token's log-probability. Overwrites fp32 logits.

    With s = logits - top and Z = sum(exp s), they are log Z - sum(s exp s) / Z and -log Z.
    """
    shifted = logits.float().sub_(top[:, None])
    odds = shifted.exp()
    total = odds.sum(-1)
    log_total = total.log()
    return log_total - odds.mul_(shifted).sum(-1) / total, -log_total


def beam_search(
    model: T5, prompts: Sequence[TokenIds], stops: Collection[int], limit: int, sizes: Sizes, beams: int
) -> list[TokenIds]:
    """Each prompt's best output, without EOS, as Transformers finds it: by the mean log-probability.

    Arrays are [prompts still searched, beams or candidates].
    """
    # Transformers 4.26 differs from 5 in two details, marked below. We follow the one that is installed.
    old_rules = transformers.__version__.startswith("4.")
    batch = Decoder(model, prompts, limit, sizes, np.arange(len(prompts)).repeat(beams).tolist())
    paths = np.full((len(batch), 1), model.architecture.start_token)  # [rows of the batch, tokens so far]
    scores = np.full((len(prompts), beams), -1e9, np.float32)
    scores[:, 0] = 0  # all beams start alike, so only the first one counts
    finished = np.full((len(prompts), beams), -np.inf)  # the best scores of finished outputs, in rising order
    outputs: list[TokenIds] = [[] for _ in prompts]

    def finish(prompt: int, path: Indices, score: float) -> None:
        if score > finished[prompt, -1]:
            outputs[prompt] = path[1:].tolist()
        finished[prompt] = np.sort([*finished[prompt], score])[1:]

    while batch and batch.position < limit:
        states = batch.step(send(paths[:, -1], model.device))
        totals, parents, tokens = _candidates(model, states, scores, beams * (1 + len(stops)), sizes)
        searched, length, stopped = batch.rows[::beams], batch.position, np.isin(tokens, list(stops))
        for index, rank in np.argwhere(stopped[:, :beams]):
            finish(searched[index], paths[parents[index, rank]], float(totals[index, rank]) / length)

        ranks = np.argsort(stopped, axis=1, kind="stable")[:, :beams]  # the best candidates that go on
        going_on = np.arange(len(ranks))[:, None], ranks
        scores, parents, tokens = totals[going_on], parents[going_on], tokens[going_on]
        best = (totals if old_rules else scores)[:, 0]  # 4.26 also counts a candidate that has just finished
        hopeful = best.astype(float) / length > finished[searched, 0]
        scores, parents = scores[hopeful], parents[hopeful].flatten()
        paths = np.column_stack([paths[parents], tokens[hopeful].flatten()])
        batch.keep_rows(parents)

    for prompt, path, score in zip(batch.rows[::beams], paths[::beams], scores[:, 0], strict=True):
        finish(prompt, path, float(score) / (limit + old_rules))  # 4.26 also counts the start token here
    return outputs


def _candidates(
    model: T5, states: Tensor, scores: Scores, count: int, sizes: Sizes
) -> tuple[Scores, Indices, Indices]:
    """Each prompt's `count` best continuations, best first: their scores, parent rows and tokens."""
    pieces = (model.logits(piece).float().log_softmax(-1) for piece in states.split(sizes.head_rows))
    tops = [log_probs.topk(min(count, log_probs.shape[1])) for log_probs in pieces]
    log_probs, tokens = (torch.cat(parts).cpu().numpy() for parts in zip(*tops, strict=True))
    if not np.isfinite(log_probs).all():
        raise ModelError("the model's output is not finite")
    totals = (scores.reshape(-1, 1) + log_probs).reshape(len(scores), -1)
    best = np.argsort(-totals, kind="stable")[:, :count] + np.arange(0, totals.size, totals.shape[1])[:, None]
    return totals.flatten()[best], best // tokens.shape[1], tokens.flatten()[best]
