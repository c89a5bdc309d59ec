"""What the fast engine is timed against, and the search for a baseline's best `batch_tokens`."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

from data_prep.tasks import Prompt
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineSettings
from repro.models.pretrained import load_generator, quiet_transformers
from repro.models.reference import ReferenceLearner
from repro.models.tokens import Codec


class PlainTransformers(ReferenceLearner):
    """`generate` on length-sorted batches, and the library's clipping and Adafactor."""

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        """Passes share batches, or a small benchmark would keep the baseline from its best batch size."""
        with self._dropout_on(seed):
            texts = [output.text for output in self.generate([p for p in prompts for _ in range(passes)])]
        return [texts[start : start + passes] for start in range(0, len(texts), passes)]


class CTranslate2:
    """Greedy generation in fp32 on the CPU, with as many threads as PyTorch has."""

    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings, scratch: Path) -> None:
        import ctranslate2

        class Converter(ctranslate2.converters.TransformersConverter):  # type: ignore[misc]
            def load_model(self, *_: object, **__: object) -> object:
                return load_generator(checkpoint)  # its own call has arguments that Transformers 4.26 lacks

        with quiet_transformers():
            self.folder = Converter(str(checkpoint.folder)).convert(str(scratch))
        # In one process, its OpenMP threads and PyTorch's would slow each other.
        self.process = ProcessPoolExecutor(1, get_context("spawn"), import_module, ("ctranslate2",))
        self.codec, self.limit = Codec(checkpoint, settings), settings.max_new_tokens
        self.batch_tokens = 8192

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        tokenizer, threads = self.codec.tokenizer, torch.get_num_threads()
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in self.codec.encode_prompts(prompts)]
        outputs = self.process.submit(_translate, self.folder, threads, tokens, self.batch_tokens, self.limit)
        return self.codec.decode([tokenizer.convert_tokens_to_ids(output) for output in outputs.result()])


def _translate(
    folder: str, threads: int, prompts: list[list[str]], batch_tokens: int, limit: int
) -> list[list[str]]:
    results = _translator(folder, threads).translate_batch(
        prompts,
        max_batch_size=batch_tokens,
        batch_type="tokens",
        beam_size=1,
        min_decoding_length=0,
        max_decoding_length=limit,
    )
    return [result.hypotheses[0] for result in results]


@cache
def _translator(folder: str, threads: int) -> Any:
    import ctranslate2

    return ctranslate2.Translator(folder, compute_type="float32", intra_threads=threads)


@dataclass(frozen=True)
class Tuned:
    seconds: float
    batch_tokens: int | None = None


def best_batch(seconds_at: Callable[[int], float], start: int, smallest: int, largest: int) -> Tuned:
    """Halve and double the batch until each neighbour of the best is slower, or would batch the same."""
    while start // 2 >= largest:
        start //= 2
    times = {start: seconds_at(start)}
    while True:
        best = min(times, key=lambda size: (times[size], size))
        worth_trying = {best // 2: best > smallest, best * 2: best < largest and times[best] < math.inf}
        untried = [size for size, worth in worth_trying.items() if worth and size not in times]
        if not untried:
            return Tuned(times[best], best)
        times[untried[0]] = seconds_at(untried[0])
