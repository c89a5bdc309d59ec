"""The classifier behind G-Score's formality (appendix A.6): trained once, kept in a cache folder."""

import hashlib
import json
import logging
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from filelock import FileLock
from sentencepiece import SentencePieceProcessor
from tqdm import tqdm

from data_prep.fetch.cache import cache_folder, source_sha256
from data_prep.hashing import short_hash
from repro.errors import ModelError, SettingsError
from repro.models.batches import length_sorted_batches, training_batches
from repro.models.checkpoints import Checkpoint, fetch_checkpoint
from repro.models.devices import seeded
from repro.models.learner import Floats
from repro.models.out_of_memory import BatchSplitter, Rows, map_batches, memory_needed_for
from repro.models.pretrained import load_tokenizer, loading, save_weights

log = logging.getLogger(__name__)

_FORMAT = 1
_RECORD = "classifier.json"
_BATCH_TOKENS = 4096
_WEIGHT_FILES = ("*.safetensors", "*.bin")
_TOKENIZER_FILES = ("*token*.json", "vocab.*", "merges.txt", "*.model")

_Tokenize = Callable[[str], list[int]]


@dataclass(frozen=True)
class ClassifierTraining:
    """AdamW with a linear warm-up and decay. The paper states none of these values."""

    epochs: int = 2
    batch_size: int = 32
    learning_rate: float = 2e-5
    max_grad_norm: float = 1.0
    warmup_share: float = 0.1
    weight_decay: float = 0.01
    max_tokens: int = 128
    seed: int = 0


@dataclass(frozen=True)
class FormalityClassifier:
    """The classifier in a folder that `train_classifier` made. It loads on first use."""

    folder: Path
    device: str

    def formal_probabilities(self, texts: Sequence[str]) -> Floats:
        """[texts]"""
        return _predict(*self._loaded, texts) if len(texts) else np.zeros(0)

    @cached_property
    def _loaded(self) -> tuple[Any, _Tokenize]:
        record = read_classifier_record(self.folder)
        checkpoint = Checkpoint(str(self.folder), record["key"], self.folder)
        with seeded(0, "cpu"):  # building a model draws random numbers
            return _load(checkpoint, record["hyperparameters"]["max_tokens"], self.device)


def train_classifier(
    base: str,
    informal: Sequence[str],
    formal: Sequence[str],
    held_out_informal: Sequence[str],
    held_out_formal: Sequence[str],
    *,
    cache: Path,
    device: str,
    required_key: str | None = None,
    training: ClassifierTraining = ClassifierTraining(),
) -> Path:
    """Return the folder of `base` fine-tuned on these sentences, training it unless `cache` has it."""
    data = [list(texts) for texts in (informal, formal, held_out_informal, held_out_formal)]
    if not all(data):
        raise SettingsError(
            "the formality classifier needs informal and formal sentences, both to train on and held out"
        )
    checkpoint = fetch_checkpoint(base)
    identity = json.dumps([_FORMAT, checkpoint.revision, asdict(training), data])
    key = hashlib.sha256(identity.encode()).hexdigest()[:16]
    if required_key not in (None, key):
        raise SettingsError(
            "the run that this one starts from made its formality classifier from other sentences, or from "
            f"another formality_model than {base} at {checkpoint.revision}. Use that run's study file."
        )
    folder = classifier_folder(cache, key)
    if folder.is_dir():  # without the lock, so that a read-only cache works
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.is_dir():
            return folder
        texts, labels = _labeled(informal, formal)
        log.info("Training a formality classifier from %s on %d sentences", base, len(texts))
        with seeded(training.seed, device), memory_needed_for("training the formality classifier"):
            model, tokenize = _load(checkpoint, training.max_tokens, device)
            _fit(model, [tokenize(text) for text in texts], labels, training)
        held_out, truth = _labeled(held_out_informal, held_out_formal)
        accuracy = float(np.mean((_predict(model, tokenize, held_out) > 0.5) == truth))
        log.info("The formality classifier's held-out accuracy is %.1f%%", 100 * accuracy)
        record = {
            "format": _FORMAT,
            "base": base,
            "revision": checkpoint.revision,
            "accuracy": accuracy,
            "train_size": len(texts),
            "held_out_size": len(held_out),
            "hyperparameters": asdict(training),
            "key": key,
        }
        _save(model, checkpoint, record, folder)
    return folder


def try_classifier(base: str, informal: str, formal: str, device: str) -> None:
    """Train on two sentences and judge them, keeping nothing."""
    training, (texts, labels) = ClassifierTraining(epochs=1), _labeled([informal], [formal])
    with seeded(training.seed, device):
        model, tokenize = _load(fetch_checkpoint(base), training.max_tokens, device)
        _fit(model, [tokenize(text) for text in texts], labels, training)
    _predict(model, tokenize, texts)


def classifier_cache() -> Path:
    return cache_folder() / "classifiers"


def classifier_folder(cache: Path, key: str) -> Path:
    return cache / f"formality-{key}"


