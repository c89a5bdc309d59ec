from dataclasses import replace

import numpy as np
import pytest
import torch

from repro.errors import SettingsError
from repro.models.generation import draw_tokens, uniform_draws
from repro.models.learner import EngineSettings
from repro.models.reference import ReferenceLearner
from tests.support.tiny_models import prompts_of, sentences

SETTINGS = EngineSettings(max_new_tokens=6)
PROMPTS = prompts_of(sentences(5, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def learner(t5):
    return ReferenceLearner(t5, SETTINGS)


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
def test_tokens_follow_the_tempered_distribution(temperature):
    logits = torch.tensor([-torch.inf, 1.0, 0.0, -torch.inf, 2.0, -torch.inf])
    draws = torch.from_numpy(uniform_draws([[7]], 20_000, 1, seed=0)[:, 0])
    shares = draw_tokens(logits.expand(20_000, -1), draws, temperature).bincount(minlength=6) / 20_000
    torch.testing.assert_close(shares, (logits / temperature).softmax(-1), atol=0.01, rtol=0)


def test_the_extreme_draws_give_tokens_that_are_possible():
    logits = torch.tensor([[-torch.inf, 0.3, 0.1, 0.7, -torch.inf]] * 2)
    assert draw_tokens(logits, torch.tensor([0.0, 1 - 2**-24]), 1.0).tolist() == [1, 3]


@torch.no_grad()
def test_samples_equal_a_loop_without_batches_or_cache(learner):
    inputs = learner.codec.encode_prompts(PROMPTS[:2])
    expected = []
    for row, draws in enumerate(uniform_draws(inputs, 2, SETTINGS.max_new_tokens, seed=3)):
        new = [0]
        while len(new) <= len(draws) and 1 not in new:
            logits = learner.model(
                torch.tensor([inputs[row // 2]]), decoder_input_ids=torch.tensor([new])
            ).logits
            cumulative = (logits[0, -1].double() / 0.8).softmax(-1).cumsum(-1)
            new.append(int((cumulative <= draws[len(new) - 1]).sum()))
        expected += learner.codec.decode([new])
    assert learner.sample(PROMPTS[:2], 2, seed=3, temperature=0.8) == [expected[:2], expected[2:]]


def test_samples_depend_on_the_seed_and_not_on_batches_or_other_prompts(t5, learner):
    before = torch.get_rng_state()
    samples = learner.sample(PROMPTS, 3, seed=1)
    assert all(len(set(texts)) > 1 for texts in samples)
    assert learner.sample(PROMPTS, 3, seed=2) != samples
    assert learner.sample(PROMPTS[:1:-1], 2, seed=1) == [texts[:2] for texts in samples[:1:-1]]
    assert ReferenceLearner(t5, replace(SETTINGS, batch_tokens=80)).sample(PROMPTS, 3, seed=1) == samples
    assert torch.equal(torch.get_rng_state(), before)


def test_a_low_temperature_gives_the_greedy_output(learner):
    assert learner.sample(PROMPTS, 1, 0, 1e-4) == [[output.text] for output in learner.generate(PROMPTS)]


@pytest.mark.parametrize(("count", "temperature", "fault"), [(0, 1.0, "count"), (1, 0.0, "temperature")])
def test_impossible_arguments_are_named(learner, count, temperature, fault):
    with pytest.raises(SettingsError, match=fault):
        learner.sample(PROMPTS, count, 0, temperature)
