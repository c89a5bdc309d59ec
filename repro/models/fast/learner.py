"""The fast engine behind the Learner protocol."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from data_prep.tasks import Prompt
from repro.errors import ModelError
from repro.models.averaging import WeightAverage
from repro.models.batches import length_sorted_batches, progress_bar, training_batches
from repro.models.checkpoints import Checkpoint
from repro.models.devices import memory_limited_by
from repro.models.fast.decoder import choose_sizes
from repro.models.fast.decoding import (
    Chooser,
    Decoded,
    beam_search,
    decode,
    most_likely,
    most_likely_with_measures,
    refill_once,
    sampler,
)
from repro.models.fast.folded import inference_model
from repro.models.fast.kernels import Dropout, keep_freed_memory, no_dropout, seeded_dropout
from repro.models.fast.model import T5
from repro.models.fast.training import Batch, train
from repro.models.fast.weights import Weights, architecture_of, empty_stacks, read_weights, write_weights
from repro.models.generation import greedy_config, uniform_draws
from repro.models.learner import EngineSettings, Floats, Output
from repro.models.out_of_memory import BatchSplitter, Rows, map_batches, memory_needed_for
from repro.models.pretrained import load_generator
from repro.models.tokens import Codec, TokenIds


class FastLearner:
    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self.checkpoint, self._early_loss = checkpoint, 0.0
        keep_freed_memory()
        self.configure(settings)
        self.base = load_generator(checkpoint)  # never run: it keeps the base weights in the host's memory
        shipped = self.base.generation_config
        if getattr(shipped, "forced_bos_token_id", None) is not None:
            raise ModelError(f"{checkpoint.name!r} forces its first token: use the reference engine")
        self.stops = self.codec.stop_tokens(shipped)
        self.architecture = architecture_of(self.base)
        self.dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32
        with memory_needed_for(f"loading {checkpoint.name!r}", quote=True):
            self.weights = empty_stacks(self.base, torch.device(settings.device))
        read_weights(self.base, self.weights)
        self.sizes = choose_sizes(self.weights, self.dtype, settings.batch_tokens)

    def configure(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.codec = Codec(self.checkpoint, settings)

    @property
    def batch_tokens(self) -> int:
        return self.sizes.batch_tokens

    def fit(
        self,
        prompts: Sequence[Prompt],
        targets: Sequence[str],
        seed: int,
        watch: Callable[[int, Weights], None] = lambda epoch, averaged: None,
    ) -> None:
        """The rate is constant, so after each epoch `watch` meets what a fit of that many epochs gives."""
        settings, training = self.settings, self.settings.training
        inputs, labels = self.codec.training_ids(prompts, targets)
        self.codec.alphabet.resize(self.base)
        if self.weights["embedding"].shape[2] != self.base.config.vocab_size:
            self.weights.clear()  # first, because two copies may not fit in memory
            self.weights = empty_stacks(self.base, torch.device(settings.device))
        read_weights(self.base, self.weights)
        average = WeightAverage(self.weights)

        def after_epoch(epoch: int) -> None:
            if training.average_weights:
                average.add(epoch)
            watch(epoch, average.means)

        def batches() -> Iterator[Batch]:
            for rows in training_batches(
                len(inputs), training.epochs, training.batch_size, seed, after_epoch
            ):
                yield [inputs[row] for row in rows], [labels[row] for row in rows]
                bar.update(len(rows))

        with (
            seeded_dropout(self.architecture.dropout_rate, seed, settings.device) as drop,
            memory_limited_by("max_input_tokens", settings.max_input_tokens),
            progress_bar("training", training.epochs * len(inputs), settings.show_progress) as bar,
        ):
            loss = train(self.architecture, self.weights, batches(), training, self.dtype, drop)
            self._early_loss = float(loss)
        average.apply()
        if not math.isfinite(self._early_loss):
            raise ModelError("the training loss or its gradient is not finite: lower learning_rate")

    def early_loss(self) -> float:
        return self._early_loss

    def generate(self, prompts: Sequence[Prompt]) -> list[Output]:
        decoded = self._decode("generating", self.codec.encode_prompts(prompts), most_likely)
        return self.codec.outputs([output.tokens for output in decoded])

    @torch.inference_mode()
    def beam_search(self, prompts: Sequence[Prompt], num_beams: int) -> list[Output]:
        if num_beams == 1:
            return self.generate(prompts)
        inputs, limit, model = self.codec.encode_prompts(prompts), self.settings.max_new_tokens, self._model()

        def run(rows: Rows) -> list[TokenIds]:
            return beam_search(model, [inputs[row] for row in rows], self.stops, limit, self.sizes, num_beams)

        batches = self.sizes.batches([num_beams * len(ids) for ids in inputs], num_beams * limit)
        with progress_bar("generating", len(inputs), self.settings.show_progress) as bar:
            return self.codec.outputs(map_batches(run, batches, bar.update))

    def entropies(self, prompts: Sequence[Prompt]) -> Floats:
        decoded = self._decode("scoring", self.codec.encode_prompts(prompts), most_likely_with_measures)
        return np.array([output.entropy for output in decoded])

    def log_probs(self, prompts: Sequence[Prompt]) -> Floats:
        decoded = self._decode("scoring", self.codec.encode_prompts(prompts), most_likely_with_measures)
        return np.array([output.log_prob for output in decoded])

    def sample(
        self, prompts: Sequence[Prompt], count: int, seed: int, temperature: float = 1.0
    ) -> list[list[str]]:
        inputs = self.codec.encode_prompts(prompts)
        draws = uniform_draws(inputs, count, self.settings.max_new_tokens, seed)
        return self._several_outputs(inputs, count, sampler(draws, temperature))

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        """All passes share batches. Each row draws its own masks, in the encoder too."""
        if self.architecture.dropout_rate == 0:
            raise ModelError(f"mc_dropout needs a model with dropout, and {self.checkpoint.name!r} has none")
        with seeded_dropout(self.architecture.dropout_rate, seed, self.settings.device) as drop:
            return self._several_outputs(self.codec.encode_prompts(prompts), passes, most_likely, drop)

    @torch.inference_mode()
    def embed(self, prompts: Sequence[Prompt]) -> Floats:
        inputs, model = self.codec.encode_prompts(prompts), self._model()
        lengths = [len(ids) for ids in inputs]
        embeddings = np.empty((len(inputs), self.base.config.d_model), np.float32)

        def run(rows: Rows) -> Rows:
            embeddings[rows] = model.encoder_states([inputs[row] for row in rows]).sum(1).cpu().numpy()
            return rows

        with progress_bar("embedding", len(inputs), self.settings.show_progress) as bar:
            map_batches(run, length_sorted_batches(lengths, self.sizes.encoder_tokens), bar.update)
        if not np.isfinite(embeddings).all():
            raise ModelError("the model's output is not finite")
        embeddings /= np.array(lengths, np.float32)[:, None]
        return embeddings

    @torch.inference_mode()
    def try_refilling(self, prompt: Prompt) -> None:
        refill_once(self._model(), self.codec.encode_prompts([prompt])[0], self.sizes)

    def save(self, folder: Path) -> None:
        model = copy.deepcopy(self.base)
        write_weights(model, self.weights)
        model.generation_config = greedy_config(
            model.generation_config, self.stops, self.settings.max_new_tokens
        )
        self.codec.save(model, folder)

    def _several_outputs(
        self, inputs: list[TokenIds], count: int, choose: Chooser, drop: Dropout = no_dropout
    ) -> list[list[str]]:
        decoded = self._decode("sampling", [ids for ids in inputs for _ in range(count)], choose, drop)
        texts = self.codec.decode([output.tokens for output in decoded])
        return [texts[row * count : (row + 1) * count] for row in range(len(inputs))]

    @torch.inference_mode()
    def _decode(
        self, title: str, inputs: list[TokenIds], choose: Chooser, drop: Dropout = no_dropout
    ) -> list[Decoded]:
        if not inputs:
            return []
        model, limit = self._model(drop), self.settings.max_new_tokens

        def run(parts: list[Rows]) -> list[Decoded]:
            """Batches exchange rows, so after running out of memory all start again at a smaller size."""
            sizes = self.sizes.split(len(parts), [len(ids) for ids in inputs], limit)
            with progress_bar(title, len(inputs), self.settings.show_progress) as bar:
                return decode(model, inputs, self.stops, limit, sizes, choose, bar.update)

        return BatchSplitter().run(list(range(len(inputs))), run)

    def _model(self, drop: Dropout = no_dropout) -> T5:
        with memory_needed_for(f"running {self.checkpoint.name!r}"):
            return inference_model(self.architecture, self.weights, self.dtype, drop)
