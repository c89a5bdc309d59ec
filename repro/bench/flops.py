"""The share of peak FLOP/s: the operations that work needs, and the rate that no engine can exceed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from data_prep.tasks import Prompt
from repro.bench.measuring import timed
from repro.models.fast.kernels import keep_freed_memory, product
from repro.models.learner import Precision
from repro.models.tokens import Codec


@dataclass(frozen=True)
class Operations:
    """What a piece of work needs: two for each multiply-add of a textbook T5, with no padding."""

    config: Any
    codec: Codec

    def embedding(self, prompts: Sequence[Prompt]) -> int:
        return sum(self._encoder(len(ids)) for ids in self.codec.encode_prompts(prompts))

    def generation(self, prompts: Sequence[Prompt], outputs: Sequence[str]) -> int:
        """An output's steps are the tokens of its text, and EOS."""
        pairs = zip(self.codec.encode_prompts(prompts), self.codec.encode_targets(outputs), strict=True)
        return self.embedding(prompts) + sum(self._decoder(len(ids), len(steps)) for ids, steps in pairs)

    def epoch(self, prompts: Sequence[Prompt], targets: Sequence[str]) -> int:
        """The backward pass makes two products for each of the forward pass."""
        return 3 * self.generation(prompts, targets)

    def _encoder(self, tokens: int) -> int:
        width, inner, feed_forward = self._sizes()
        layer = tokens * (4 * width * inner + feed_forward + 2 * tokens * inner)
        return int(2 * self.config.num_layers * layer)

    def _decoder(self, prompt: int, steps: int) -> int:
        width, inner, feed_forward = self._sizes()
        step = 6 * width * inner + feed_forward + (2 * prompt + steps + 1) * inner
        layer = prompt * 2 * width * inner + steps * step
        return int(2 * (self.config.num_decoder_layers * layer + steps * width * self.config.vocab_size))

    def _sizes(self) -> tuple[int, int, int]:
        config = self.config
        feed_forward = (3 if config.is_gated_act else 2) * config.d_model * config.d_ff
        return config.d_model, config.num_heads * config.d_kv, feed_forward


def product_rate(device: str, precision: Precision) -> float:
    """FLOP/s: the best of 30 tries with each of the two routines that the engines use."""
    size, dtype = 1536 if device == "cpu" else 8192, torch.bfloat16 if precision == "bf16" else torch.float32
    matrix = torch.randn(size, size, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    keep_freed_memory()

    def square(multiply: Callable[[Tensor, Tensor], Tensor]) -> None:
        multiply(matrix, matrix)[0, 0].item()  # reading a result waits for a GPU

    seconds = [timed(partial(square, multiply))[0] for multiply in (product, functional.linear) * 30]
    return 2 * size**3 / min(seconds)
