"""A learner made of arrays, for tests of everything that stands above the engines."""

from pathlib import Path

import numpy as np

from data_prep.tasks import Prompt
from repro.models.learner import Output
from repro.strategies.state import PoolState
from repro.strategies.variants import Variant


class ArrayLearner:
    """A prompt's body is its row number. It copies its input, and notes each fit."""

    batch_tokens = 1

    def __init__(self, embeddings=None, entropies=None, samples=None, log_probs=None):
        self._embeddings, self._entropies, self._samples = embeddings, entropies, samples
        self._log_probs = log_probs
        self.fits = []

    def fit(self, prompts, targets, seed):
        self.fits.append((_rows(prompts), list(targets), seed))

    def early_loss(self):
        return 1.0

    def generate(self, prompts):
        return [Output(prompt.body, False) for prompt in prompts]

    def beam_search(self, prompts, num_beams):
        return self.generate(prompts)

    def log_probs(self, prompts):
        return np.asarray(self._log_probs)[_rows(prompts)]

    def sample(self, prompts, count, seed, temperature=1.0):
        return [self._samples[row][:count] for row in _rows(prompts)]

    def embed(self, prompts):
        return self._embeddings[_rows(prompts)]

    def entropies(self, prompts):
        return np.asarray(self._entropies)[_rows(prompts)]

    def dropout_samples(self, prompts, passes, seed):
        return [self._samples[row] for row in _rows(prompts)]


def state_of(learner, size, labeled=(), seed=0, **settings):
    return PoolState(learner, [Prompt("", str(row), "") for row in range(size)], labeled, seed, **settings)


def built_in(name, **parameters):
    """A built-in strategy, loaded as a study loads it."""
    return Variant(name=name, parameters=parameters).load(Path.cwd())


def _rows(prompts):
    return [int(prompt.body) for prompt in prompts]
