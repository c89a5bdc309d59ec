"""What the fast engine is timed against. Each rival has a `batch_tokens` for the benchmark to tune."""

from collections.abc import Sequence
from pathlib import Path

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
            folder = Converter(str(checkpoint.folder)).convert(str(scratch))
        self.translator = ctranslate2.Translator(
            folder, compute_type="float32", intra_threads=torch.get_num_threads()
        )
        self.codec, self.limit = Codec(checkpoint, settings.max_input_tokens), settings.max_new_tokens
        self.batch_tokens = 4096

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        tokenizer = self.codec.tokenizer
        results = self.translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(ids) for ids in self.codec.encode_prompts(prompts)],
            max_batch_size=self.batch_tokens,
            batch_type="tokens",
            beam_size=1,
            min_decoding_length=0,
            max_decoding_length=self.limit,
        )
        return self.codec.decode([tokenizer.convert_tokens_to_ids(one.hypotheses[0]) for one in results])


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error.__cause__, torch.cuda.OutOfMemoryError)