def read_classifier_record(folder: Path) -> dict[str, Any]:
    """How a classifier was made, its held-out accuracy from 0 to 1, and a hash of its weights.

    The folder's name says only how it was trained, which on another machine or a GPU gives other weights.
    """
    remedy = "delete the folder to have it trained again"
    try:
        record = dict(json.loads((folder / _RECORD).read_bytes()))
    except (OSError, ValueError) as error:
        raise ModelError(f"the formality classifier in {folder} is damaged ({error}): {remedy}") from error
    if record.get("format") != _FORMAT:
        raise ModelError(f"the formality classifier in {folder} does not have format {_FORMAT}: {remedy}")
    weights = sorted(path for pattern in _WEIGHT_FILES for path in folder.glob(pattern))
    return record | {"weights": short_hash(*map(source_sha256, weights))}


def _labeled(informal: Sequence[str], formal: Sequence[str]) -> tuple[list[str], list[int]]:
    return [*informal, *formal], [0] * len(informal) + [1] * len(formal)


def _load(checkpoint: Checkpoint, max_tokens: int, device: str) -> tuple[Any, _Tokenize]:
    with loading(checkpoint):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            checkpoint.folder, num_labels=2, torch_dtype=torch.float32
        ).to(device)
    return model.eval(), _tokenizer(checkpoint, max_tokens)


def _tokenizer(checkpoint: Checkpoint, max_tokens: int) -> _Tokenize:
    if not (checkpoint.folder / "spm.model").is_file():
        return partial(load_tokenizer(checkpoint).encode, truncation=True, max_length=max_tokens)
    # DeBERTa-v3. Transformers 4.26 cannot convert this file with protobuf 4 or newer, and 5 converts it to a
    # tokenizer that gives [UNK] where SentencePiece falls back to bytes.
    with loading(checkpoint):
        pieces = SentencePieceProcessor(model_file=str(checkpoint.folder / "spm.model"))
    return lambda text: [pieces["[CLS]"], *pieces.encode(text)[: max_tokens - 2], pieces["[SEP]"]]


def _logits(model: Any, rows: list[list[int]]) -> Any:
    """[rows, (informal, formal)]"""
    longest = max(map(len, rows))
    ids = [row + [model.config.pad_token_id or 0] * (longest - len(row)) for row in rows]
    mask = [[1] * len(row) + [0] * (longest - len(row)) for row in rows]
    tensor = partial(torch.tensor, device=model.device)
    return model(input_ids=tensor(ids), attention_mask=tensor(mask)).logits


def _fit(model: Any, rows: list[list[int]], labels: list[int], training: ClassifierTraining) -> None:
    steps = training.epochs * math.ceil(len(rows) / training.batch_size)
    optimizer = torch.optim.AdamW(
        model.parameters(), training.learning_rate, weight_decay=training.weight_decay
    )
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, int(training.warmup_share * steps), steps
    )
    batches = training_batches(len(rows), training.epochs, training.batch_size, training.seed)
    splitter = BatchSplitter(setting=None)

    def backward(parts: list[Rows]) -> Any:
        optimizer.zero_grad()
        total: Any = 0.0
        for part in parts:
            logits = _logits(model, [rows[index] for index in part])
            targets = torch.tensor([labels[index] for index in part], device=model.device)
            loss = torch.nn.functional.cross_entropy(logits, targets).mul(len(part) / sum(map(len, parts)))
            torch.autograd.backward(loss)
            total += loss.detach()
        return total

    model.train()
    for step, batch in enumerate(tqdm(batches, "formality classifier", steps, disable=None, leave=False), 1):
        if not splitter.run(batch, backward).isfinite():
            raise ModelError(f"the formality classifier's loss is not finite at step {step} of {steps}")
        torch.nn.utils.clip_grad.clip_grad_norm_(model.parameters(), training.max_grad_norm)
        optimizer.step()
        schedule.step()
    optimizer.zero_grad()
    model.eval()


def _predict(model: Any, tokenize: _Tokenize, texts: Sequence[str]) -> Floats:
    rows = [tokenize(text) for text in texts]

    @torch.inference_mode()
    def run(batch: Rows) -> Any:
        return _logits(model, [rows[index] for index in batch]).softmax(-1)[:, 1].tolist()

    batches = length_sorted_batches([len(row) for row in rows], _BATCH_TOKENS)
    probabilities = np.array(map_batches(run, batches, setting=None))
    if not np.isfinite(probabilities).all():
        raise ModelError("the formality classifier gave probabilities that are not finite")
    return probabilities


def _save(model: Any, base: Checkpoint, record: dict[str, Any], folder: Path) -> None:
    """The folder takes its name only when it is complete. The caller holds its lock."""
    scratch = folder.with_suffix(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    save_weights(model, scratch)
    # Copy the base's tokenizer files, because 4.26 cannot read all those that Transformers 5 writes.
    for path in (path for pattern in _TOKENIZER_FILES for path in base.folder.glob(pattern)):
        shutil.copyfile(path, scratch / path.name)
    (scratch / _RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    scratch.rename(folder)
