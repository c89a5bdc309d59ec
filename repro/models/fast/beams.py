"""Beam search with Transformers' default settings: finished outputs rank by their mean log-probability."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from repro.errors import ModelError
from repro.models.fast.allocation import send
from repro.models.fast.decoder import Decoder, Indices
from repro.models.fast.model import T5
from repro.models.fast.sizes import Sizes
from repro.models.tokens import TokenIds

Scores = NDArray[np.float32]


def beam_search(
    model: T5, prompts: Sequence[TokenIds], stops: Collection[int], limit: int, sizes: Sizes, beams: int
) -> list[TokenIds]:
    """Each prompt's best output, without EOS. Arrays are [prompts still searched, beams or candidates]."""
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
