"""The reference engine: plain Transformers, for any seq2seq or causal model. Read it against section 4.6."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.amp.autocast_mode import autocast
from transformers import LogitsProcessorList
from transformers.optimization import Adafactor

from data_prep.tasks import Prompt
from repro.errors import ModelError
from repro.models.averaging import WeightAverage
from repro.models.batches import length_sorted_batches, progress_bar, training_batches
from repro.models.checkpoints import Checkpoint
from repro.models.devices import memory_limited_by, restoring_python_random, seeded
from repro.models.generation import draw_tokens, greedy_config, uniform_draws, without_layer_drop
from repro.models.learner import EARLY_STEPS, EngineSettings, Floats, Output
from repro.models.out_of_memory import BatchSplitter, Rows, map_batches, memory_needed_for
from repro.models.positions import check_positions
from repro.models.pretrained import load_generator, quiet_transformers
from repro.models.tokens import Codec, TokenIds

IGNORED = -100  # the label that Transformers leaves out of the loss

_Result = TypeVar("_Result")
_Measure = Callable[[Tensor], Tensor]  # one step's logits [rows, vocabulary] -> [rows]


class ReferenceLearner:
    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self.checkpoint, self._losses = checkpoint, list[float]()
        self.batch_tokens = settings.batch_tokens or (4096 if settings.device == "cpu" else 16384)
        self.model = load_generator(checkpoint)
        self.configure(settings)
        self._base_weights = {name: weight.clone() for name, weight in self.model.state_dict().items()}
        with memory_needed_for(f"loading {checkpoint.name!r}", quote=True):
            self.model.to(settings.device)

    def configure(self, settings: EngineSettings) -> None:
        check_positions(self.model.config, settings)
        self.settings, self.codec = settings, Codec(self.checkpoint, settings)
        self.stops = self.codec.stop_tokens(shipped := self.model.generation_config)
        self.model.generation_config = greedy_config(shipped, self.stops, settings.max_new_tokens)

    def fit(self, prompts: Sequence[Prompt], targets: Sequence[str], seed: int) -> None:
        settings, training = self.settings, self.settings.training
        self._losses.clear()
        self.model.zero_grad(set_to_none=True)  # a fit that failed may have left gradients
        inputs, labels = self.codec.training_ids(prompts, targets)
        replace(self.codec.alphabet, characters=()).resize(self.model)
        self.model.load_state_dict(self._base_weights)
        self.codec.alphabet.resize(self.model)
        accelerator, splitter = Accelerator(device_placement=False, mixed_precision="no"), BatchSplitter()
        optimizer = Adafactor(
            self.model.parameters(), lr=training.learning_rate, scale_parameter=False, relative_step=False
        )
        average = WeightAverage(dict(self.model.named_parameters()))
        after_epoch = average.add if training.average_weights else None

        def backward(parts: list[Rows]) -> Any:
            """The loss is the mean over the batch's target tokens, also when memory forces several parts."""
            optimizer.zero_grad(set_to_none=True)
            tokens, total = [sum(len(labels[row]) for row in rows) for rows in parts], 0.0
            for rows, count in zip(parts, tokens, strict=True):
                batch = self.training_batch([inputs[row] for row in rows], [labels[row] for row in rows])
                with self._running():
                    loss = self.model(**batch).loss * (count / sum(tokens))
                accelerator.backward(loss)
                total += loss.detach()
            return total

        with (
            self._dropout_on(seed),
            memory_limited_by("max_input_tokens", settings.max_input_tokens),
            progress_bar("training", training.epochs * len(inputs), settings.show_progress) as bar,
        ):
            for rows in training_batches(
                len(inputs), training.epochs, training.batch_size, seed, after_epoch
            ):
                loss = splitter.run(rows, backward)
                norm = accelerator.clip_grad_norm_(self.model.parameters(), training.max_grad_norm)
                if not (loss.isfinite() and norm.isfinite()):
                    raise ModelError("the training loss or its gradient is not finite: lower learning_rate")
                optimizer.step()
                self._losses.append(float(loss))
                bar.update(len(rows))
        average.apply()
        optimizer.zero_grad(set_to_none=True)

    def early_loss(self) -> float:
        return float(np.mean(self._losses[:EARLY_STEPS] or 0))

    def generate(self, prompts: Sequence[Prompt]) -> list[Output]:
        return self.beam_search(prompts, num_beams=1)

    def beam_search(self, prompts: Sequence[Prompt], num_beams: int) -> list[Output]:
        inputs = self.codec.encode_prompts(prompts)

        def run(rows: Rows) -> list[Output]:
            return self.codec.outputs(self._generate([inputs[row] for row in rows], num_beams=num_beams))

        return self._in_batches("generating", run, inputs, copies=num_beams)

    def entropies(self, prompts: Sequence[Prompt]) -> Floats:
        return self._mean_over_steps(prompts, lambda logits: torch.special.entr(logits.softmax(-1)).sum(-1))

    def log_probs(self, prompts: Sequence[Prompt]) -> Floats:
        return self._mean_over_steps(prompts, lambda logits: logits.log_softmax(-1).amax(-1))

    def sample(
        self, prompts: Sequence[Prompt], count: int, seed: int, temperature: float = 1.0
    ) -> list[list[str]]:
        distinct = self.codec.encode_prompts(prompts)
        draws = torch.from_numpy(uniform_draws(distinct, count, self.settings.max_new_tokens, seed))
        inputs = [ids for ids in distinct for _ in range(count)]

        def run(rows: Rows) -> list[Output]:
            steps = iter(draws[rows].T.to(self.settings.device))

            def only_the_drawn_token(_: Tensor, logits: Tensor) -> Tensor:
                tokens = draw_tokens(logits, next(steps), temperature)
                return torch.scatter(torch.zeros_like(logits), -1, tokens.unsqueeze(-1), 1)

            return self.codec.outputs(self._generate([inputs[row] for row in rows], only_the_drawn_token))

        texts = [output.text for output in self._in_batches("sampling", run, inputs)]
        return [texts[start : start + count] for start in range(0, len(texts), count)]

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        with self._dropout_on(seed), without_layer_drop(self.model):
            if np.array_equal(self.embed(prompts[:1]), self.embed(prompts[:1])) and prompts:
                raise ModelError(
                    f"mc_dropout needs a model with dropout, and {self.checkpoint.name!r} has none"
                )
            samples = [self.generate(prompts) for _ in range(passes)]
        return [[output.text for output in outputs] for outputs in zip(*samples, strict=True)]

    @torch.no_grad()
    def embed(self, prompts: Sequence[Prompt]) -> Floats:
        encoder = self.model.base_model if self.codec.causal else self.model.get_encoder()
        inputs = self.codec.encode_prompts(prompts)

        def run(rows: Rows) -> Any:
            batch = self._inputs([inputs[row] for row in rows])
            with self._running():
                states = encoder(**batch).last_hidden_state.float()  # [rows, tokens, width]
            mask = batch["attention_mask"].unsqueeze(-1)
            return ((states * mask).sum(1) / mask.sum(1)).cpu().numpy()

        width = encoder.get_input_embeddings().embedding_dim if not inputs else -1
        return np.array(self._in_batches("embedding", run, inputs), np.float32).reshape(len(inputs), width)

    def save(self, folder: Path) -> None:
        self.codec.save(self.model, folder)

    def training_batch(self, inputs: list[TokenIds], labels: list[TokenIds]) -> dict[str, Tensor]:
        if self.codec.causal:  # one sequence, with the loss on the answer only
            pairs = list(zip(inputs, labels, strict=True))
            inputs = [prompt + answer for prompt, answer in pairs]
            labels = [[IGNORED] * len(prompt) + answer for prompt, answer in pairs]
        return self._inputs(inputs) | {"labels": self._pad(labels, IGNORED)}

    def _mean_over_steps(self, prompts: Sequence[Prompt], measure: _Measure) -> Floats:
        """Measure each greedy step as it happens, so that `generate` need not keep the logits."""
        inputs = self.codec.encode_prompts(prompts)

        def run(rows: Rows) -> list[float]:
            steps: list[Tensor] = []

            def watch(_: Tensor, logits: Tensor) -> Tensor:
                steps.append(measure(logits.float()))
                return logits

            outputs = self._generate([inputs[row] for row in rows], watch)
            values = torch.stack(steps, dim=1).cpu()  # [rows, steps]
            return [float(row[: len(ids) + 1].mean()) for ids, row in zip(outputs, values, strict=True)]

        return np.array(self._in_batches("scoring", run, inputs))

    def _generate(self, inputs: list[TokenIds], *processors: Any, num_beams: int = 1) -> list[TokenIds]:
        """Each row's new tokens, without EOS."""
        batch, tops = self._inputs(inputs, left=self.codec.causal), list[Tensor]()

        def note_top(_: Tensor, logits: Tensor) -> Tensor:  # argmax would hide a NaN
            tops.append(logits.amax(-1))
            return logits

        with self._running():
            watchers = LogitsProcessorList([note_top, *processors])
            sequences = self.model.generate(**batch, num_beams=num_beams, logits_processor=watchers)
        if not torch.stack(tops).isfinite().all():
            raise ModelError("the model's output is not finite")
        new = sequences[:, batch["input_ids"].shape[1] if self.codec.causal else 1 :].tolist()
        return [ids[: next((n for n, token in enumerate(ids) if token in self.stops), None)] for ids in new]

    def _in_batches(
        self, title: str, run: Callable[[Rows], list[_Result]], inputs: list[TokenIds], copies: int = 1
    ) -> list[_Result]:
        batches = length_sorted_batches([copies * len(ids) for ids in inputs], self.batch_tokens)
        if copies > 1 and self.codec.causal:  # the length penalty of 4.26's beams counts a prompt's padding
            batches = ([*rows] for batch in batches for _, rows in groupby(batch, lambda x: len(inputs[x])))
        with restoring_python_random(), progress_bar(title, len(inputs), self.settings.show_progress) as bar:
            return map_batches(run, batches, bar.update)

    def _inputs(self, rows: list[TokenIds], *, left: bool = False) -> dict[str, Tensor]:
        return {
            "input_ids": self._pad(rows, self.model.generation_config.pad_token_id, left=left),
            "attention_mask": self._pad([[1] * len(row) for row in rows], 0, left=left),
        }

    def _pad(self, rows: list[TokenIds], value: int, *, left: bool = False) -> Tensor:
        width = max(map(len, rows))
        gaps = [[value] * (width - len(row)) for row in rows]
        padded = [gap + row if left else row + gap for gap, row in zip(gaps, rows, strict=True)]
        return torch.tensor(padded, device=self.settings.device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        kind, bf16 = torch.device(self.settings.device).type, self.settings.precision == "bf16"
        with quiet_transformers(), autocast(kind, torch.bfloat16, enabled=bf16):
            yield

    @contextmanager
    def _dropout_on(self, seed: int) -> Iterator[None]:
        """`train()` reaches T5's functional attention dropout too, which no `nn.Dropout` module controls."""
        self.model.train()
        try:
            with seeded(seed, self.settings.device):
                yield
        finally:
            self.model.eval()
