"""The reference engine: plain Transformers, for any seq2seq or causal model. Read it against section 4.6."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.amp.autocast_mode import autocast
from transformers import GenerationConfig, LogitsProcessorList
from transformers.optimization import Adafactor

from data_prep.tasks import Prompt
from repro.errors import ModelError
from repro.models.batches import length_sorted_batches, training_batches
from repro.models.checkpoints import Checkpoint
from repro.models.devices import memory_limited_by, seeded
from repro.models.learner import EngineSettings, Floats, Output
from repro.models.pretrained import load_generator, quiet_transformers, save_generator
from repro.models.tokens import Codec, TokenIds

IGNORED = -100  # the label that Transformers leaves out of the loss


class ReferenceLearner:
    def __init__(self, checkpoint: Checkpoint, settings: EngineSettings) -> None:
        self.checkpoint, self.settings = checkpoint, settings
        self.batch_tokens = settings.batch_tokens or (4096 if settings.device == "cpu" else 16384)
        self.codec = Codec(checkpoint, settings.max_input_tokens)
        self.model = load_generator(checkpoint)
        self._base_weights = {name: weight.clone() for name, weight in self.model.state_dict().items()}
        self.model.generation_config = _greedy(self.model.generation_config, self.codec, settings)
        self.model.to(settings.device)
        _check_positions(self.model.config, settings)

    def fit(self, prompts: Sequence[Prompt], targets: Sequence[str], seed: int) -> None:
        training = self.settings.training
        self.model.load_state_dict(self._base_weights)
        inputs, labels = self.codec.encode_prompts(prompts), self.codec.encode_targets(targets)
        accelerator = Accelerator(device_placement=False, mixed_precision="no")
        optimizer = Adafactor(
            self.model.parameters(), lr=training.learning_rate, scale_parameter=False, relative_step=False
        )
        with self._dropout_on(seed), memory_limited_by("max_input_tokens", self.settings.max_input_tokens):
            for rows in training_batches(len(inputs), training, seed):
                batch = self.training_batch([inputs[row] for row in rows], [labels[row] for row in rows])
                with self._running():
                    loss = self.model(**batch).loss
                accelerator.backward(loss)
                norm = accelerator.clip_grad_norm_(self.model.parameters(), training.max_grad_norm)
                if not (loss.isfinite() and norm.isfinite()):
                    raise ModelError("the training loss or its gradient is not finite: lower learning_rate")
                optimizer.step()
                optimizer.zero_grad(set_to_none=True)

    def generate(self, prompts: Sequence[Prompt]) -> list[Output]:
        return self._decode(prompts)[0]

    def entropies(self, prompts: Sequence[Prompt]) -> Floats:
        return self._decode(prompts, with_entropy=True)[1]

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        with self._dropout_on(seed):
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
        embeddings = np.empty((len(inputs), self.model.config.hidden_size), np.float32)
        for rows in length_sorted_batches([len(ids) for ids in inputs], self.batch_tokens):
            batch = self._inputs([inputs[row] for row in rows])
            with self._running(), memory_limited_by("batch_tokens", self.batch_tokens):
                states = encoder(**batch).last_hidden_state.float()  # [rows, tokens, width]
            mask = batch["attention_mask"].unsqueeze(-1)
            embeddings[rows] = ((states * mask).sum(1) / mask.sum(1)).cpu().numpy()
        return embeddings

    def save(self, folder: Path) -> None:
        save_generator(self.model, self.checkpoint, folder)

    def training_batch(self, inputs: list[TokenIds], labels: list[TokenIds]) -> dict[str, Tensor]:
        if self.codec.causal:  # one sequence, with the loss on the answer only
            pairs = list(zip(inputs, labels, strict=True))
            inputs = [prompt + answer for prompt, answer in pairs]
            labels = [[IGNORED] * len(prompt) + answer for prompt, answer in pairs]
        return self._inputs(inputs) | {"labels": self._pad(labels, IGNORED)}

    def _decode(
        self, prompts: Sequence[Prompt], *, with_entropy: bool = False
    ) -> tuple[list[Output], Floats]:
        inputs = self.codec.encode_prompts(prompts)
        stops = self.model.generation_config.eos_token_id
        outputs, entropies = [Output("", False)] * len(inputs), np.zeros(len(inputs))
        for rows in length_sorted_batches([len(ids) for ids in inputs], self.batch_tokens):
            batch = self._inputs([inputs[row] for row in rows], left=self.codec.causal)
            watcher = _LogitWatcher(with_entropy)
            with self._running(), memory_limited_by("batch_tokens", self.batch_tokens):
                sequences = self.model.generate(**batch, logits_processor=LogitsProcessorList([watcher]))
            first_new = batch["input_ids"].shape[1] if self.codec.causal else 1
            step_entropies = torch.stack(watcher.entropies, dim=1).cpu()  # [rows, steps]
            for row, ids, steps in zip(rows, sequences[:, first_new:].tolist(), step_entropies, strict=True):
                end = next((step for step, token in enumerate(ids) if token in stops), len(ids))
                outputs[row] = Output(self.codec.decode([ids[:end]])[0], hit_limit=end == len(ids))
                entropies[row] = steps[: end + 1].mean()
        if not np.isfinite(entropies).all():
            raise ModelError("the model's output is not finite")
        return outputs, entropies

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


class _LogitWatcher:
    """Keeps each step's entropy, so that `generate` need not keep each step's logits."""

    def __init__(self, with_entropy: bool) -> None:
        self.with_entropy = with_entropy
        self.entropies: list[Tensor] = []

    def __call__(self, _: Tensor, logits: Tensor) -> Tensor:
        if self.with_entropy:
            self.entropies.append(torch.special.entr(logits.float().softmax(-1)).sum(-1))
        else:  # zero, unless the logits hold a NaN, which argmax would hide
            self.entropies.append(logits.amax(-1).float() * 0)
        return logits


def _greedy(shipped: Any, codec: Codec, settings: EngineSettings) -> Any:
    """Keep a checkpoint's special tokens, and none of its beams, sampling or penalties."""
    stops = codec.stop_tokens(shipped)
    return GenerationConfig(
        max_new_tokens=settings.max_new_tokens,
        eos_token_id=stops,
        pad_token_id=stops[0] if shipped.pad_token_id is None else shipped.pad_token_id,
        bos_token_id=shipped.bos_token_id,
        decoder_start_token_id=shipped.decoder_start_token_id,
        forced_bos_token_id=getattr(shipped, "forced_bos_token_id", None),
    )


def _check_positions(config: Any, settings: EngineSettings) -> None:
    """Models with a table of positions fail past its end. A causal one holds a prompt and a target."""
    limit = getattr(config, "max_position_embeddings", None)
    longest = max(settings.max_input_tokens, settings.max_new_tokens)
    needed = longest if config.is_encoder_decoder else settings.max_input_tokens + longest
    if limit and needed > limit:
        raise ModelError(f"the model has {limit} positions and may need {needed}: lower max_input_tokens")
