"""In fp32 the fast engine gives what the reference engine gives."""

import json
from dataclasses import replace

import numpy as np
import pytest
import transformers

from repro.bench.agreement import compare_engines
from repro.models.checkpoints import fetch_checkpoint
from repro.models.fast.learner import FastLearner
from repro.models.fast.weights import pair_up
from repro.models.learner import EngineSettings, Training
from repro.models.reference import ReferenceLearner
from tests.support.engines import both_engines, distance
from tests.support.tiny_models import prompts_of, sentences, tiny_t5

SETTINGS = EngineSettings(max_new_tokens=20)
# The last prompts reach past the farthest bucket of relative positions.
PROMPTS = prompts_of([*sentences(18, np.random.default_rng(0)), "cat dog " * 80, "old red town " * 30])
TARGETS = sentences(20, np.random.default_rng(1), longest=25)


@pytest.fixture(
    scope="module",
    params=[(True, False), (True, True), (False, False), (False, True)],
    ids=["gated-separate", "gated-tied", "plain-separate", "plain-tied"],
)
def checkpoint(request, tmp_path_factory):
    gated, tied = request.param
    return tiny_t5(tmp_path_factory.mktemp("t5"), gated=gated, tied=tied, dropout=0.0)


def assert_same_predictions(fast, reference, prompts):
    assert fast.generate(prompts) == reference.generate(prompts)
    np.testing.assert_allclose(fast.entropies(prompts), reference.entropies(prompts), atol=1e-4, rtol=0)
    np.testing.assert_allclose(fast.embed(prompts), reference.embed(prompts), atol=1e-4, rtol=0)


def test_tokens_entropies_and_embeddings(checkpoint):
    assert_same_predictions(*both_engines(checkpoint, SETTINGS), PROMPTS)


@pytest.mark.parametrize(
    "training",
    [Training(), Training(max_grad_norm=1e6), Training(average_weights=True)],
    ids=["clipped", "unclipped", "averaged"],
)
def test_weights_after_nine_steps(checkpoint, training):
    fast, reference = both_engines(checkpoint, replace(SETTINGS, training=training))
    for learner in (fast, reference):
        learner.fit(PROMPTS, TARGETS, seed=3)
    pairs = pair_up(fast.base, fast.weights)
    assert len(pairs) == len(list(reference.model.parameters()))
    assert min(float((ours - base).abs().max()) for ours, base in pairs) > 5e-5
    assert distance(fast, reference.model) < 1e-5
    assert fast.early_loss() == pytest.approx(reference.early_loss(), abs=1e-5)
    assert fast.early_loss() > 1


def test_averaged_weights_count_each_epoch_by_its_number_and_a_later_fit_starts_afresh(t5):
    def fitted(**changes):
        training = Training(learning_rate=1e-2, **changes)
        learner = FastLearner(t5, replace(SETTINGS, training=training))
        learner.fit(PROMPTS[:9], TARGETS[:9], seed=3)
        return learner

    first, second, third = (fitted(epochs=epochs).weights for epochs in (1, 2, 3))
    averaged = fitted(epochs=3, average_weights=True)
    for name, weights in averaged.weights.items():
        expected = (first[name] + 2 * second[name] + 3 * third[name]) / 6
        np.testing.assert_allclose(weights, expected, atol=1e-5, rtol=0)
        assert (weights - third[name]).abs().max() > 1e-3
    averaged.fit([], [], seed=0)
    assert distance(averaged, averaged.base) == 0


@pytest.mark.parametrize(
    "batch_tokens", [pytest.param(1, marks=pytest.mark.slow), pytest.param(100, marks=pytest.mark.slow), 1000]
)
def test_the_batch_size_changes_nothing(t5, batch_tokens):
    fast = FastLearner(t5, replace(SETTINGS, batch_tokens=batch_tokens))
    assert fast.batch_tokens == batch_tokens
    assert len({len(output.text.split()) for output in fast.generate(PROMPTS)}) > 2  # rows leave early
    assert_same_predictions(fast, ReferenceLearner(t5, SETTINGS), PROMPTS)


def test_plain_transformers_loads_what_is_saved(checkpoint, tmp_path):
    fast = FastLearner(checkpoint, SETTINGS)
    base = fast.embed(PROMPTS)
    fast.fit(PROMPTS[:8], TARGETS[:8], seed=0)
    fast.save(tmp_path)
    assert distance(fast, transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)) == 0
    assert_same_predictions(fast, ReferenceLearner(fetch_checkpoint(str(tmp_path)), SETTINGS), PROMPTS[:4])
    fast.fit([], [], seed=0)
    assert np.array_equal(fast.embed(PROMPTS), base)


@pytest.mark.parametrize("tied", [False, True])
def test_mt5(tmp_path, tied):
    mt5 = {"model_type": "mt5", "architectures": ["MT5ForConditionalGeneration"]}
    config = tiny_t5(tmp_path, tied=tied).config | mt5
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_same_predictions(*both_engines(fetch_checkpoint(str(tmp_path)), SETTINGS), PROMPTS[:6])


@pytest.mark.slow
def test_flan_t5_small(flan_t5_small):
    texts = ["A heron stands in the shallow river.", "Two trains wait at the station in the rain.", "Hello."]
    settings = replace(SETTINGS, training=Training(epochs=2))
    compare_engines(flan_t5_small, settings, prompts_of(texts), texts[::-1]).check()
