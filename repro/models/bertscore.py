"""BERTScore F1 (Zhang et al., 2020), with the values of bert-score 0.3.13 on Transformers 4.26.

That library fails on Transformers 5, and holds the states of all sentences at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from repro.errors import ModelError
from repro.models.batches import length_sorted_batches
from repro.models.checkpoints import BERTSCORE_MODEL, PINNED_REVISIONS, fetch_checkpoint
from repro.models.devices import seeded
from repro.models.learner import Floats
from repro.models.out_of_memory import map_batches
from repro.models.pretrained import load_config, load_tokenizer, loading

_MAX_TOKENS = 512
_HELD_TOKENS = 100_000  # token states in memory at once: 400 MB for roberta-large
_CPU_BATCH_TOKENS = 1024  # larger batches add padding and leave the cache
_GPU_BATCH_TOKENS = 8192

_Tokens = tuple[int, ...]
_Pair = tuple[_Tokens, _Tokens]


class _Sentence(NamedTuple):
    states: Floats  # [tokens, width], of unit length
    is_word: Floats  # [tokens]: 0 for the start and end marks, which can be matched but are not scored


@dataclass(frozen=True)
class BertScorer:
    """F1 without idf weights, rescaled so that `baseline` becomes 0. The model loads on first use."""

    device: str
    model: str = BERTSCORE_MODEL
    layer: int = 17
    baseline: float = 0.83122575

    @property
    def signature(self) -> str:
        revision = PINNED_REVISIONS.get(self.model, "unpinned")[:8]
        return f"bertscore:f1|model:{self.model}@{revision}|layer:{self.layer}|baseline:{self.baseline}"

    def score_clusters(
        self, clusters: Sequence[Sequence[str]], pairs: Sequence[Sequence[tuple[int, int]]]
    ) -> list[list[float]]:
        """[clusters][pairs]: the F1 of the given pairs of positions. An empty sentence has a raw F1 of 0."""
        texts = [
            (cluster[first], cluster[second])
            for cluster, wanted in zip(clusters, pairs, strict=True)
            for first, second in wanted
        ]
        scores = self._score(texts)
        return [list(islice(scores, len(wanted))) for wanted in pairs]

    def best_f1(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Floats:
        """[outputs]: the F1 with the best reference. An empty output scores 0."""
        clusters = [(output, *texts) for output, texts in zip(outputs, references, strict=True)]
        pairs = [[(0, i) for i in range(1, len(cluster)) if cluster[0].strip()] for cluster in clusters]
        return np.array([max(scores, default=0.0) for scores in self.score_clusters(clusters, pairs)])

    def _score(self, texts: Sequence[tuple[str, str]]) -> Iterator[float]:
        tokens = {text: self._tokenize(text) for text in set(chain(*texts))}
        for chunk in _chunks([(tokens[first], tokens[second]) for first, second in texts]):
            sentences = self._encode(list(dict.fromkeys(chain(*chunk))))
            for first, second in chunk:
                yield (_f1(sentences[first], sentences[second]) - self.baseline) / (1 - self.baseline)
            del sentences  # before the next chunk's are made

    def _tokenize(self, text: str) -> _Tokens:
        text = text.strip()
        if text and self._encoder.config.model_type == "roberta":
            text = f" {text}"  # the first word gets the token that it would have within a sentence
        limit = min(self._tokenizer.model_max_length, _MAX_TOKENS)
        return tuple(self._tokenizer.encode(text, truncation=True, max_length=limit))

    def _encode(self, sentences: Sequence[_Tokens]) -> dict[_Tokens, _Sentence]:
        marks = (self._tokenizer.cls_token_id, self._tokenizer.sep_token_id)
        batch_tokens = _CPU_BATCH_TOKENS if self.device == "cpu" else _GPU_BATCH_TOKENS
        batches = length_sorted_batches([len(tokens) for tokens in sentences], batch_tokens)
        padded = map_batches(
            lambda rows: self._unit_states([sentences[r] for r in rows]), batches, setting=None
        )
        return {
            tokens: _Sentence(states[: len(tokens)], np.array([t not in marks for t in tokens], np.float32))
            for tokens, states in zip(sentences, padded, strict=True)
        }

    def _unit_states(self, rows: Sequence[_Tokens]) -> Floats:
        """[rows, longest, width]"""
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(row) for row in rows], batch_first=True, padding_value=self._tokenizer.pad_token_id
        )
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        encoder = self._encoder
        with torch.inference_mode():
            states = encoder(input_ids=ids.to(self.device), attention_mask=mask.long().to(self.device))[0]
            unit: Floats = torch.nn.functional.normalize(states, dim=-1).cpu().numpy()
        if not np.isfinite(unit).all():
            raise ModelError(f"the BERTScore model {self.model!r} gave numbers that are not finite")
        return unit

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(fetch_checkpoint(self.model))

    @cached_property
    def _encoder(self) -> Any:
        checkpoint = fetch_checkpoint(self.model)
        config = load_config(checkpoint)
        if not 1 <= self.layer <= config.num_hidden_layers:
            raise ModelError(
                f"BERTScore cannot use layer {self.layer} of {self.model!r}, "
                f"which has layers 1 to {config.num_hidden_layers}"
            )
        config.num_hidden_layers = self.layer
        with loading(checkpoint), seeded(0, "cpu"):  # building a model draws random numbers
            encoder = transformers.AutoModel.from_pretrained(
                checkpoint.folder, config=config, torch_dtype=torch.float32
            )
            return encoder.to(self.device).eval()


def _chunks(pairs: Sequence[_Pair]) -> Iterator[Sequence[_Pair]]:
    """Runs of pairs whose distinct sentences have about `_HELD_TOKENS` tokens."""
    seen: set[_Tokens] = set()
    start = held = 0
    for end, pair in enumerate(pairs, 1):
        held += sum(len(tokens) for tokens in set(pair) - seen)
        seen.update(pair)
        if held >= _HELD_TOKENS or end == len(pairs):
            yield pairs[start:end]
            seen, start, held = set(), end, 0


def _f1(first: _Sentence, second: _Sentence) -> float:
    """Match each word with the most similar token of the other sentence."""
    if not (first.is_word.any() and second.is_word.any()):
        return 0.0
    similarity = first.states @ second.states.T
    precision = np.average(similarity.max(axis=1), weights=first.is_word)
    recall = np.average(similarity.max(axis=0), weights=second.is_word)
    return float(2 * precision * recall / (precision + recall))
