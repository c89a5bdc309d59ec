"""Running out of memory splits the work, and changes no result."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from repro.models.fast import training
from repro.models.fast.decoder import Decoder
from repro.models.fast.learner import FastLearner
from repro.models.fast.model import T5
from repro.models.learner import EngineSettings, Training
from repro.models.out_of_memory import MemoryExhaustedError
from tests.support.engines import all_weights
from tests.support.tiny_models import prompts_of, sentences, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=5, training=Training(epochs=1))
PROMPTS = prompts_of(sentences(11, np.random.default_rng(0)))
TARGETS = sentences(11, np.random.default_rng(1), longest=25)
CALLS = {
    "generate": lambda fast: fast.generate(PROMPTS),
    "beam_search": lambda fast: fast.beam_search(PROMPTS, 2),
    "sample": lambda fast: fast.sample(PROMPTS, 2, seed=0),
    "entropies": lambda fast: fast.entropies(PROMPTS),
    "embed": lambda fast: fast.embed(PROMPTS),
}


def limit_rows(monkeypatch, owner, name, rows_of, most):
    """Make a function fail, after its work, when it had more than `most` rows. Return its calls' sizes."""
    sizes, function = [], getattr(owner, name)

    def limited(*arguments):
        result = function(*arguments)
        sizes.append(rows_of(*arguments))
        if sizes[-1] > most:
            raise torch.cuda.OutOfMemoryError
        return result

    monkeypatch.setattr(owner, name, limited)
    return sizes


def limit_encoder(monkeypatch, most):
    return limit_rows(monkeypatch, T5, "encode", lambda _, __, prompts: len(prompts.mask), most)


@pytest.mark.parametrize("tied", [False, True])
def test_a_split_batch_gives_the_same_gradient_and_update(tmp_path, monkeypatch, tied):
    fast, norms = FastLearner(tiny_t5(tmp_path, tied=tied, dropout=0.0), SETTINGS), []
    base, step = all_weights(fast), training.Adafactor.step
    monkeypatch.setattr(training.Adafactor, "step", lambda *both: norms.append(step(*both)) or norms[-1])
    fast.fit(PROMPTS, TARGETS, seed=0)
    whole = all_weights(fast)
    sizes = limit_rows(monkeypatch, training, "_backward", lambda _, __, part, ___: len(part[0]), 3)
    fast.fit(PROMPTS, TARGETS, seed=0)
    assert sizes == [8, 4, 2, 2, 2, 2, 1, 1, 1]
    torch.testing.assert_close(norms[2:], norms[:2])  # Adafactor alone would hide a wrong scale
    assert (all_weights(fast) - whole).abs().max() < 1e-6 < (whole - base).abs().mean()


@pytest.mark.parametrize("method", CALLS)
def test_an_inference_batch_is_halved_until_it_fits(t5, monkeypatch, method):
    fast = FastLearner(t5, SETTINGS)
    whole = CALLS[method](fast)
    if method == "embed":
        sizes = limit_encoder(monkeypatch, 4)
    else:
        sizes = limit_rows(monkeypatch, Decoder, "step", lambda batch, _: len(batch), 4)
    split = CALLS[method](fast)
    assert sizes[0] > 4
    if isinstance(whole, list):
        assert split == whole
    else:
        np.testing.assert_allclose(split, whole, atol=1e-5)


def test_the_encoders_pieces_shrink_too(t5, monkeypatch):
    fast, sizes = FastLearner(t5, replace(SETTINGS, max_new_tokens=1)), limit_encoder(monkeypatch, 3)
    assert [len(texts) for texts in fast.dropout_samples(PROMPTS, 2, seed=0)] == [2] * len(PROMPTS)
    assert sizes[0] == 22


@pytest.mark.parametrize("call", [*CALLS.values(), lambda fast: fast.fit(PROMPTS, TARGETS, seed=0)])
def test_an_example_that_does_not_fit_alone_names_the_setting(t5, monkeypatch, call):
    limit_encoder(monkeypatch, 0)
    with pytest.raises(MemoryExhaustedError, match="single example: lower max_input_tokens"):
        call(FastLearner(t5, SETTINGS))


def test_an_update_that_fails_halfway_is_never_repeated(t5, monkeypatch):
    calls = limit_rows(monkeypatch, training.Adafactor, "_update_matrices", lambda *_: 1, 0)
    with pytest.raises(MemoryExhaustedError, match="lower max_input_tokens"):
        FastLearner(t5, SETTINGS).fit(PROMPTS, TARGETS, seed=0)
    assert len(calls) == 1
