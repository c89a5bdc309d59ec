"""The rules of decoding, which both engines follow.

They sample with random numbers that are fixed beforehand, and so give the same samples in any batches.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import GenerationConfig

from repro.errors import SettingsError


def greedy_config(shipped: Any, stops: list[int], max_new_tokens: int) -> Any:
    """Keep a checkpoint's special tokens, and none of its beams, sampling or penalties."""
    return GenerationConfig(
        max_new_tokens=max_new_tokens,
        eos_token_id=stops,
        pad_token_id=stops[0] if shipped.pad_token_id is None else shipped.pad_token_id,
        bos_token_id=shipped.bos_token_id,
        decoder_start_token_id=shipped.decoder_start_token_id,
        forced_bos_token_id=getattr(shipped, "forced_bos_token_id", None),
    )


@contextmanager
def without_layer_drop(model: Any) -> Iterator[None]:
    """LayerDrop skips whole layers in training mode, which leaves gaps in the cache that decoding reads."""
    rates = {module: module.layerdrop for module in model.modules() if hasattr(module, "layerdrop")}
    try:
        for module in rates:
            module.layerdrop = 0.0
        yield
    finally:
        for module, rate in rates.items():
            module.layerdrop = rate


def uniform_draws(inputs: Sequence[Sequence[int]], count: int, steps: int, seed: int) -> NDArray[np.float32]:
    """[prompts x count, steps], in [0, 1). A prompt's numbers depend only on its tokens and on the seed."""
    if count < 1:
        raise SettingsError(f"sample needs a count of at least 1, not {count}")
    draws = np.empty((len(inputs), count, steps), np.float32)
    for ids, of_prompt in zip(inputs, draws, strict=True):
        np.random.default_rng([seed, len(ids), *ids]).random(dtype=np.float32, out=of_prompt)
    return draws.reshape(-1, steps)


def draw_tokens(logits: Tensor, draws: Tensor, temperature: float) -> Tensor:
    """[rows, vocabulary], [rows] -> [rows]: the token at which the cumulative probability passes the draw."""
    if not 0 < temperature < math.inf:
        raise SettingsError(f"sample needs a temperature above 0, not {temperature}")
    cumulative = (logits.float() / temperature).softmax(-1).cumsum(-1)
    thresholds = draws.unsqueeze(-1) * cumulative[:, -1:]  # rounding leaves the total a little off 1
    tokens: Tensor = torch.searchsorted(cumulative, thresholds, right=True).squeeze(-1)
    return torch.clamp(tokens, max=logits.shape[-1] - 1)  # a NaN would point past the end
