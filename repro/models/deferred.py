"""When a model is loaded and fitted: once something is asked of it, and never twice in a row."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_prep.tasks import Prompt
from repro.models.learner import Floats, Learner, Output


class Lesson(NamedTuple):
    """The arguments of `fit`."""

    prompts: tuple[Prompt, ...]
    targets: tuple[str, ...]
    seed: int


_UNTRAINED = Lesson((), (), 0)


class DeferredLearner:
    """A Learner whose `fit` only notes the lesson, so a strategy that never asks the model costs nothing.

    `load` returns the base model.
    """

    def __init__(self, load: Callable[[], Learner]) -> None:
        self.lesson = _UNTRAINED
        self._load_learner = load
        self._learner: Learner | None = None
        self._learned: Lesson | None = _UNTRAINED

    @property
    def is_fitted(self) -> bool:
        return self._learned == self.lesson

    @property
    def batch_tokens(self) -> int:
        return self._loaded().batch_tokens

    def fit(self, prompts: Sequence[Prompt], targets: Sequence[str], seed: int) -> None:
        self.lesson = Lesson(tuple(prompts), tuple(targets), seed) if prompts else _UNTRAINED

    def fitted(self) -> Learner:
        """The model, once it has learned the last lesson."""
        learner = self._loaded()
        if not self.is_fitted:
            self._learned = None  # an interrupted fit leaves neither the old weights nor the new
            learner.fit(*self.lesson)
            self._learned = self.lesson
        return learner

    def ask(self, method: str, *arguments: Any) -> Any:
        """Every question to the model passes through here."""
        return getattr(self.fitted(), method)(*arguments)

    def early_loss(self) -> float:
        return float(self.ask("early_loss"))

    def generate(self, prompts: Sequence[Prompt]) -> list[Output]:
        return [Output(*output) for output in self.ask("generate", prompts)]

    def beam_search(self, prompts: Sequence[Prompt], num_beams: int) -> list[Output]:
        return [Output(*output) for output in self.ask("beam_search", prompts, num_beams)]

    def entropies(self, prompts: Sequence[Prompt]) -> Floats:
        return np.asarray(self.ask("entropies", prompts))

    def log_probs(self, prompts: Sequence[Prompt]) -> Floats:
        return np.asarray(self.ask("log_probs", prompts))

    def sample(
        self, prompts: Sequence[Prompt], count: int, seed: int, temperature: float = 1.0
    ) -> list[list[str]]:
        return list(self.ask("sample", prompts, count, seed, temperature))

    def dropout_samples(self, prompts: Sequence[Prompt], passes: int, seed: int) -> list[list[str]]:
        return list(self.ask("dropout_samples", prompts, passes, seed))

    def embed(self, prompts: Sequence[Prompt]) -> Floats:
        return np.asarray(self.ask("embed", prompts))

    def save(self, folder: Path) -> None:
        self.fitted().save(folder)

    def _loaded(self) -> Learner:
        if self._learner is None:
            self._learner = self._load_learner()
        return self._learner
