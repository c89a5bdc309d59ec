"""What the fast engine is timed against. Each baseline has a `batch_tokens` for the benchmark to tune."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from data_prep.tasks import Prompt
from repro.bench.translator import translate
from repro.models.checkpoints import Checkpoint
from repro.models.learner import EngineSettings
from repro.models.out_of_memory import MemoryExhaustedError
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
        self.process = ProcessPoolExecutor(1, get_context("spawn"))
        self.codec, self.limit = Codec(checkpoint, settings), settings.max_new_tokens
        self.batch_tokens = 8192

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        tokenizer, threads = self.codec.tokenizer, torch.get_num_threads()
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in self.codec.encode_prompts(prompts)]
        outputs = self.process.submit(translate, self.folder, threads, tokens, self.batch_tokens, self.limit)
        return self.codec.decode([tokenizer.convert_tokens_to_ids(output) for output in outputs.result()])


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryExhaustedError)
